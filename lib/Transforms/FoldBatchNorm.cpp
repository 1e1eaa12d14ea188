// Folds batch norms, and arithmetic that spells one, into layers.

#include "Editor.h"
#include "Weights.h"
#include "qfuse/Analysis/Ranges.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Dialect/Names.h"

namespace qfuse {
#define GEN_PASS_DEF_FOLDBATCHNORMPASS
#include "qfuse/Transforms/Passes.h.inc"
} // namespace qfuse

using namespace mlir;
using namespace qfuse;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;

constexpr StringLiteral rule = "fold-batch-norm";

static bool isFinite(const ChannelAffine &affine) {
  return llvm::all_of(llvm::concat<const double>(affine.scale, affine.shift),
                      [](double value) { return std::isfinite(value); });
}

static std::optional<ChannelAffine> getAffine(BatchNormOp op) {
  auto gamma = readFloats(op.getGamma()), beta = readFloats(op.getBeta());
  auto mean = readFloats(op.getMean()), variance = readFloats(op.getVariance());
  if (!gamma || !beta || !mean || !variance || gamma->empty())
    return std::nullopt;
  ChannelAffine affine;
  for (size_t c = 0; c < gamma->size(); ++c) {
    double scale = (*gamma)[c] / std::sqrt((*variance)[c] +
                                           op.getEpsilon().convertToDouble());
    affine.scale.push_back(scale);
    affine.shift.push_back((*beta)[c] - scale * (*mean)[c]);
  }
  return isFinite(affine) ? std::optional(affine) : std::nullopt;
}

/// What `op` does to the result of `layer`, if that is arithmetic with one
/// constant per channel.
static std::optional<ChannelAffine> getAffine(Operation *op,
                                              WeightedOpInterface layer) {
  std::optional<unsigned> axis = layer.getResultChannelAxis();
  size_t channels = getNumChannels(layer).value_or(0);
  if (!isa<AddOp, SubOp, MulOp, DivOp>(op) || !axis || channels == 0)
    return std::nullopt;
  bool layerFirst = op->getOperand(0) == layer->getResult(0);
  Value constant = op->getOperand(layerFirst);
  auto type = dyn_cast<RankedTensorType>(layer->getResult(0).getType());
  if (!type || !isConstant(constant) || (isa<DivOp>(op) && !layerFirst))
    return std::nullopt;
  ArrayRef<int64_t> shape = cast<TensorType>(constant.getType()).getShape();
  int64_t missing = type.getRank() - std::ssize(shape);
  for (auto [index, extent] : llvm::enumerate(shape))
    if (missing < 0 ||
        (extent != 1 &&
         (index + missing != *axis || static_cast<size_t>(extent) != channels)))
      return std::nullopt;
  std::optional<std::vector<float>> values = readFloats(constant);
  if (!values)
    return std::nullopt;

  ChannelAffine affine{std::vector(channels, 1.0), std::vector(channels, 0.0)};
  for (size_t c = 0; c < channels; ++c) {
    double value = (*values)[c % values->size()];
    if (isa<MulOp, DivOp>(op))
      affine.scale[c] = isa<MulOp>(op) ? value : 1 / value;
    else
      affine.shift[c] = isa<SubOp>(op) && layerFirst ? -value : value;
    if (isa<SubOp>(op) && !layerFirst)
      affine.scale[c] = -1;
  }
  return isFinite(affine) ? std::optional(affine) : std::nullopt;
}

/// A reader of `value` other than through `use`, or null.
static Operation *findOtherReader(OpOperand &use) {
  for (OpOperand &other : use.get().getUses())
    if (other != use)
      return other.getOwner();
  return nullptr;
}

namespace {
class Folder {
public:
  explicit Folder(Editor editor) : editor(editor) {}

  void run() {
    for (Operation &op : llvm::make_early_inc_range(editor.block)) {
      if (auto norm = dyn_cast<BatchNormOp>(op))
        foldNorm(norm);
      else if (isa<PointwiseOpInterface>(op))
        foldArithmetic(&op);
    }
  }

private:
  void foldNorm(BatchNormOp op);
  void foldArithmetic(Operation *op);
  Error foldIntoProducer(OpOperand &use, const ChannelAffine &affine);
  Error foldIntoReader(BatchNormOp op, const ChannelAffine &affine);
  bool expand(BatchNormOp op, const ChannelAffine &affine, StringRef why);
  Grid getInputGrid(WeightedOpInterface layer);

  Editor editor;
  /// Found when first needed.
  DenseMap<Operation *, Grid> inputGrids;
};
} // namespace

Grid Folder::getInputGrid(WeightedOpInterface layer) {
  if (inputGrids.empty()) {
    Ranges ranges(Plan(editor.block, editor.target));
    for (auto each : editor.block.getOps<WeightedOpInterface>())
      inputGrids[each] = ranges.getGrid(each.getInputMutable().get());
  }
  return inputGrids.lookup(layer);
}

static void mergeLocation(Operation *survivor, Operation *absorbed) {
  survivor->setLoc(FusedLoc::get(survivor->getContext(),
                                 {survivor->getLoc(), absorbed->getLoc()}));
}

/// Succeeds if the ledger has had its say, even if that was no.
Error Folder::foldIntoProducer(OpOperand &use, const ChannelAffine &affine) {
  Operation *op = use.getOwner();
  auto layer = cast<WeightedOpInterface>(use.get().getDefiningOp());
  if (Operation *other = findOtherReader(use))
    return createStringError(describe(other) + " also needs the result of " +
                             describe(layer));
  Expected<Parameters> parameters =
      foldAfter(layer, affine, getInputGrid(layer));
  if (!parameters)
    return parameters.takeError();

  size_t saturated = parameters->saturated;
  std::string reason = parameters->grid
                           ? "folded into the layer's scales and bias"
                           : "folded into the layer's weight and bias";
  if (saturated)
    reason += "; " + std::to_string(saturated) +
              " negated codes fell off the grid and moved by one step";
  Value result = op->getResult(0);
  if (!editor.ledger.propose(saturated ? EditKind::Requantizing
                                       : EditKind::Rounding,
                             {rule, result, {op, layer}}, reason))
    return Error::success();
  editor.rewriter.modifyOpInPlace(layer, [&] {
    setParameters(layer, *parameters);
    setIds(layer, getId(result));
    mergeLocation(layer, op);
    layer->getResult(0).setType(result.getType());
  });
  editor.rewriter.replaceOp(op, layer);
  return Error::success();
}

Error Folder::foldIntoReader(BatchNormOp op, const ChannelAffine &affine) {
  OpOperand &use = *op->use_begin();
  auto layer = dyn_cast<WeightedOpInterface>(use.getOwner());
  if (!layer || use != layer.getInputMutable() || findOtherReader(use) ||
      getNumChannels(layer).value_or(0) == 0 || !op.getType().hasRank() ||
      op.getType().getRank() < 2 ||
      op.getType().getDimSize(1) != std::ssize(affine.scale))
    return createStringError(op.getInput().getDefiningOp<DequantizeOp>()
                                 ? "a quantizer stands before it"
                                 : "no layer stands next to it");
  Expected<Parameters> parameters = foldBefore(layer, affine);
  if (!parameters)
    return parameters.takeError();
  if (!editor.ledger.propose(EditKind::Rounding, {rule, op, {op, layer}},
                             "folded into the next layer's weight and bias"))
    return Error::success();
  editor.rewriter.modifyOpInPlace(layer, [&] {
    setParameters(layer, *parameters);
    mergeLocation(layer, op);
  });
  editor.rewriter.replaceOp(op, op.getInput());
  return Error::success();
}

/// batch_norm(x) -> x * scale + shift
bool Folder::expand(BatchNormOp op, const ChannelAffine &affine,
                    StringRef why) {
  TensorType type = op.getType();
  if (editor.target.fuses(op->getName()) || !type.hasRank() ||
      type.getRank() < 2 || !type.getElementType().isF32() ||
      !editor.ledger.propose(EditKind::Rounding,
                             {"expand-batch-norm", op, {op}},
                             "written as a product and a sum, since " + why))
    return false;
  RewriterBase &builder = editor.rewriter;
  builder.setInsertionPoint(op);
  SmallVector<int64_t> shape(type.getRank() - 1, 1);
  shape.front() = affine.scale.size();
  auto constant = [&](const std::vector<double> &values) {
    return createConstant(builder, op.getLoc(), type.clone(shape),
                          std::vector<float>(values.begin(), values.end()));
  };
  Value product = MulOp::create(builder, op.getLoc(), type, op.getInput(),
                                constant(affine.scale));
  auto sum = AddOp::create(builder, op.getLoc(), type, product,
                           constant(affine.shift));
  setIds(sum, getId(op));
  builder.replaceOp(op, sum);
  return true;
}

void Folder::foldNorm(BatchNormOp op) {
  Site site{rule, op, {op}};
  std::optional<ChannelAffine> affine = getAffine(op);
  if (!affine)
    return editor.ledger.refuse(site,
                                "its parameters are not finite constants");

  std::string why;
  auto layer = op.getInput().getDefiningOp<WeightedOpInterface>();
  if (layer && layer.getResultChannelAxis() == 1U &&
      getNumChannels(layer) == affine->scale.size()) {
    why = toString(foldIntoProducer(op.getInputMutable(), *affine));
    if (why.empty())
      return;
  }
  std::string whyNotAfter = toString(foldIntoReader(op, *affine));
  if (whyNotAfter.empty())
    return;
  if (why.empty())
    why = whyNotAfter;
  if (!expand(op, *affine, why))
    editor.ledger.refuse(site, why);
}

/// Arithmetic that does not fold still fuses, so that is worth no entry.
void Folder::foldArithmetic(Operation *op) {
  for (OpOperand &use : op->getOpOperands())
    if (auto layer = use.get().getDefiningOp<WeightedOpInterface>())
      if (std::optional<ChannelAffine> affine = getAffine(op, layer))
        return consumeError(foldIntoProducer(use, *affine));
}

namespace {
struct FoldBatchNorm final
    : EditingPass<qfuse::impl::FoldBatchNormPassBase<FoldBatchNorm>> {
  using Base::Base;

  LogicalResult edit(Editor editor) override {
    Folder(editor).run();
    return success();
  }
};
} // namespace
