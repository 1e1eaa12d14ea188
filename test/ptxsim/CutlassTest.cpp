// CUTLASS's convolution must run exactly, and faults planted in it must be
// caught.

#include "CutlassConv.h"
#include "Simulator.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <set>

namespace qfuse::runtime {
namespace {

using Codes = std::vector<int8_t>;

/// What the bytes of the tensors stand for.
struct Format {
  /// The bits that random codes may have.
  int8_t mask;
  double (*decode)(int8_t code);
  /// The nearest code, for a value that is not negative.
  int8_t (*encode)(double value);
};

constexpr Format integers{-1, [](int8_t code) -> double { return code; },
                          [](double value) -> int8_t {
                            return std::min(std::nearbyint(value), 127.0);
                          }};

double decodeE4m3(int8_t code) {
  int exponent = code >> 3 & 15, mantissa = code & 7;
  double size = exponent == 0 ? mantissa / 512.0
                              : (8 + mantissa) * std::pow(2, exponent - 10);
  return code < 0 ? -size : size;
}

/// Random codes are multiples of 2^-9 below 2^-3, so that floats hold all sums.
constexpr Format float8{
    static_cast<int8_t>(0x9F), decodeE4m3, [](double value) {
      std::array<int8_t, 127> codes{};
      std::iota(codes.begin(), codes.end(), 0);
      return std::ranges::min(codes, {}, [&](int8_t code) {
        return std::pair(std::abs(decodeE4m3(code) - value), code % 2);
      });
    }};

class Convolution {
public:
  explicit Convolution(const ConvProblem &problem, Format format = integers)
      : format(format), p(problem),
        input(draw(p.batch * p.height * p.width * p.inChannels)),
        filters(
            draw(p.outChannels * p.filterSize * p.filterSize * p.inChannels)),
        bias(draw(p.outChannels)) {}

  Codes reference() const {
    Codes output;
    for (int n = 0; n < p.batch; ++n)
      for (int y = 0; y < p.outputSize(p.height); ++y)
        for (int x = 0; x < p.outputSize(p.width); ++x)
          for (int k = 0; k < p.outChannels; ++k) {
            double value =
                double{p.scale} * sum(n, y, x, k) + format.decode(bias[k]);
            output.push_back(format.encode(value > 0 ? value : 0));
          }
    return output;
  }

  Codes simulate(const std::string &ptx) {
    Simulator simulator;
    size_t size = p.batch * p.outputSize(p.height) * p.outputSize(p.width) *
                  p.outChannels;
    auto output = simulator.allocate(size),
         plan = simulator.upload(std::vector<ConvLaunch>(1));
    simulator.launch(ptx, {0, "cutlassConvSetUp"},
                     {plan, simulator.upload(std::vector{p}),
                      simulator.upload(input), simulator.upload(filters),
                      simulator.upload(bias), output});
    ConvLaunch l = simulator.download<ConvLaunch>(plan, 1)[0];
    counters =
        simulator.launch(ptx,
                         {0,
                          "cutlassConv",
                          "",
                          std::to_array(l.grid),
                          {l.threads, 1, 1},
                          l.sharedBytes},
                         {l.parameters, l.parameters + l.parameterBytes / 8});
    return simulator.download<int8_t>(output, size);
  }

  Counters counters;

private:
  Codes draw(size_t count) {
    Codes codes(count);
    std::ranges::generate(codes, [&] { return random() & format.mask; });
    return codes;
  }

  double sum(int n, int y, int x, int k) const {
    double total = 0;
    for (int tap = 0; tap < p.filterSize * p.filterSize; ++tap) {
      int row = y * p.stride - p.padding + tap / p.filterSize * p.dilation;
      int column = x * p.stride - p.padding + tap % p.filterSize * p.dilation;
      if (row < 0 || row >= p.height || column < 0 || column >= p.width)
        continue;
      for (int c = 0; c < p.inChannels; ++c)
        total +=
            format.decode(
                input[((n * p.height + row) * p.width + column) * p.inChannels +
                      c]) *
            format.decode(
                filters[(k * p.filterSize * p.filterSize + tap) * p.inChannels +
                        c]);
    }
    return total;
  }

  std::mt19937 random{1}; // NOLINT(bugprone-random-generator-seed)
  Format format;
  ConvProblem p;
  Codes input, filters, bias;
};

// The scales are powers of two, so that fusing the multiply cannot change a
// bit.
constexpr ConvProblem resnetLayer = {1, 28, 28, 128, 128, 3, 1, 1, 1, 0x1p-12F};
constexpr ConvProblem problems[] = {
    resnetLayer,
    {1, 2, 1, 16, 48, 1, 0, 1, 1, 0x1p-8F},
    {3, 9, 7, 80, 144, 1, 0, 1, 1, 0x1p-10F},
    {2, 15, 13, 48, 32, 3, 1, 2, 1, 0x1p-11F},
    {1, 23, 21, 16, 64, 7, 3, 2, 1, 0x1p-12F},
    {1, 12, 14, 64, 272, 3, 2, 1, 2, 0x1p-11F},
};

TEST(Cutlass, MatchesAScalarReferenceBitForBit) {
  for (const ConvProblem &problem : problems) {
    Convolution conv(problem);
    Codes expected = conv.reference();
    auto unclamped =
        std::ranges::count_if(expected, [](int v) { return v % 127; });
    ASSERT_GT(unclamped * 5, std::ssize(expected));
    for (const char *file : {"CutlassConv.sm_80.ptx", "CutlassConv.sm_75.ptx"})
      EXPECT_EQ(conv.simulate(compiledPtx(file)), expected)
          << file << ", problem " << &problem - problems;
  }
}

TEST(Cutlass, RunsFloat8AsAScalarReferenceDoes) {
  for (ConvProblem problem : std::span(problems).subspan(1, 4)) {
    problem.scale = 4;
    Convolution conv(problem, float8);
    Codes expected = conv.reference();
    ASSERT_GT(std::set(expected.begin(), expected.end()).size(), 16U);
    EXPECT_EQ(conv.simulate(compiledPtx("CutlassConv.sm_89.ptx")), expected);
  }
}

TEST(Cutlass, HasTheMmaCountOfItsTilesAndNoConflictsInItsMainLoop) {
  Convolution conv(resnetLayer);
  conv.simulate(compiledPtx("CutlassConv.sm_80.ptx"));
  // 784 pixels make seven tiles of 128.
  EXPECT_EQ(conv.counters.mma, 7 * 128 * 128 * (9 * 128) / (16 * 8 * 32U));
  EXPECT_EQ(conv.counters.mainLoopBankConflicts, 0U);
}

/// The epilogue is there twice, and the copy that runs is the one with a bias.
constexpr std::string_view biasLoad = "ld.global.L2::128B.v4";

/// Replaces the first `from` after the last of `landmarks`, each of which is
/// looked for after the one before. Returns the fault.
std::string plant(const std::string &arch,
                  std::initializer_list<std::string_view> landmarks,
                  std::string_view from, std::string_view to) {
  std::string ptx = compiledPtx("CutlassConv." + arch + ".ptx");
  size_t at = 0;
  for (std::string_view landmark : landmarks)
    at = ptx.find(landmark, at);
  ptx.replace(ptx.find(from, at), from.size(), to);
  return errorOf([&] { Convolution(resnetLayer).simulate(ptx); });
}

TEST(Cutlass, AMissingBarrierIsCaught) {
  // Before the main loop, inside it, and in the epilogue.
  EXPECT_THAT(plant("sm_80", {}, "bar.sync", "//"),
              HasSubstr("missing barrier"));
  EXPECT_THAT(plant("sm_80", {"mma.sync"}, "bar.sync", "//"),
              HasSubstr("missing barrier"));
  EXPECT_THAT(plant("sm_80", {biasLoad, "st.shared"}, "bar.sync", "//"),
              HasSubstr("missing barrier"));
  EXPECT_THAT(plant("sm_75", {}, "bar.sync", "//"), HasSubstr("barrier"));
}

TEST(Cutlass, AMissingWaitIsCaught) {
  EXPECT_THAT(plant("sm_80", {}, "cp.async.wait_group", "//"),
              HasSubstr("missing wait"));
  EXPECT_THAT(plant("sm_80", {"mma.sync"}, "wait_group 1", "wait_group 2"),
              HasSubstr("missing wait"));
  EXPECT_THAT(plant("sm_80", {"mma.sync"}, "cp.async.wait_all", "//"),
              HasSubstr("missing wait"));
}

TEST(Cutlass, AnOutOfBoundsAccessIsCaught) {
  EXPECT_THAT(plant("sm_80", {"cp.async.cg"}, "], 16", "-16], 16"),
              ContainsRegex(
                  "out-of-bounds read of 16 bytes at global .*offset -16 in"));
  EXPECT_THAT(plant("sm_80", {biasLoad, "st.global.v4"}, "]", "+100352]"),
              HasSubstr("out-of-bounds write of 16 bytes at global"));
  EXPECT_THAT(plant("sm_80", {"ldmatrix"}, "]", "+49152]"),
              HasSubstr("out-of-bounds read of 16 bytes at shared"));
}

} // namespace
} // namespace qfuse::runtime
