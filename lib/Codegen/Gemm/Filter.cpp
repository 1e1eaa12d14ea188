// Reading codes or floats, and spreading them over the depth of each column.

#include "Filter.h"

#include "qfuse/Dialect/Constants.h"
#include "qfuse/Dialect/LowPrecision.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;

/// Calls `visit(column, from, to)` with the index of each weight in the
/// constant and in B.
static void forEachWeight(const Filter &filter, const ColumnLayout &layout,
                          int64_t depth, auto visit) {
  auto [height, width] = filter.taps;
  for (int64_t column :
       llvm::seq(filter.groups.extent * filter.outputs.extent)) {
    int64_t group = column / filter.outputs.extent;
    int64_t from = filter.offset + group * filter.groups.stride +
                   column % filter.outputs.extent * filter.outputs.stride;
    int64_t to = column * depth + layout.offset +
                 group % layout.joinedGroups * filter.inputs.extent;
    for (int64_t r : llvm::seq(height.extent))
      for (int64_t s : llvm::seq(width.extent))
        for (int64_t channel : llvm::seq(filter.inputs.extent))
          visit(column,
                from + r * height.stride + s * width.stride +
                    channel * filter.inputs.stride,
                to + r * layout.tapStrides[0] + s * layout.tapStrides[1] +
                    channel);
  }
}

static void setFloats(Gemm &gemm, const Filter &filter,
                      const ColumnLayout &layout) {
  Operation *source = filter.constant.getDefiningOp();
  std::vector<float> floats = isLowPrecisionWeight(source)
                                  ? *readLowPrecision(source)
                                  : *readFloats(filter.constant);
  auto type = cast<FloatType>(gemm.weightElement);
  int64_t size = type.getWidth() / 8;
  forEachWeight(filter, layout, gemm.getDepth() / size,
                [&](int64_t, int64_t from, int64_t to) {
                  APFloat value(floats[from]);
                  if (bool isInexact = false; size < 4)
                    value.convert(type.getFloatSemantics(),
                                  APFloat::rmNearestTiesToEven, &isInexact);
                  uint64_t bits = value.bitcastToAPInt().getZExtValue();
                  std::memcpy(&gemm.weights[to * size], &bits, size);
                });
}

static void setCodes(Gemm &gemm, const Filter &filter,
                     const ColumnLayout &layout) {
  std::vector<int32_t> codes = *readCodes(filter.constant);
  SmallVector<numerics::Quantizer> channels =
      Grid::of(filter.constant).getChannels();
  std::vector<int32_t> zeroPoints;
  for (int64_t column : llvm::seq(gemm.columns))
    zeroPoints.push_back(channels[column % channels.size()].zeroPoint);
  int64_t depth = gemm.getDepth();
  gemm.weightElement = IntegerType::get(filter.constant.getContext(), 8);

  std::vector<int32_t> totals(gemm.columns);
  std::vector<int64_t> magnitudes(gemm.columns);
  bool fits = true;
  forEachWeight(filter, layout, depth,
                [&](int64_t column, int64_t from, int64_t to) {
                  int32_t centered = codes[from] - zeroPoints[column];
                  fits &= llvm::isInt<8>(centered);
                  totals[column] += centered;
                  magnitudes[column] += std::abs(centered);
                  gemm.weights[to] = static_cast<char>(centered);
                });
  // A zero point may lie anywhere among the 256 codes.
  numerics::Storage storage = kernel::getStorage(gemm.inputElement);
  int64_t reach = std::max(storage.getMax() - gemm.zeroPoint,
                           gemm.zeroPoint - storage.getMin());
  gemm.hasSmallSums = reach * *llvm::max_element(magnitudes) <= maxSmallInteger;
  // sum((x - z) * w) = sum(x * w) - z * sum(w), if padding holds z too.
  for (size_t column = 0; gemm.zeroPoint != 0 && column < totals.size();
       ++column)
    gemm.corrections.push_back(
        static_cast<int32_t>(-int64_t{gemm.zeroPoint} * totals[column]));
  if (fits)
    return;

  // The kernel multiplies by the codes as int8, and corrects its sums.
  for (auto [column, zeroPoint] : llvm::enumerate(zeroPoints)) {
    zeroPoint -= channels.front().storage.isSigned ? 0 : 128;
    for (char &weight :
         MutableArrayRef(gemm.weights).slice(column * depth, depth))
      weight = static_cast<char>(weight + zeroPoint);
  }
  gemm.weightZeroPoints = std::move(zeroPoints);
}

void cuda::setWeights(Gemm &gemm, const Filter &filter,
                      const ColumnLayout &layout) {
  gemm.weights.assign(gemm.columns * gemm.getDepth(), 0);
  gemm.isInteger() ? setCodes(gemm, filter, layout)
                   : setFloats(gemm, filter, layout);
}
