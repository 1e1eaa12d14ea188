// What instructions compute: against the host compiler, and against the PTX
// manual.

#include "Programs.h"
#include "Simulator.h"

#include <algorithm>
#include <random>

namespace qfuse::runtime {
namespace {

std::mt19937_64 generator(1); // NOLINT(bugprone-random-generator-seed)

TEST(Instructions, CompiledProgramsAgreeWithTheHost) {
  constexpr size_t threads = 40 * 7 * 9;
  std::vector<uint64_t> operands(2 * threads),
      expected(threads * programs::resultsPerThread);
  for (uint64_t &operand : operands) {
    uint64_t edge = (uint64_t{1} << generator() % 64) - generator() % 2;
    operand =
        std::array<uint64_t, 3>{edge, ~edge, generator()}[generator() % 3];
  }
  Simulator simulator;
  cuda::DevicePointer results = simulator.upload(expected);
  simulator.launch(compiledPtx("Programs.ptx"),
                   {0, "programs", "", {40, 1, 1}, {7, 9, 1}},
                   {simulator.upload(operands), results});
  std::vector<uint64_t> actual =
      simulator.download<uint64_t>(results, expected.size());
  for (size_t i = 0; i < threads; ++i)
    programs::all(operands[2 * i], operands[2 * i + 1],
                  &expected[i * programs::resultsPerThread]);
  for (size_t i = 0; i < expected.size(); ++i)
    ASSERT_EQ(actual[i], expected[i])
        << "result " << i % programs::resultsPerThread;
}

/// Each case gives %d in thread 5 of one warp. Word i of %in is 0x83828180 + i.
void expectResults(
    std::initializer_list<std::pair<const char *, uint32_t>> cases) {
  for (auto [lines, expected] : cases) {
    Snippet snippet{lines};
    std::ranges::generate(snippet.input,
                          [next = 0x83828180]() mutable { return next++; });
    EXPECT_EQ(snippet.run().values[5], expected) << lines;
  }
}

TEST(Instructions, Integers) {
  expectResults({
      {"mad.hi.s32 %d, -3, 0x40000000, 10;", 9},
      {"mad.wide.s32 %rd0, -2, 3, 1; mov.b64 {_, %d}, %rd0;", 0xFFFFFFFF},
      {"div.s32 %d, 0x80000000, -1;", 0x80000000},
      {"abs.s16 %h0, -7; cvt.u32.u16 %d, %h0;", 7},
      {"mov.b16 %h0, 0xBC00; abs.f16 %h0, %h0; cvt.u32.u16 %d, %h0;", 0x3C00},
      {"mov.b16 %h0, 0x3C00; neg.f16 %h0, %h0; cvt.u32.u16 %d, %h0;", 0xBC00},
      {"dp4a.u32.s32 %d, 0xFF020304, 0xFF0101FE, 1000;",
       1000 - 255 + 2 + 3 - 8},
      {"dp4a.s32.u32 %d, 0xFF000000, 0x80000000, 0;", -128U},
      {"mov.b32 %a, 0x807F01FF; mov.b32 %b, 0x7F800200;"
       "vmax4.s32.s32.s32 %d, %a, %b, %d;",
       0x7F7F0200},
      {"mov.b32 %a, 0x807F01FF; mov.b32 %b, 0x7F800200;"
       "vmax4.u32.u32.u32 %d, %a, %b, %d;",
       0x808002FF},
      {"setp.hi.u32 %q, 1, 2; setp.lt.and.s32 %p, -1, 0, !%q; selp.b32 %d, 3, "
       "4, %p;",
       3},
  });
}

TEST(Instructions, Bits) {
  expectResults({
      {"shl.b32 %d, 1, 32;", 0},
      {"shr.s32 %d, -8, 100;", 0xFFFFFFFF},
      {"shf.l.wrap.b32 %d, 0x12345678, 0x9ABCDEF0, 36;", 0xABCDEF01},
      {"shf.r.clamp.b32 %d, 0x12345678, 0x9ABCDEF0, 36;", 0x9ABCDEF0},
      {"bfe.u32 %d, 0x12F45678, 16, 8;", 0xF4},
      {"bfe.s32 %d, 0x12F45678, 16, 8;", 0xFFFFFFF4},
      {"bfe.s32 %d, 0x92345678, 28, 8;", 0xFFFFFFF9},
      {"bfe.s32 %d, -1, 4, 0;", 0},
      {"bfi.b32 %d, 0xFAB, 0x11111111, 8, 8;", 0x1111AB11},
      {"prmt.b32 %d, 0x83828180, 0x77767574, 0xC970U;", 0x00FF7780},
      {"lop3.b32 %d, 0xF0, 0xCC, 0xAA, 0x6A;", 0x6A},
      {"mov.b16 %h0, -2; mov.b16 %h1, 3; mov.b32 %d, {%h0, %h1};", 0x0003FFFE},
      {"mov.b32 {%h0, %h1}, 0x8001FFFF; cvt.s32.s16 %d, %h1;", 0xFFFF8001},
      {"clz.b32 %a, 255; popc.b32 %d, %a;", 2},
  });
}

TEST(Instructions, Conversions) {
  expectResults({
      {"cvt.rni.s32.f32 %d, 2.5;", 2},
      {"cvt.rni.s32.f32 %d, -3.5;", -4U},
      {"cvt.rzi.s32.f32 %d, 0f4F000000;", 0x7FFFFFFF},
      {"cvt.rni.s32.f32 %d, 0f7FC00000;", 0},
      {"cvt.rni.sat.s8.f32 %d, -300.0;", -128U},
      {"cvt.rni.sat.u8.f32 %d, 255.5;", 255},
      {"cvt.sat.u8.s32 %d, -1;", 0},
      {"cvt.sat.s8.u32 %d, 0xFFFFFFFF;", 127},
      {"cvt.s8.s32 %rd0, 0x180; mov.b64 {%a, %d}, %rd0;", 0xFFFFFFFF},
      {"cvt.pack.sat.s8.s32.b32 %d, 300, -2, 0x1234ABCD;", 0xABCD7FFE},
      {"cvt.pack.sat.u8.s32.b32 %d, 300, -2, 0;", 0xFF00},
      {"cvt.pack.sat.s16.s32 %d, -40000, 5;", 0x80000005},
      {"cvt.sat.f32.f32 %d, 0f7FC00000;", 0},
  });
}

TEST(Instructions, Floats) {
  expectResults({
      {"max.f32 %d, 0f7FC00000, 1.0;", 0x3F800000},
      {"max.NaN.f32 %d, 0f7FC00000, 1.0;", 0x7FFFFFFF},
      {"max.f32 %d, 0f80000000, 0f00000000;", 0},
      {"min.f32 %d, 0f00000000, 0f80000000;", 0x80000000},
      {"add.f32 %d, 0f00000001, 0f00000001;", 2},
      {"add.ftz.f32 %d, 0f00000001, 0f00000001;", 0},
      {"fma.rp.f32 %d, 1.0, 1.0, 0f00800000;", 0x3F800001},
      {"fma.rm.f32 %d, 1.0, 1.0, 0f80800000;", 0x3F7FFFFF},
      {"ex2.approx.ftz.f32 %a, 3.0; rcp.approx.f32 %d, %a;", 0x3E000000},
      {"tanh.approx.f32 %d, -20.0;", 0xBF800000},
      {"setp.ltu.f32 %p, 0f7FC00000, 0.0; selp.b32 %d, 1, 2, %p;", 1},
      {"setp.ne.f32 %p, 0f7FC00000, 0.0; selp.b32 %d, 1, 2, %p;", 2},
  });
}

TEST(Instructions, Memory) {
  expectResults({
      {"ld.global.nc.s8 %d, [%in+1];", 0xFFFFFF81},
      {"ld.global.v4.u8 {%a, %b, %d, %c}, [%in];", 0x82},
      {"ld.global.s32 %rd0, [%in]; mov.b64 {%a, %d}, %rd0;", 0xFFFFFFFF},
      {"ld.global.v2.b64 {%rd0, %rd1}, [%in]; mov.b64 {%a, %d}, %rd1;",
       0x83828183},
      {"st.shared.v2.b16 [%own], {-1, %t}; ld.shared.b32 %d, [%own];",
       0x0005FFFF},
      {"cvt.u64.u32 %rd0, %own; cvta.shared.u64 %rd0, %rd0; st.b32 [%rd0], %t;"
       "ld.shared.b32 %d, [%own];",
       5},
      {"cp.async.ca.shared.global [%own], [%in], 8, 6; cp.async.wait_all;"
       "ld.shared.b32 %d, [%own+4];",
       0x8181},
      {"mov.pred %p, 1; mov.b32 %d, 1; cp.async.ca.shared.global [%own], "
       "[%in], 4, %p;"
       "cp.async.wait_all; ld.shared.b32 %d, [%own];",
       0},
      {"st.shared.v4.b32 [%own], {0, %t, 0, 0}; bar.warp.sync -1;"
       "ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%a, %d}, [%own];",
       9},
      // Lane 5 gets half 1 of the rows 2 and 3.
      {"shl.b32 %a, %t, 16; st.shared.v4.b32 [%own], {%a, 0, 0, 0}; "
       "bar.warp.sync -1;"
       "ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%d}, [%own];",
       0x00030002},
      {"cvt.rn.f16x2.f32 %d, 0f3F800000, 0fC0000000;", 0x3C00C000},
      {"red.global.add.u32 [%in], 2; bar.sync 0; atom.global.or.b32 %d, [%in], "
       "0;",
       0x838281C0},
  });
}

TEST(Instructions, Collectives) {
  expectResults({
      {"shfl.sync.bfly.b32 %d, %t, 16, 31, -1;", 21},
      {"shfl.sync.up.b32 %d, %t, 2, 0, -1;", 3},
      {"shfl.sync.idx.b32 %d, %t, 2, 0x1C1F, -1;", 6},
      {"shfl.sync.down.b32 %a|%p, %t, 3, 0x181F, -1; selp.b32 %d, 0, %a, %p;",
       5},
      {"sub.s32 %a, %t, 3; redux.sync.min.s32 %d, %a, -1;", -3U},
      {"setp.lt.u32 %p, %t, 8; @%p redux.sync.add.u32 %d, %t, 0xFF;", 28},
      {"setp.lt.u32 %p, %t, 3; vote.sync.ballot.b32 %d, !%p, -1;", 0xFFFFFFF8},
      {"setp.lt.u32 %p, %t, 3; bar.red.popc.u32 %d, 0, %p;", 3},
  });
}

/// Checks one shape and mix of signs against the manual's fragment layouts.
void checkMma(unsigned m, unsigned k, bool aSigned, bool bSigned,
              bool saturates) {
  auto registers = [](unsigned first, unsigned count) {
    std::string text;
    for (unsigned i = first; i < first + count; ++i)
      text += concat(i == first ? "{%r" : ", %r", i);
    return text + "}";
  };
  // Lane l's register i is word 32 i + l: A from 0, B from 4, C from 6.
  Snippet snippet;
  std::ranges::generate(snippet.input, std::ref(generator));
  for (unsigned lane = 0; lane < 32; lane += 3)
    snippet.input[6 * 32 + lane] = INT32_MAX + lane % 2;
  std::string lines = "mad.wide.u32 %rd0, %t, 4, %in;";
  for (unsigned i = 0; i < 10; ++i)
    lines += concat("ld.global.b32 %r", i, ", [%rd0+", 128 * i, "];");
  std::string opcode =
      concat("mma.sync.aligned.m", m, "n8k", k, ".row.col",
             saturates ? ".satfinite" : "", ".s32.", aSigned ? "s8." : "u8.",
             bSigned ? "s8" : "u8", ".s32 ");
  lines += concat(opcode, registers(6, m / 4), ",", registers(0, m * k / 128),
                  ",", registers(4, k / 16), ",", registers(6, m / 4), ";");

  auto element = [&](unsigned reg, unsigned group, unsigned depth,
                     bool isSigned) {
    uint8_t byte =
        snippet.input[32 * reg + 4 * group + depth % 16 / 4] >> 8 * (depth % 4);
    return isSigned ? int{static_cast<int8_t>(byte)} : int{byte};
  };
  for (unsigned j = 0; j < m / 4; ++j) {
    std::vector<uint32_t> expected;
    for (unsigned lane = 0; lane < 32; ++lane) {
      int64_t sum = static_cast<int32_t>(snippet.input[32 * (6 + j) + lane]);
      for (unsigned depth = 0; depth < k; ++depth)
        sum += element(j / 2 + depth / 16 * 2, lane / 4, depth, aSigned) *
               element(4 + depth / 16, lane % 4 * 2 + j % 2, depth, bSigned);
      expected.push_back(
          saturates ? std::clamp<int64_t>(sum, INT32_MIN, INT32_MAX) : sum);
    }
    snippet.lines = concat(lines, "mov.b32 %d, %r", 6 + j, ";");
    EXPECT_EQ(snippet.run().values, expected) << opcode << j;
  }
}

TEST(Instructions, MmaInEveryShapeAndSign) {
  for (auto [m, k] : {std::pair{16, 32}, {16, 16}, {8, 16}})
    for (unsigned mix = 0; mix < 8; ++mix)
      checkMma(m, k, mix & 1, mix & 2, mix & 4);
}

} // namespace
} // namespace qfuse::runtime
