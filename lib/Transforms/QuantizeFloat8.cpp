// Gives layers FP8 weights and inputs, each with one scale.

#include "LowPrecisionLayers.h"
#include "WeightMatrices.h"
#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Analysis/GridFinder.h"
#include "qfuse/Analysis/Unmodelled.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Dialect/Names.h"
#include "qfuse/Target/ONNX/OpTable.h"

namespace qfuse {
#define GEN_PASS_DEF_QUANTIZEFLOAT8PASS
#include "qfuse/Transforms/Passes.h.inc"
} // namespace qfuse

using namespace mlir;
using namespace qfuse;
using numerics::largestFloat8;

constexpr StringLiteral layerRule = "quantize-layer";

namespace {
class Float8Quantizer {
public:
  Float8Quantizer(Editor editor, const Calibration &known, Precision precision)
      : editor(editor), known(known), finder(editor.block, known),
        precision(precision) {}

  void quantizeLayer(WeightedOpInterface layer);
  /// `second` is the product of a softmax with the values.
  void quantizeAttention(MatMulOp second, const Exclusions &exclusions);

private:
  /// The largest magnitude to expect of `value`; nothing, after a refusal at
  /// `site`, if it cannot be quantized.
  std::optional<float> findLimit(Value value, const Site &site);
  void round(OpOperand &use, float limit);

  Editor editor;
  const Calibration &known;
  GridFinder finder;
  Precision precision;
  /// Readers of one tensor share its pair.
  DenseMap<Value, Value> rounded;
};
} // namespace

static TensorType toFloat8(Type type) {
  return cast<TensorType>(type).cloneWith(
      std::nullopt, Float8E4M3FNType::get(type.getContext()));
}

static Value createScale(OpBuilder &builder, Value floats, float scale) {
  return createFloats(builder,
                      RankedTensorType::get({}, getElementTypeOrSelf(floats)),
                      scale, deriveId(floats, "_scale"));
}

std::optional<float> Float8Quantizer::findLimit(Value value, const Site &site) {
  // What no 8-bit grid holds, such as a mask or an infinity, FP8 does not.
  GridFinder::Choice choice = finder.find(value, {{8, true}, true});
  numerics::Range range = finder.getRange(value);
  if (choice.grid && range.isFinite())
    return std::max(-range.low, range.high) *
           (1 + known.calibrator.headroom / 100.F);
  editor.ledger.refuse(
      site, "its input stays float: " +
                (choice.grid ? GridFinder::noRange.str() : choice.reason));
  return std::nullopt;
}

void Float8Quantizer::round(OpOperand &use, float limit) {
  Value value = use.get(), &pair = rounded[value];
  if (!pair) {
    OpBuilder builder(value.getContext());
    builder.setInsertionPointAfterValue(value);
    Value scale = createScale(
        builder, value,
        numerics::toScale(limit / largestFloat8,
                          fitScales(precision.weights, value).hasHalfScales));
    auto codes = QuantizeFloat8Op::create(builder, builder.getUnknownLoc(),
                                          toFloat8(value.getType()), value,
                                          scale, IntegerAttr());
    setIds(codes, deriveId(value, "_quantized"));
    pair = DequantizeFloat8Op::create(builder, builder.getUnknownLoc(),
                                      value.getType(), codes, scale,
                                      IntegerAttr());
    setIds(pair.getDefiningOp(), deriveId(value, "_dequantized"));
  }
  use.set(pair);
}

void Float8Quantizer::quantizeLayer(WeightedOpInterface layer) {
  Site site{layerRule, layer->getResult(0), {layer}};
  OpOperand &input = layer.getInputMutable();
  std::optional<float> limit =
      precision.needsRanges() ? findLimit(input.get(), site) : std::nullopt;
  if (precision.needsRanges() && !limit)
    return;
  if (!editor.ledger.propose(EditKind::Requantizing, site,
                             limit ? "its weight and its input are fp8"
                                   : "its weight is fp8"))
    return;
  if (limit)
    round(input, *limit);

  Value old = layer.getWeightMutable().get();
  auto type = cast<RankedTensorType>(old.getType());
  numerics::RoundedWeight weight;
  if (auto product = dyn_cast<MatMulOp>(*layer)) {
    weight = getRounded(product, readMatrix(product), precision.weights,
                        known.weights);
    if (product.getTransposeWeight())
      weight.codes = permuteElements<int8_t>(
          weight.codes, {type.getDimSize(1), type.getDimSize(0)}, {1, 0});
  } else {
    weight = roundToNearest(
        toMatrix(*readFloats(old), {1, type.getNumElements()}, false),
        fitScales(precision.weights, old));
  }
  OpBuilder builder(layer);
  Value codes = createCodes(builder, cast<RankedTensorType>(toFloat8(type)),
                            weight.codes, deriveId(old, "_quantized"));
  Value scale = createScale(builder, old, weight.scales.front());
  auto floats = DequantizeFloat8Op::create(builder, builder.getUnknownLoc(),
                                           type, codes, scale, IntegerAttr());
  setIds(floats, getId(old));
  layer.getWeightMutable().set(floats);
}

/// The product of queries and keys behind `scores`, across at most `steps` of a
/// factor and a mask. Null if there is none.
static MatMulOp findScores(Value scores, unsigned steps) {
  Operation *op = scores.getDefiningOp();
  if (!op || !scores.hasOneUse())
    return {};
  if (steps > 0 && isa<AddOp, DivOp, MulOp>(op))
    for (Value operand : op->getOperands())
      if (MatMulOp found = findScores(operand, steps - 1))
        return found;
  return dyn_cast<MatMulOp>(op);
}

void Float8Quantizer::quantizeAttention(MatMulOp second,
                                        const Exclusions &exclusions) {
  constexpr int64_t smallestHead = 9, largestHead = 256;
  Operation *softmax = second.getInput().getDefiningOp();
  MatMulOp first = getOnnxOpType(softmax) == "Softmax"
                       ? findScores(softmax->getOperand(0), /*steps=*/2)
                       : MatMulOp();
  auto isFloatProduct = [&](MatMulOp op) {
    return llvm::none_of(op->getOperands(),
                         [](Value operand) {
                           return isConstant(operand) ||
                                  operand.getDefiningOp<DequantizeOp>();
                         }) &&
           !readsOtherFormat(op) && !exclusions.contains(op);
  };
  if (!first || !isFloatProduct(first) || !isFloatProduct(second))
    return;
  Site site{"quantize-attention", second, {second, first}};
  if (TensorType type = first.getInput().getType();
      type.hasRank() && ShapedType::isStatic(type.getShape().back()) &&
      (type.getShape().back() < smallestHead ||
       type.getShape().back() > largestHead))
    return editor.ledger.refuse(
        site, "it stays float: the fused kernel has no heads of this size");

  // A softmax needs no calibration.
  SmallVector<std::pair<OpOperand *, float>> uses{
      {&second.getInputMutable(), 1}};
  for (OpOperand *use : {&first.getInputMutable(), &first.getWeightMutable(),
                         &second.getWeightMutable()}) {
    std::optional<float> limit = findLimit(use->get(), site);
    if (!limit)
      return;
    uses.emplace_back(use, *limit);
  }
  if (editor.ledger.propose(EditKind::Requantizing, site,
                            "its queries, keys, weights and values are fp8"))
    for (auto [use, limit] : uses)
      round(*use, limit);
}

namespace {
struct QuantizeFloat8 final
    : PlacingPass<qfuse::impl::QuantizeFloat8PassBase<QuantizeFloat8>> {
  using Base::Base;

  LogicalResult place(Editor editor, const Calibration &known) override {
    llvm::Expected<Precision> precision =
        Precision::choose("fp8", activations, /*blockSize=*/0, editor.target);
    if (!precision)
      return emitError(getOperation()->getLoc(),
                       toString(precision.takeError()));
    FailureOr<Exclusions> exclusions =
        Exclusions::find(getOperation(), exclude, /*mustMatch=*/true);
    if (failed(exclusions))
      return failure();

    auto layers =
        LowPrecisionLayers::find(editor.block, *precision, *exclusions);
    layers.explainRefusals(editor.ledger);
    Float8Quantizer quantizer(editor, known, *precision);
    for (ConvOp conv : layers.convolutions)
      quantizer.quantizeLayer(conv);
    for (ArrayRef<MatMulOp> group : llvm::make_second_range(layers.products))
      for (MatMulOp product : group)
        quantizer.quantizeLayer(product);
    if (precision->needsRanges() && editor.target.allows("quantize-attention"))
      for (MatMulOp product : editor.block.getOps<MatMulOp>())
        quantizer.quantizeAttention(product, *exclusions);
    return success();
  }
};
} // namespace
