// Pairs are counted from the start of a sum, which reads a filter with its
// channels last.

#include "qfuse/Analysis/WeightPairs.h"

#include "qfuse/Dialect/Constants.h"

using namespace mlir;
using namespace qfuse;

/// Dot-product instructions take four channels at a time. Other inputs are
/// first unfolded into a matrix, which costs more than the padding unless the
/// rows of the window are long.
bool qfuse::wantsPaddedChannels(ConvOp conv, const Target &target) {
  constexpr int64_t maxWidth = 5;
  TensorType weight = conv.getWeight().getType();
  if (!target.allows("pad-channels") || conv.getGroups() != 1 ||
      !weight.hasStaticShape() || !conv.getInput().getType().hasRank())
    return false;
  int64_t channels = weight.getDimSize(1), padded = llvm::alignTo(channels, 4);
  return weight.getShape().back() <= maxWidth && padded != channels &&
         3 * padded <= 4 * channels;
}

void qfuse::forEachWeightPair(WeightedOpInterface layer, const Target &target,
                              bool isPadded,
                              function_ref<void(size_t, size_t)> visit) {
  auto type = cast<TensorType>(layer.getWeightMutable().get().getType());
  auto matmul = dyn_cast<MatMulOp>(*layer);
  if (!target.maxPairSum || isDepthwise(layer) || !type.hasStaticShape() ||
      !(matmul || isa<ConvOp>(layer)))
    return;
  // The weight is [outer, channels, inner].
  ArrayRef<int64_t> shape = type.getShape();
  size_t axis = !matmul ? 1
                : matmul.getTransposeWeight() || shape.size() == 1
                    ? shape.size() - 1
                    : shape.size() - 2;
  size_t size = type.getNumElements(), channels = shape[axis];
  size_t inner = ShapedType::getNumElements(shape.drop_front(axis + 1));
  bool joinsTaps = !matmul && !isPadded && channels % 2 != 0;
  for (size_t first = 0; first < size; first += channels * inner) {
    auto locate = [&](size_t k) {
      return first + k % channels * inner + k / channels;
    };
    if (joinsTaps)
      for (size_t k = 0; k + 1 < channels * inner; k += 2)
        visit(locate(k), locate(k + 1));
    else
      for (size_t channel = 0; channel + 1 < channels; channel += 2)
        for (size_t i = first + channel * inner, end = i + inner; i < end; ++i)
          visit(i, i + inner);
  }
}

/// The weight's codes as int8; none unless they are constants of 8 bits.
static std::vector<int32_t> readSignedCodes(WeightedOpInterface layer) {
  auto source = layer.getWeightMutable().get().getDefiningOp<DequantizeOp>();
  if (!source)
    return {};
  numerics::Storage storage = Grid::of(source.getInput()).getStorage();
  std::optional codes = readCodes(source.getInput());
  if (!codes || storage.bits != 8)
    return {};
  for (int32_t &code : *codes)
    code -= storage.getMin() + 128;
  return std::move(*codes);
}

bool qfuse::exceedsWeightCodes(WeightedOpInterface layer,
                               const Target &target) {
  int limit = target.getMaxWeightCode(layer);
  return limit < 128 &&
         llvm::any_of(
             readSignedCodes(layer),
             [&](int32_t code) { return std::abs(code) > limit; });
}

bool qfuse::exceedsPairSum(WeightedOpInterface layer, const Target &target) {
  if (!target.maxPairSum)
    return false;
  std::vector<int32_t> codes = readSignedCodes(layer);
  bool exceeds = false;
  if (!codes.empty())
    forEachWeightPair(
        layer, target, /*isPadded=*/false, [&](size_t a, size_t b) {
          exceeds |= std::abs(codes[a] + codes[b]) > *target.maxPairSum;
        });
  return exceeds;
}

OpOperand *qfuse::findUnfitScales(MatMulOp product) {
  auto hasScales = [](Value value) {
    auto source = value.getDefiningOp<DequantizeOp>();
    return source && isConstant(value) &&
           !Grid::of(source.getInput()).isPerTensor();
  };
  if (hasScales(product.getInput()))
    return &product.getInputMutable();
  return hasScales(product.getWeight()) &&
                 product.getWeight().getType().getRank() > 2
             ? &product.getWeightMutable()
             : nullptr;
}
