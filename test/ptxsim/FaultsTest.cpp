// Each check of the simulator, beside the nearest kernel that must pass it.

#include "Simulator.h"

namespace qfuse::runtime {
namespace {

/// `lines` must pass with `good` in place of its '?', and fault with `bad`.
void expectFault(std::string lines, const char *good, const char *bad,
                 const char *pattern, uint32_t threads = 64,
                 uint32_t blocks = 1) {
  SCOPED_TRACE(lines);
  auto errorWith = [&](const char *text) {
    return Snippet{std::string(lines).replace(lines.find('?'), 1, text),
                   threads, blocks}
        .error();
  };
  EXPECT_EQ(errorWith(good), "no error");
  EXPECT_THAT(errorWith(bad), ContainsRegex(pattern));
}

TEST(Faults, NameTheKernelLineThreadAndAddress) {
  EXPECT_EQ(
      Snippet({"mad.lo.u32 %a, %t, 100, %s;\nst.shared.b32 [%a], 0;", 64, 3})
          .error(),
      "cannot run 'snippet': kernel 'snippet', PTX line 3, block [0, 0, 0], "
      "thread 41: out-of-bounds write of 4 bytes at shared address 0x1404 "
      "(offset 4100 of 4096)");
}

TEST(Faults, ComeFromTheLowestBlock) {
  EXPECT_THAT(
      Snippet(
          {"mov.u32 %a, %ctaid.x; setp.ge.u32 %p, %a, 57; @%p trap;", 32, 400})
          .error(),
      HasSubstr("block [57, 0, 0], thread 0: trap"));
}

TEST(Faults, OutOfBounds) {
  expectFault("ld.global.u8 %d, [%in+?];", "4095", "4096",
              "out-of-bounds read.*offset 4096 in");
  expectFault("st.global.u8 [%in+?], 0;", "0", "-1",
              "out-of-bounds write.*offset -1 in");
  expectFault("mov.b64 %rd0, ?; ld.b32 %d, [%rd0];", "%in", "0",
              "in no allocation");
  expectFault("ld.param.b32 %d, [unwritten+?];", "4", "8",
              "out-of-bounds.*parameter");
  expectFault("cp.async.cg.shared.global [%own], [%in+4096], 16, ?;", "0", "1",
              "out-of-bounds read of 1");
  expectFault("cp.async.ca.shared.global [%own], [%in], 4, ?;", "4", "5",
              "src-size of 5");
}

TEST(Faults, OvertakingTheLaunchBefore) {
  auto errorOfEarly = [](const std::string &lines) {
    return Snippet{.lines = lines, .startsEarly = true}.error();
  };
  const std::string wait = "griddepcontrol.wait;",
                    store = "st.global.b32 [%unwritten], 1;";
  EXPECT_EQ(errorOfEarly("ld.global.nc.b32 %d, [%in];" + wait + store),
            "no error");
  EXPECT_THAT(errorOfEarly(store + wait),
              HasSubstr("before griddepcontrol.wait"));
  EXPECT_THAT(errorOfEarly(wait + store + "ld.global.nc.b32 %d, [%unwritten];"),
              HasSubstr("non-coherent"));
  EXPECT_THAT(errorOfEarly("exit;"),
              HasSubstr("ends without griddepcontrol.wait"));
}

TEST(Faults, Misaligned) {
  expectFault("ld.global.v2.b64 {%rd0, %rd1}, [%in+?];", "16", "8",
              "misaligned read of 16");
  expectFault("st.shared.b16 [%own+?], 0;", "2", "1", "misaligned write of 2");
  expectFault("cp.async.ca.shared.global [%own], [%in+?], 8, 2;", "8", "4",
              "misaligned read");
}

TEST(Faults, Uninitialised) {
  expectFault("st.global.b16 [%unwritten], 1; ld.global.? %d, [%unwritten];",
              "u16", "u32", "uninitialised read.*global.*byte 2");
  expectFault("st.shared.b8 [%own], 1; ld.shared.? %d, [%own];", "u8", "u16",
              "uninitialised read.*shared.*byte 1");
  expectFault("mov.u32 %a, %ctaid.x; setp.lt.u32 %p, %a, ?; @%p st.shared.b32 "
              "[%own], 1;"
              "ld.shared.b32 %d, [%own];",
              "9", "8", "block .8.*uninitialised", 32, 9);
}

const std::string write = "st.shared.b32 [%own], 1;";

/// Sets %a to the address of thread `%t ^ flip`, and reads it.
std::string readOther(int flip) {
  return concat("xor.b32 %a, %own, ", 16 * flip, "; ld.shared.b32 %d, [%a];");
}

TEST(Faults, MissingBarrier) {
  const char *barrier = "bar.sync 0;", *warpBarrier = "bar.warp.sync -1;";
  std::string filled = write + barrier;
  // Read after write, write after read, and write after write.
  expectFault(filled + write + "?" + readOther(32), barrier, warpBarrier,
              "missing barrier");
  expectFault(filled + "setp.lt.u32 %p, %t, 32; @%p " + write + "?" +
                  readOther(32),
              barrier, warpBarrier,
              "thread 32: racing read.*after the write by thread 0");
  expectFault(filled + readOther(32) + "? setp.ge.u32 %p, %t, 32; @%p " + write,
              barrier, warpBarrier,
              "thread 32: racing write.*after the read by thread 0");
  expectFault(write + "? xor.b32 %a, %own, 512; st.shared.b8 [%a+3], 2;",
              barrier, "", "racing write.*after the write");
  // Lanes of one warp need not run in step.
  expectFault(write + "?" + readOther(1), warpBarrier, "",
              "racing read.*by thread 1");
  expectFault(filled + readOther(1) + "?" + write, warpBarrier, "",
              "racing write");
  // The writer's own read must not hide the reads of others.
  for (const char *last : {"31", "63"})
    expectFault(filled +
                    "ld.shared.b32 %d, [%s]; bar.warp.sync -1; ld.shared.b32 "
                    "%d, [%s];" +
                    "? setp.eq.u32 %p, %t, " + last +
                    "; @%p st.shared.b32 [%s], 2;",
                barrier, "", "racing write.*after the read");
  expectFault(filled + "red.shared.add.u32 [%s], 1; ? ld.shared.b32 %d, [%s];",
              barrier, warpBarrier, "missing barrier");
}

TEST(Faults, NeighbouringBytesDoNotRace) {
  EXPECT_EQ(
      Snippet(
          {"add.u32 %a, %s, %t; st.shared.b8 [%a], %t; ld.shared.u8 %d, [%a];",
           64})
          .run()
          .values[63],
      63U);
}

TEST(Faults, MissingWait) {
  std::string copy = "cp.async.cg.shared.global [%own], [%in], 16;";
  std::string commit = "cp.async.commit_group;",
              read = "ld.shared.b32 %d, [%own];";
  expectFault(copy + commit + "? bar.sync 0;" + read, "cp.async.wait_group 0;",
              "", "missing wait");
  expectFault(copy + commit + commit + "cp.async.wait_group ?;" + read, "1",
              "2", "missing wait");
  expectFault(copy + "?" + read, "cp.async.wait_all;", "cp.async.wait_group 0;",
              "missing wait");
  expectFault(copy + "?" + write, "cp.async.wait_all;", "",
              "racing write.*missing wait");
  // A wait covers the thread's own copies only, and must come before the
  // barrier.
  expectFault(copy + "?" + readOther(1), "cp.async.wait_all; bar.sync 0;",
              "bar.sync 0; cp.async.wait_all;", "missing barrier");
}

TEST(Faults, RaceBetweenBlocks) {
  expectFault("mov.u32 %a, %ctaid.x; mad.wide.u32 %rd0, %a, ?, %unwritten;"
              "st.global.b32 [%rd0], 1;",
              "4", "0", "racing write.*of the same launch", 1, 64);
}

TEST(Faults, Divergence) {
  expectFault("setp.lt.u32 %p, %t, ?; @%p bra SKIP; bar.sync 0; bra END; SKIP: "
              "bar.sync 0; END:",
              "32", "16", "divergent warp");
  expectFault("setp.lt.u32 %p, %t, 16; @%p ret; ?", "bar.sync 0;",
              "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%d}, [%own];",
              "needs all 32 lanes");
}

TEST(Faults, UnknownInstructions) {
  EXPECT_THAT(
      Snippet{"\nsad.u32 %d, %a, %b, %c;"}.error(),
      HasSubstr("kernel 'snippet', PTX line 3: unknown instruction 'sad.u32'"));
  expectFault("add?.s32 %d, %a, %b;", "", ".sat", "modifier .sat");
  expectFault("add.? %rd0, %rd1, %rd2;", "s64", "f64", "unknown instruction");
  expectFault("add.s64 %rd0, %rd1, ?;", "%rd2", "%a",
              "%a is not a 64-bit register");
  expectFault("add.s32 %d, %a?;", ", %b", "", "too few operands");
  expectFault("mov.u32 %d, ?;", "%laneid", "%clock", "unknown name '%clock'");
  expectFault("bra ?; END:", "END", "ELSEWHERE", "unknown label 'ELSEWHERE'");
  expectFault("? .b32 spill;", ".reg", ".local",
              "unsupported directive '.local'");
}

TEST(Faults, TooManyThreads) {
  EXPECT_THAT(Snippet({"", 129}).error(), HasSubstr(".maxntid [128, 1, 1]"));
}

} // namespace
} // namespace qfuse::runtime
