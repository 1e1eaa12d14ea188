// Gives matrix products integer weights that need no grid on their input.

#include "DynamicProducts.h"
#include "FloatLayer.h"
#include "LowPrecisionLayers.h"
#include "WeightMatrices.h"
#include "Weights.h"
#include "qfuse/Analysis/GridFinder.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Dialect/Names.h"
#include "llvm/ADT/StringSet.h"

namespace qfuse {
#define GEN_PASS_DEF_QUANTIZEWEIGHTSPASS
#include "qfuse/Transforms/Passes.h.inc"
} // namespace qfuse

using namespace mlir;
using namespace qfuse;
using numerics::WeightFormat;
using numerics::WeightMatrix;

constexpr StringLiteral layerRule = "quantize-layer";

namespace {
class WeightQuantizer {
public:
  WeightQuantizer(Editor editor, const Calibration &known, Precision precision)
      : editor(editor), fitted(known.weights), finder(editor.block, known),
        precision(precision) {}

  /// `layers` share one input.
  void quantizeGroup(ArrayRef<MatMulOp> layers);
  void quantizeTiedHead(MatMulOp layer);
  void quantizeWeightAlone(MatMulOp layer);

private:
  ArrayRef<float> smoothInput(ArrayRef<MatMulOp> layers);
  /// Returns whether the layer has taken `matrix`.
  bool quantizeLayer(MatMulOp layer, const WeightMatrix &matrix);

  Editor editor;
  const FittedWeights &fitted;
  GridFinder finder;
  Precision precision;
};
} // namespace

/// The constants of the op before `input` that scale its channels, if dividing
/// them divides `input`.
static SmallVector<OpOperand *> findGains(Value input, size_t channels) {
  Operation *op = input.getDefiningOp();
  if (isa_and_present<MulOp>(op))
    if (OpOperand *gain = findChannelConstant(op, channels))
      return {gain};
  auto norm = dyn_cast_if_present<NormalizeOp>(op);
  if (!norm || !norm.getGain() || norm.getGroups())
    return {};
  SmallVector<OpOperand *> gains;
  for (OpOperand &use : op->getOpOperands().drop_front()) {
    auto constant = use.get().getDefiningOp<ConstantOp>();
    if (!constant ||
        constant.getType().getShape() != ArrayRef<int64_t>(channels))
      return {};
    gains.push_back(&use);
  }
  return gains;
}

/// Divides the layers' input by AWQ's factors, if there are any. Returns them,
/// for the caller to multiply the weights by.
ArrayRef<float> WeightQuantizer::smoothInput(ArrayRef<MatMulOp> layers) {
  Value input = MatMulOp(layers.front()).getInput();
  StringAttr id = getId(input);
  auto found = id ? fitted.factors.find(id.getValue()) : fitted.factors.end();
  if (found == fitted.factors.end())
    return {};
  ArrayRef<float> factors = found->second;
  SmallVector<OpOperand *> gains;
  if (input.hasNUses(layers.size()))
    gains = findGains(input, factors.size());
  Site site{"smooth-input", input, {layers.begin(), layers.end()}};
  if (!editor.ledger.propose(EditKind::Rounding, site,
                             Twine("its strong channels are scaled down") +
                                 (gains.empty() ? " by a new product" : "") +
                                 ", so that their weights round more finely"))
    return {};

  auto divide = [&](std::vector<float> floats) {
    for (auto [element, factor] : llvm::zip_equal(floats, factors))
      element /= factor;
    return floats;
  };
  if (!gains.empty()) {
    for (OpOperand *gain : gains)
      setConstant(*gain, divide(*readFloats(gain->get())));
    setIds(input.getDefiningOp(), deriveId(input, "_equalized"));
    return factors;
  }
  OpBuilder builder(input.getContext());
  builder.setInsertionPointAfterValue(input);
  Value inverses = createFloats(
      builder, RankedTensorType::get(factors.size(), builder.getF32Type()),
      divide(std::vector<float>(factors.size(), 1)),
      deriveId(input, "_smoothing"));
  auto product = MulOp::create(builder, builder.getUnknownLoc(),
                               input.getType(), input, inverses);
  setIds(product, deriveId(input, "_smoothed"));
  for (MatMulOp layer : layers)
    layer.getInputMutable().set(product);
  return factors;
}

bool WeightQuantizer::quantizeLayer(MatMulOp layer,
                                    const WeightMatrix &matrix) {
  Site site{layerRule, layer, {layer}};
  GridFinder::Choice input;
  if (precision.needsRanges()) {
    input = finder.find(layer.getInput(), GridKind::of(editor.target));
    if (!input.grid) {
      editor.ledger.refuse(site, "its input stays float: " + input.reason);
      return false;
    }
  }
  WeightFormat format = precision.weights;
  bool isNarrow = format.kind == WeightFormat::Int4;
  if (!editor.ledger.propose(
          EditKind::Requantizing, site,
          "its weight is " +
              (isNarrow ? "stored as integers" : describe(format)) +
              (input.grid ? ", and its input takes " + input.reason
               : precision.spellsDynamic()
                   ? ", and its input gets a grid at run time"
                   : "")))
    return false;
  if (isNarrow && !editor.ledger.propose(EditKind::Requantizing,
                                         {"narrow-weight", layer, {layer}},
                                         "its weight is " + describe(format) +
                                             ", and would otherwise be int8")) {
    format.kind = WeightFormat::Int8;
    format.hasZeroPoints = false;
    if (!editor.target.fusesBlocks("int8", format.blockSize))
      format.blockSize = 0;
    // Runtimes multiply two int8 operands only with a scale per channel.
    if (input.grid)
      format = getUnsaturatedFormat(editor.target);
  }

  numerics::RoundedWeight rounded = getRounded(layer, matrix, format, fitted);
  if (input.grid)
    putOnGrid(layer.getInputMutable(), input.grid);
  if (precision.spellsDynamic())
    makeDynamic(layer, std::move(rounded));
  else
    setBlocks(layer, rounded, matrix.depth);
  return true;
}

void WeightQuantizer::quantizeGroup(ArrayRef<MatMulOp> layers) {
  ArrayRef<float> factors = smoothInput(layers);
  for (MatMulOp layer : layers) {
    WeightMatrix matrix = readMatrix(layer);
    if (!factors.empty())
      matrix.scaleRows({factors.data(), factors.size()});
    if (!quantizeLayer(layer, matrix) && !factors.empty())
      setMatrix(layer, matrix);
  }
}

/// These are the codes that the table gets, so that a file stores them once.
void WeightQuantizer::quantizeTiedHead(MatMulOp layer) {
  WeightFormat format = fitScales({}, layer.getWeight());
  if (!editor.ledger.propose(EditKind::Requantizing,
                             {layerRule, layer, {layer}},
                             "its weight is " + describe(format) +
                                 ", as is the embedding table that it is tied "
                                 "to"))
    return;
  WeightMatrix matrix = readMatrix(layer);
  setBlocks(layer, roundToNearest(matrix, format), matrix.depth);
}

/// ONNX Runtime would fuse a dequantize into a kernel that rounds the input,
/// which this layer cannot bear. A cast and a product it folds as it loads.
void WeightQuantizer::quantizeWeightAlone(MatMulOp layer) {
  constexpr int64_t leastElements = 1 << 16;
  if (layer.getWeight().getType().getNumElements() < leastElements ||
      !editor.ledger.propose(EditKind::Requantizing,
                             {"quantize-weight", layer, {layer}},
                             "it runs in float, and its weight is stored as " +
                                 describe(precision.weights)))
    return;
  WeightMatrix matrix = readMatrix(layer);
  setBlocks(layer, getRounded(layer, matrix, precision.weights, fitted),
            matrix.depth);
  auto blocks = layer.getWeight().getDefiningOp<DequantizeBlocksOp>();
  ImplicitLocOpBuilder builder(blocks.getLoc(), blocks);
  auto steps = MathOp::create(builder, blocks.getType(), MathKind::Cast,
                              blocks.getCodes());
  auto floats =
      MulOp::create(builder, blocks.getType(), steps, blocks.getScales());
  setIds(steps, deriveId(blocks, "_steps"));
  setIds(floats, getId(blocks));
  blocks.replaceAllUsesWith(floats.getResult());
  blocks.erase();
}

namespace {
struct QuantizeWeights final
    : PlacingPass<qfuse::impl::QuantizeWeightsPassBase<QuantizeWeights>> {
  using Base::Base;

  LogicalResult place(Editor editor, const Calibration &known) override {
    Location location = getOperation()->getLoc();
    llvm::Expected<Precision> precision =
        Precision::choose(weights, activations, blockSize, editor.target);
    if (!precision)
      return emitError(location, toString(precision.takeError()));
    if (precision->weights.kind == WeightFormat::Float8)
      return emitError(location, "fp8 is for --qfuse-quantize-float8");
    FailureOr<Exclusions> exclusions =
        Exclusions::find(getOperation(), exclude, /*mustMatch=*/true);
    if (failed(exclusions))
      return failure();

    auto layers =
        LowPrecisionLayers::find(editor.block, *precision, *exclusions);
    WeightQuantizer quantizer(editor, known, *precision);
    if (!only.empty()) {
      if (weights != "int8" || activations != "float" || blockSize != 0)
        return emitError(location, "`only` needs int8 weights without blocks, "
                                   "and float activations");
      llvm::StringSet<> ids(llvm::from_range, only);
      for (ArrayRef<MatMulOp> group : llvm::make_second_range(layers.products))
        for (MatMulOp layer : group)
          if (StringAttr id = getId(layer); id && ids.contains(id))
            quantizer.quantizeWeightAlone(layer);
      return success();
    }
    layers.explainRefusals(editor.ledger);
    for (ArrayRef<MatMulOp> group : llvm::make_second_range(layers.products))
      quantizer.quantizeGroup(group);
    for (MatMulOp head : layers.tiedHeads)
      quantizer.quantizeTiedHead(head);
    return success();
  }
};
} // namespace
