// Packing codes so that a few instructions turn a word into fragments.

#include "BlockWeights.h"

#include "GemmBlock.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "qfuse/Dialect/Constants.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;

/// 1024 as a half, and 2^23 as an f32: the last bit of each counts ones.
constexpr int32_t halfPivot = 0x6400, floatPivot = 0x4B000000;

BlockWeights::BlockWeights(DequantizeBlocksOp op, Type element)
    : op(op), size(element.getIntOrFloatBitWidth() / 8),
      bits(op.getCodes().getType().getElementTypeBitWidth()) {
  if (size == 4)
    return;
  std::vector<float> scales = *readFloats(op.getScales());
  float largest = std::abs(
      std::ranges::max(scales, {}, [](float x) { return std::abs(x); }));
  // The largest weight then stays below 2^15.
  if (std::isnormal(largest / (1 << 14)))
    unit = std::ldexp(1.F, std::ilogb(largest) - (14 - bits));
}

int32_t BlockWeights::getPlainZero() const {
  return op.getCodes().getType().getElementType().isUnsignedInteger()
             ? 0
             : 1 << (bits - 1);
}

int64_t BlockWeights::getGroupSize(const Tile &tile) const {
  bool hasOneBlock = op.getScales().getType().getDimSize(op.getAxis()) == 1;
  return std::min<int64_t>(hasOneBlock ? INT64_MAX : op.getBlockSize(),
                           tile.depth / size);
}

int64_t BlockWeights::getHeaderBytes(const Tile &tile) const {
  return tile.columns * size * (op.getZeroPoints() ? 2 : 1);
}

int64_t BlockWeights::getGroupBytes(const Tile &tile) const {
  return getHeaderBytes(tile) + getCodeBytes(tile.columns * getGroupSize(tile));
}

int64_t BlockWeights::getStageBytes(const Tile &tile, int64_t depth) const {
  return llvm::divideCeil(depth / size, getGroupSize(tile)) *
         getGroupBytes(tile);
}

int64_t BlockWeights::countBytes() const {
  return getCodeBytes(op.getType().getNumElements()) +
         op.getScales().getType().getNumElements() * size;
}

double BlockWeights::countInstructions(const Tile &tile) const {
  // Without tensor cores, eight lanes each unpack the same weight.
  return tile.rowWarps * (size == 2 ? 2 : 4 * 8);
}

Int BlockWeights::locateGroup(const Tile &tile, Int k) const {
  return k / getGroupSize(tile) * getGroupBytes(tile);
}

Int BlockWeights::locateRound(const Tile &tile, Int k) const {
  return locateGroup(tile, k) +
         k % getGroupSize(tile) * getCodeBytes(tile.columns);
}

/// The place, within a round, of weight `k` of a column. For f32, the eight
/// weights of a column are together. For halves, so are the eight that one lane
/// needs for two `mma`. Two nibbles that make one register are 16 bits apart.
static int64_t locateCode(int64_t size, int64_t bits, int64_t column,
                          int64_t k) {
  if (size == 4)
    return column * 8 + k;
  int64_t lane = column / 16 * warpLanes + column % 8 * 4 + k % 8 / 2,
          word = column / 8 % 2 * 2 + k / 8;
  return lane * 8 + (bits == 4 ? k % 2 * 4 + word : word * 2 + k % 2);
}

void BlockWeights::pack(const Tile &tile, int64_t tileBytes,
                        MutableArrayRef<char> packed) const {
  std::vector<int64_t> codes = *readIntegers(op.getCodes()), zeroPoints;
  std::vector<float> scales = *readFloats(op.getScales());
  if (op.getZeroPoints())
    zeroPoints = *readIntegers(op.getZeroPoints());
  unsigned axis = op.getAxis();
  int64_t depth = op.getType().getDimSize(axis),
          columns = op.getType().getDimSize(1 - axis),
          blocks = op.getScales().getType().getDimSize(axis),
          groupSize = getGroupSize(tile), roundSize = mmaDepth / size;
  auto getScaleBits = [&](float scale) {
    APFloat value(scale / unit);
    if (bool isInexact = false; size == 2)
      value.convert(APFloat::IEEEhalf(), APFloat::rmNearestTiesToEven,
                    &isInexact);
    return value.bitcastToAPInt().getZExtValue();
  };

  for (int64_t column :
       llvm::seq<int64_t>(packed.size() / tileBytes * tile.columns)) {
    int64_t own = column % tile.columns;
    int64_t channel = column - own + *tile.getChannelAt(own).getConstant();
    auto getIndex = [&](int64_t along, int64_t extent) {
      return axis == 0 ? along * columns + channel : channel * extent + along;
    };
    // The columns of a lane's two `mma` share a word of halves.
    int64_t inHeader =
        size == 4 ? own : own / 16 * 16 + own % 8 * 2 + own / 8 % 2;
    char *group = &packed[column / tile.columns * tileBytes];
    for (int64_t first = 0; channel < columns && first < depth;
         first += groupSize, group += getGroupBytes(tile)) {
      int64_t block = getIndex(first / op.getBlockSize(), blocks);
      uint64_t word = getScaleBits(scales[block]);
      std::memcpy(group + inHeader * size, &word, size);
      if (!zeroPoints.empty()) {
        word = (size == 2 ? halfPivot : floatPivot) + getPlainZero() +
               zeroPoints[block];
        std::memcpy(group + (tile.columns + inHeader) * size, &word, size);
      }
      // Past the depth, A has zeros.
      for (int64_t k : llvm::seq(std::min(groupSize, depth - first))) {
        int64_t place = k / roundSize * roundSize * tile.columns +
                        locateCode(size, bits, own, k % roundSize);
        int64_t code = codes[getIndex(first + k, depth)] + getPlainZero();
        char &byte = group[getHeaderBytes(tile) + getCodeBytes(place)];
        byte = static_cast<char>(byte | code << place * bits % 8);
      }
    }
  }
}

void BlockWeights::unpackHalves(Emitter &emitter, ArrayRef<Value> codes,
                                Value scales, Value zeros,
                                Values &fragments) const {
  Type word = emitter.getI32Type();
  auto permute = [&](Value low, Value high, int32_t selector) {
    return emitter.instruction("prmt.b32", word,
                               {low, high, emitter.getInt(selector)});
  };
  Int pivots = halfPivot * 0x10001;
  for (int64_t part : llvm::seq(4)) {
    int32_t own = part < 2 ? 0x1010 : 0x3232;
    Value pair =
        bits == 4 ? ((Int(emitter, codes[0]) >> 4 * part & 0x000F000F) | pivots)
                        .materialize(emitter)
                  : permute(codes[part / 2], pivots.materialize(emitter),
                            part % 2 == 0 ? 0x5150 : 0x5352);
    Value zero = op.getZeroPoints() ? permute(zeros, zeros, own) : zeros;
    Value steps = emitter.instruction("sub.rn.f16x2", word, {pair, zero});
    fragments.push_back(emitter.instruction(
        "mul.rn.f16x2", word, {steps, permute(scales, scales, own)}));
  }
}

void BlockWeights::unpackFloats(Emitter &emitter, ArrayRef<Value> codes,
                                Value scale, Value zero,
                                Values &fragments) const {
  auto toFloat = [&](Value word) {
    return emitter.createOrFold<arith::BitcastOp>(emitter.getF32Type(), word);
  };
  for (int64_t k : llvm::seq(8)) {
    Int code = Int(emitter, codes[k * bits / 32]) >> k * bits % 32;
    code = (code & ((1 << bits) - 1)) | floatPivot;
    Value steps = arith::SubFOp::create(
        emitter, toFloat(code.materialize(emitter)), toFloat(zero));
    fragments.push_back(arith::MulFOp::create(emitter, steps, toFloat(scale)));
  }
}

Values BlockWeights::loadFragments(const GemmBlock &block, int64_t round,
                                   int64_t offset) const {
  Emitter &emitter = block.emitter;
  const Tile &tile = block.tile;
  bool isHalf = size == 2;
  int64_t roundSize = mmaDepth / size, count = isHalf ? 1 : 2;
  Int first = block.depthWarp * (tile.getRounds() * roundSize),
      column = block.columnWarp * tile.getWarpColumns();
  Value headers = emitter.advance(
      block.shared, locateGroup(tile, first) + column * size +
                        (isHalf ? block.lane / 4 * 4 : block.lane % 4 * 8));
  // Eight codes fill so many words.
  int64_t words = bits / 4;
  Value rounds = emitter.advance(
      block.shared, locateRound(tile, first) +
                        column * getCodeBytes(roundSize) +
                        (isHalf ? block.lane : block.lane % 4 * 2) * bits);
  auto load = [&](Value base, Int further, int64_t each = 1) {
    return emitter.load(emitter.advance(base, further + offset),
                        emitter.getI32Type(), count * each);
  };
  Values fragments;
  for (int64_t own = 0; own < tile.getWarpColumns(); own += 16 / count) {
    Int header = locateGroup(tile, round * roundSize) + own * size;
    Values scales = load(headers, header);
    Values zeros =
        op.getZeroPoints()
            ? load(headers, header + tile.columns * size)
            : Values(count, emitter.getInt(
                                isHalf ? (halfPivot + getPlainZero()) * 0x10001
                                       : floatPivot + getPlainZero()));
    Values codes =
        load(rounds,
             locateRound(tile, round * roundSize) + getHeaderBytes(tile) +
                 getCodeBytes(own * roundSize),
             words);
    for (int64_t i : llvm::seq(count)) {
      ArrayRef<Value> part = ArrayRef(codes).slice(i * words, words);
      isHalf ? unpackHalves(emitter, part, scales[i], zeros[i], fragments)
             : unpackFloats(emitter, part, scales[i], zeros[i], fragments);
    }
  }
  return fragments;
}
