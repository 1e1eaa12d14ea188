// `ldmatrix` and `mma` on 8-bit integers, 8-bit floats and halves.
//
// Lane l = 4g + t holds these parts of the operands, in register j:
//
//     A   row g + 8 (j % R), bytes 16 (j / R) + 4t .. 4t + 3   (R = M / 8)
//     B   column g,          bytes 16 j + 4t .. 4t + 3
//     C   row g + 8 (j / 2), column 2t + j % 2

#include "Access.h"
#include "Float.h"
#include "Float8.h"

#include <cstring>
#include <numeric>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace qfuse::ptxsim {
namespace {

void requireWholeWarp(const Warp &warp, LaneMask lanes) {
  if (lanes != allLanes)
    throw Fault(warp.thread(std::countr_zero(lanes)),
                "the instruction needs all 32 lanes, but only ", hex(lanes),
                " are live");
}

/// Lane 8j + r gives the address of row r of matrix j, whose 16 bytes go to
/// lanes 4r to 4r + 3 of result j.
void runLoadMatrix(Warp &warp, const Instruction &in, LaneMask lanes) {
  requireWholeWarp(warp, lanes);
  Addresses addresses = addressesOf(warp, in, Space::Shared);
  unsigned rows = 8 * in.immediates[1];
  for (unsigned row = 0; row < rows; ++row)
    std::memcpy(&warp.registers[in.results[row / 8]][row % 8 * 4],
                warp.block->shared.read<16>(
                    addresses[row], warp.thread(row) | SharedMemory::wholeWarp),
                16);
  countShared(warp, in, addresses, allLanes >> (warpSize - rows), 16);
}

/// The same, but lane 4g + t gets half g of the rows 2t and 2t + 1.
void runLoadTransposed(Warp &warp, const Instruction &in, LaneMask lanes) {
  runLoadMatrix(warp, in, lanes);
  for (int32_t matrix = 0; matrix < in.immediates[1]; ++matrix) {
    Row &result = warp.registers[in.results[matrix]];
    auto halves = std::bit_cast<std::array<uint16_t, 2 * warpSize>>(result);
    for (unsigned lane = 0; lane < warpSize; ++lane) {
      unsigned first = lane % 4 * 16 + lane / 4;
      result[lane] = halves[first] | uint32_t{halves[first + 8]} << 16;
    }
  }
}

void loadMatrix(Decoder &d) {
  for (std::string_view modifier : {"sync", "aligned", "m8n8", "b16"})
    d.expect(modifier);
  d.expectAny({"shared", "shared::cta"});
  int32_t count = 1 << d.expectAny({"x1", "x2", "x4"});
  auto results = d.takeVector(count);
  auto [base, offset] = d.takeAddress(Space::Shared);
  Instruction &in =
      d.emit(d.take("trans") ? runLoadTransposed : vectorized<runLoadMatrix>(),
             {}, {base});
  for (int32_t i = 0; i < count; ++i)
    in.results[i] = d.result(results[i]);
  in.immediates = {offset, count};
  in.members = d.constant(allLanes);
}

// A product is computed on pairs of 16-bit values, which is what x86's pmaddwd
// multiplies. A word's bytes 0 and 2 make one pair, and 1 and 3 another; any
// order of k gives the same sum as long as A and B agree.

/// The even and the odd pairs of a register.
struct Pairs {
  Row even, odd;
};

Pairs widen(const Row &words, bool isSigned) {
  auto extend = [sign = isSigned ? 0x00800080U : 0](uint32_t bytes) {
    return (bytes & 0x00FF00FF) | (bytes & sign) * 0x1FE;
  };
  Pairs pairs;
  for (unsigned lane = 0; lane < warpSize; ++lane) {
    pairs.even[lane] = extend(words[lane]);
    pairs.odd[lane] = extend(words[lane] >> 8);
  }
  return pairs;
}

/// Orders B by t, then by column: 0, 2, 4, 6, 1, 3, 5, 7, as C's registers are.
Row transpose(const Row &b) {
  Row transposed;
  for (unsigned t = 0; t < 4; ++t)
    for (unsigned i = 0; i < 8; ++i)
      transposed[8 * t + i] = b[4 * (i % 4 * 2 + i / 4) + t];
  return transposed;
}

/// Adds an 8x8x16 product to two registers of C. `b` is transposed.
using MultiplyTile = void(const Pairs &a, const Pairs &b, Row *sums);

void multiplyTile(const Pairs &a, const Pairs &b, Row *sums) {
  auto dot = [](uint32_t x, uint32_t y) {
    return int16_t(x) * int16_t(y) + int16_t(x >> 16) * int16_t(y >> 16);
  };
  for (unsigned g = 0; g < 8; ++g)
    for (unsigned t = 0; t < 4; ++t)
      for (unsigned i = 0; i < 8; ++i)
        sums[i / 4][4 * g + i % 4] +=
            dot(a.even[4 * g + t], b.even[8 * t + i]) +
            dot(a.odd[4 * g + t], b.odd[8 * t + i]);
}

#ifdef __x86_64__
[[PTXSIM_AVX2]] void multiplyTileAvx2(const Pairs &a, const Pairs &b,
                                      Row *sums) {
  const auto *even = reinterpret_cast<const __m256i *>(&b.even);
  const auto *odd = reinterpret_cast<const __m256i *>(&b.odd);
  for (unsigned g = 0; g < 8; ++g) {
    auto *low = reinterpret_cast<__m128i *>(&sums[0][4 * g]);
    auto *high = reinterpret_cast<__m128i *>(&sums[1][4 * g]);
    __m256i sum = _mm256_loadu2_m128i(high, low);
    for (unsigned t = 0; t < 4; ++t)
      sum = _mm256_add_epi32(
          sum,
          _mm256_add_epi32(
              _mm256_madd_epi16(_mm256_set1_epi32(a.even[4 * g + t]), even[t]),
              _mm256_madd_epi16(_mm256_set1_epi32(a.odd[4 * g + t]), odd[t])));
    _mm256_storeu2_m128i(high, low, sum);
  }
}
#endif

enum MmaFlags { SignedA = 1, SignedB = 2, Saturate = 4 };

/// The sources are A's registers, then B's, then C's.
template <unsigned M, unsigned K, MultiplyTile Multiply>
void runMma(Warp &warp, const Instruction &in, LaneMask lanes) {
  constexpr unsigned rowTiles = M / 8, depthTiles = K / 16;
  requireWholeWarp(warp, lanes);
  ++warp.block->counters.mma;
  const Slot *a = in.sources.data(), *b = a + rowTiles * depthTiles,
             *c = b + depthTiles;
  int32_t flags = in.immediates[0];

  std::array<Row, 2 * rowTiles> sums{};
  for (unsigned k = 0; k < depthTiles; ++k) {
    Pairs columns = widen(transpose(warp.registers[b[k]]), flags & SignedB);
    for (unsigned m = 0; m < rowTiles; ++m)
      Multiply(widen(warp.registers[a[k * rowTiles + m]], flags & SignedA),
               columns, &sums[2 * m]);
  }
  for (unsigned j = 0; j < sums.size(); ++j) {
    for (unsigned lane = 0; lane < warpSize; ++lane) {
      uint32_t x = sums[j][lane], y = warp.registers[c[j]][lane], sum = x + y;
      bool overflows = ((x ^ sum) & (y ^ sum)) >> 31;
      sums[j][lane] =
          overflows && flags & Saturate ? INT32_MAX + (y >> 31) : sum;
    }
  }
  for (unsigned j = 0; j < sums.size(); ++j)
    warp.registers[in.results[j]] = sums[j];
}

enum MmaKind { Integers, Halves, Float8s };

float fromFloat8(uint8_t bits, int32_t format) {
  static const auto tables = [] {
    std::array<std::array<float, 256>, 2> values{};
    for (unsigned code = 0; code < 256; ++code) {
      values[E4M3][code] = Float8<E4M3>::decode(code);
      values[E5M2][code] = Float8<E5M2>::decode(code);
    }
    return values;
  }();
  return tables[format][bits];
}

/// The hardware's order of additions and its rounding are not specified. For
/// 8-bit floats, the two low bits of the flags are the formats of A and B.
template <unsigned K, MmaKind Kind>
void runFloatMma(Warp &warp, const Instruction &in, LaneMask lanes) {
  constexpr unsigned depthTiles = K / 16, depth = Kind == Halves ? 8 : 16;
  requireWholeWarp(warp, lanes);
  ++warp.block->counters.mma;
  const Slot *a = in.sources.data(), *b = a + 2 * depthTiles,
             *c = b + depthTiles;
  // Eight rows, or columns, of 16 bytes. GCC 12 crashes if the lambda spells
  // this type.
  using Values = std::array<float, 8 * depth>;
  auto unpack = [&](Slot slot, int32_t format) {
    const Row &words = warp.registers[slot];
    Values values;
    for (unsigned i = 0; i < values.size(); ++i)
      values[i] = Kind == Halves
                      ? fromHalf(words[i / 2] >> i % 2 * 16)
                      : fromFloat8(words[i / 4] >> i % 4 * 8, format);
    return values;
  };
  std::array<Row, 4> sums;
  for (unsigned j = 0; j < sums.size(); ++j)
    sums[j] = warp.registers[c[j]];
  for (unsigned tile = 0; tile < 2 * depthTiles; ++tile) {
    auto rows = unpack(a[tile], in.immediates[0] & 1),
         columns = unpack(b[tile / 2], in.immediates[0] >> 1);
    for (unsigned i = 0; i < 64; ++i) {
      uint32_t &sum = sums[tile % 2 * 2 + i % 2][i / 2];
      sum = std::bit_cast<uint32_t>(std::inner_product(
          &rows[i / 8 * depth], &rows[i / 8 * depth] + depth,
          &columns[i % 8 * depth], std::bit_cast<float>(sum)));
    }
  }
  for (unsigned j = 0; j < sums.size(); ++j)
    warp.registers[in.results[j]] = sums[j];
}

/// K counts bytes.
template <unsigned M, unsigned K, MmaKind Kind = Integers>
void emitMma(Decoder &d, int32_t flags) {
  Handler *handler = runMma<M, K, multiplyTile>;
#ifdef __x86_64__
  if (useAvx2())
    handler = withAvx2<runMma<M, K, multiplyTileAvx2>>;
#endif
  if constexpr (Kind != Integers)
    handler = vectorized<runFloatMma<K, Kind>>();
  auto results = d.takeVector(M / 4);
  std::vector<Slot> sources;
  for (unsigned count : {M * K / 128, K / 16, M / 4})
    for (const Operand &operand : d.takeVector(count))
      sources.push_back(d.source(operand));
  Instruction &in = d.emit(handler);
  std::ranges::copy(sources, in.sources.begin());
  for (unsigned j = 0; j < results.size(); ++j)
    in.results[j] = d.result(results[j]);
  in.immediates = {flags};
  in.members = d.constant(allLanes);
  in.isMma = true;
}

void mma(Decoder &d) {
  for (std::string_view modifier : {"sync", "aligned"})
    d.expect(modifier);
  if (d.expectAny({"row", "col"}) != 0)
    d.refuse();
  d.expect("col");
  if (d.take("f16")) {
    for (std::string_view modifier : {"f16", "f32", "f32"})
      d.expect(modifier);
    constexpr std::array shapes = {emitMma<16, 32, Halves>,
                                   emitMma<16, 16, Halves>};
    return shapes[d.expectAny({"m16n8k16", "m16n8k8"})](d, 0);
  }
  if (std::optional format = d.takeAny({"e4m3", "e5m2"})) {
    for (std::string_view modifier : {"m16n8k32", "f32", "f32"})
      d.expect(modifier);
    return emitMma<16, 32, Float8s>(d, *format | d.expectAny({"e4m3", "e5m2"})
                                                     << 1);
  }
  d.expect("s32");
  d.expect("s32");
  int32_t flags = d.take("satfinite") ? Saturate : 0;
  for (MmaFlags isSigned : {SignedA, SignedB})
    flags |= d.expectAny({"u8", "s8"}) ? isSigned : 0;
  constexpr std::array shapes = {emitMma<16, 32>, emitMma<16, 16>,
                                 emitMma<8, 16>};
  shapes[d.expectAny({"m16n8k32", "m16n8k16", "m8n8k16"})](d, flags);
}

} // namespace

void addMatrixOpcodes(Opcodes &opcodes) {
  opcodes.insert({{"ldmatrix", loadMatrix}, {"mma", mma}});
}

} // namespace qfuse::ptxsim
