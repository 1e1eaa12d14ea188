// The counters, on accesses whose counts follow from CUDA's documented rules.

#include "Simulator.h"

namespace qfuse::runtime {
namespace {

Counters count(const std::string &lines) {
  return Snippet{lines}.run().counters;
}

TEST(Counters, InstructionsCountOncePerWarp) {
  // The conversion takes several steps inside the simulator.
  EXPECT_EQ(Snippet({"cvt.sat.s8.s32 %d, %t; add.s32 %d, %d, 1;", 33, 5})
                .run()
                .counters.instructions,
            2 * 2 * 5U);
}

TEST(Counters, LanesJoinEvenIfOneSideIsWrittenAfterTheJoin) {
  EXPECT_EQ(count("setp.lt.u32 %p, %t, 5; @%p bra COLD;"
                  "JOIN: add.s32 %d, %d, 1; add.s32 %d, %d, 1; bra END;"
                  "COLD: mov.b32 %d, 7; bra JOIN; END:")
                .instructions,
            7U);
}

TEST(Counters, UsedBytesCountOncePerAccess) {
  for (auto [stride, used] : {std::pair(0, 4U), {4, 128U}, {64, 128U}})
    EXPECT_EQ(count(concat("mad.wide.u32 %rd0, %t, ", stride,
                           ", %in; ld.global.b32 %d, [%rd0];"))
                  .usedBytes,
              used);
}

TEST(Counters, SectorsAndBytes) {
  auto expect = [](const char *index, int stride, const char *access,
                   uint64_t bytes, uint64_t sectors) {
    Counters counters =
        count(concat("setp.lt.u32 %p, %t, 3;", index,
                     "; mad.wide.u32 %rd0, %a, ", stride, ", %in;", access));
    EXPECT_EQ(counters.globalBytes, bytes) << index << stride << access;
    EXPECT_EQ(counters.globalSectors, sectors) << index << stride << access;
  };
  const char *linear = "mov.b32 %a, %t", *load = "ld.global.b32 %d, [%rd0];";
  expect(linear, 4, load, 128, 4);
  expect(linear, 0, load, 128, 1);
  expect(linear, 64, load, 128, 32);
  expect("rem.u32 %a, %t, 3", 32, load, 128, 3);
  expect("sub.u32 %a, 31, %t", 4, load, 128, 4);
  expect(linear, 4, "ld.global.b32 %d, [%rd0+4];", 128, 5);
  expect(linear, 16, "@%p st.global.v4.b32 [%rd0], {%a, %a, %a, %a};", 48, 2);
  expect(linear, 16,
         "selp.b32 %b, 10, 0, %p; cp.async.cg.shared.global [%own], [%rd0], "
         "16, %b;",
         30, 2);
}

/// Fills shared memory without a conflict, then sets %a to `stride` bytes a
/// lane.
std::string withStride(int stride) {
  std::string lines;
  for (int offset = 0; offset < 4096; offset += 512)
    lines += concat("st.shared.v4.b32 [%own+", offset, "], {0, 0, 0, 0};");
  return concat(lines, "bar.sync 0; mad.lo.u32 %a, %t, ", stride, ", %s;");
}

TEST(Counters, BankConflicts) {
  const char *
      word = "ld.shared.b32 %d, [%a];",
     *pair = "ld.shared.b64 %rd0, [%a];",
     *matrices =
         "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r0, %r1, %r2, %r3}, [%a];";
  std::tuple<int, const char *, uint64_t> cases[] = {
      {4, word, 0},
      {0, word, 0},
      {8, word, 1},
      {12, word, 0},
      {128, word, 31},
      {1, "ld.shared.u8 %d, [%a];", 0},
      {8, pair, 0},
      {16, pair, 2},
      {16, matrices, 0},
      {64, matrices, 4 * 3},
      {80, matrices, 0},
      {128, "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%d}, [%a];", 7},
      {32, "cp.async.cg.shared.global [%a], [%in], 16;", 4},
  };
  for (auto [stride, access, conflicts] : cases)
    EXPECT_EQ(count(withStride(stride) + access).bankConflicts, conflicts)
        << stride << access;
}

TEST(Counters, AMainLoopIsALoopThatHoldsAnMma) {
  std::string conflict = "ld.shared.b32 %b, [%a];";
  std::string mma = "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%r0, "
                    "%r1}, {%t}, {%t}, {0, 0};";
  auto loop = [](const std::string &body, int trips) {
    return concat("{ mov.b32 %c, 0; LOOP:", body,
                  "add.u32 %c, %c, 1; setp.lt.u32 %p, %c, ", trips,
                  "; @%p bra LOOP; }");
  };
  Counters counters = count(withStride(8) + conflict + mma +
                            loop(conflict + mma, 3) + loop(conflict, 10));
  EXPECT_EQ(counters.mma, 4U);
  EXPECT_EQ(counters.bankConflicts, 14U);
  EXPECT_EQ(counters.mainLoopBankConflicts, 3U);
}

} // namespace
} // namespace qfuse::runtime
