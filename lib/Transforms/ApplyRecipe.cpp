// Gives a float model its first quantizers.

#include "Equalize.h"
#include "Placing.h"
#include "TiedTables.h"
#include "WeightGrids.h"
#include "Weights.h"
#include "qfuse/Analysis/Ranges.h"
#include "qfuse/Analysis/RecipeDecisions.h"
#include "qfuse/Analysis/Unmodelled.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Dialect/Names.h"
#include "qfuse/Target/ONNX/OpTable.h"
#include "llvm/ADT/StringExtras.h"

namespace qfuse {
#define GEN_PASS_DEF_APPLYRECIPEPASS
#include "qfuse/Transforms/Passes.h.inc"
} // namespace qfuse

using namespace mlir;
using namespace qfuse;
using numerics::Range;

constexpr StringLiteral layerRule = "quantize-layer",
                        tensorRule = "quantize-tensor";

namespace {
/// What both kinds of recipe do to constants.
class Quantizing {
public:
  Quantizing(Editor editor, const Calibration &calibration,
             const Exclusions &exclusions, bool correctBias)
      : editor(editor), calibration(calibration), exclusions(exclusions),
        finder(editor.block, calibration), correctBias(correctBias) {}

protected:
  /// Nothing, after a refusal at `site`, if the constant cannot be rounded.
  std::optional<Rounding> prepare(OpOperand &use,
                                  RecipeDecisions::Constant decision,
                                  Grid input, const Site &site);
  /// What bias correction needs to know of the input of `op`.
  std::vector<numerics::Channel> getInputChannels(Operation *op) const;
  /// Whether `op` is excluded, or quantized in another format.
  bool isOffLimits(Operation *op) const {
    auto layer = dyn_cast<WeightedOpInterface>(op);
    return exclusions.contains(op) || (layer && readsOtherFormat(layer));
  }
  bool refuseIfOffLimits(Operation *op, const Site &site);

  Editor editor;
  const Calibration &calibration;
  const Exclusions &exclusions;
  GridFinder finder;
  bool correctBias;
};
} // namespace

std::optional<Rounding> Quantizing::prepare(OpOperand &use,
                                            RecipeDecisions::Constant decision,
                                            Grid input, const Site &site) {
  bool mustBeSymmetric = editor.target.symmetricWeights &&
                         isa<WeightedOpInterface>(use.getOwner());
  if (mustBeSymmetric && !decision.isSymmetric)
    editor.ledger.refuse(site, "the config asks for asymmetric weights, but "
                               "the target takes only symmetric ones");
  StringAttr id = getId(use.get());
  const Encoding *given = id ? calibration.findEncoding(id) : nullptr;
  if (given && given->channels.empty()) {
    editor.ledger.refuse(site, "it stays float: its encoding says so");
    return std::nullopt;
  }
  std::optional<Rounding> rounding =
      Rounding::choose(use, decision.isSymmetric || mustBeSymmetric,
                       decision.isPerChannel, input);
  if (!rounding)
    editor.ledger.refuse(site, "it stays float: its constants are not all "
                               "finite floats of at most 32 bits");
  else if (given &&
           ((mustBeSymmetric &&
             !llvm::all_of(given->channels,
                           std::mem_fn(&numerics::Quantizer::isSymmetric))) ||
            !rounding->adopt(*given)))
    editor.ledger.refuse(site, "the encoding of '" + id.getValue() +
                                   "' does not suit its values or the target, "
                                   "so it gets a grid of its own");
  else if (!given)
    rounding->fitTarget(editor.target);
  return rounding;
}

std::vector<numerics::Channel>
Quantizing::getInputChannels(Operation *op) const {
  auto layer = dyn_cast<WeightedOpInterface>(op);
  std::optional<InputChannels> inputs =
      layer && correctBias ? layer.getInputChannels() : std::nullopt;
  if (!inputs)
    return {};
  return finder.getChannels(layer.getInputMutable().get(), inputs->inputAxis);
}

bool Quantizing::refuseIfOffLimits(Operation *op, const Site &site) {
  if (exclusions.contains(op))
    editor.ledger.refuse(site, "it stays float: the node is excluded");
  else if (isOffLimits(op))
    editor.ledger.refuse(site, "it is quantized already, in another format");
  return isOffLimits(op);
}

static std::string describe(Grid grid) {
  unsigned bits = grid.getStorage().bits;
  bool isSigned = grid.getStorage().isSigned;
  return (isSigned ? "int" : "uint") + std::to_string(bits) +
         (grid.isPerTensor() ? " with one scale" : " with a scale per channel");
}

//===----------------------------------------------------------------------===//
// The default recipe
//===----------------------------------------------------------------------===//

namespace {
class DefaultRecipe : Quantizing {
public:
  using Quantizing::Quantizing;

  void run(bool equalizes) {
    SmallVector<TiedTable, 1> ties = findTiedTables(editor.block);
    if (equalizes)
      equalize(editor, finder, gridKind, [&](WeightedOpInterface layer) {
        return isOffLimits(layer) ? Granularity::Float
                                  : Granularity::PerChannel;
      });
    Ranges ranges(Plan(editor.block, editor.target));
    for (auto layer : editor.block.getOps<WeightedOpInterface>())
      quantizeLayer(layer, ranges);
    for (TiedTable tie : ties)
      if (!exclusions.contains(tie.lookup))
        shareCodes(editor, tie);
  }

private:
  void quantizeLayer(WeightedOpInterface layer, const Ranges &ranges);

  GridKind gridKind = GridKind::of(editor.target);
};
} // namespace

/// Such a product sums nothing. It spreads positions or the like, which must
/// not be rounded.
static bool isOuterProduct(Operation *op) {
  auto matmul = dyn_cast<MatMulOp>(op);
  TensorType type = matmul ? matmul.getInput().getType() : TensorType();
  return type && !matmul.getTransposeInput() && type.hasRank() &&
         type.getShape().back() == 1;
}

/// Quantizes both operands or neither, since one alone gains no speed.
void DefaultRecipe::quantizeLayer(WeightedOpInterface layer,
                                  const Ranges &ranges) {
  OpOperand &input = layer.getInputMutable(),
            &weight = layer.getWeightMutable();
  Site site{layerRule, layer->getResult(0), {layer}};
  if (ranges.getGrid(input.get()) && ranges.getGrid(weight.get()))
    return;
  if (refuseIfOffLimits(layer, site))
    return;
  if (isOuterProduct(layer))
    return editor.ledger.refuse(site, "it stays float: it is an outer product");

  SmallVector<std::pair<OpOperand *, Grid>> activations;
  SmallVector<Rounding, 1> constants;
  SmallVector<std::string> reasons;
  Grid inputGrid = ranges.getGrid(input.get());
  for (OpOperand *use : {&input, &weight}) {
    Value value = use->get();
    StringRef role = use == &input ? "input" : "weight";
    if (ranges.getGrid(value))
      continue;
    if (isConstant(value)) {
      std::optional rounding = prepare(*use, {true, true}, inputGrid, site);
      if (!rounding)
        return;
      reasons.push_back(
          ("its " + role + " is " + describe(rounding->getGrid())).str());
      constants.push_back(std::move(*rounding));
      continue;
    }
    GridFinder::Choice choice{ranges.getTrainedGrid(value), "a trained grid"};
    if (!choice.grid)
      choice = finder.find(value, gridKind);
    if (!choice.grid)
      return editor.ledger.refuse(site, "its " + role +
                                            " stays float: " + choice.reason);
    reasons.push_back(("its " + role + " takes " + choice.reason).str());
    activations.emplace_back(use, choice.grid);
    inputGrid = inputGrid ? inputGrid : choice.grid;
  }

  if (!editor.ledger.propose(EditKind::Requantizing, site,
                             llvm::join(reasons, ", and ")))
    return;
  if (Operation *source = input.get().getDefiningOp();
      isShield(source) && ranges.getGrid(input.get()))
    input.set(source->getOperand(0));
  std::vector<numerics::Channel> channels = getInputChannels(layer);
  for (auto [use, grid] : activations)
    putOnGrid(*use, grid);
  for (Rounding &constant : constants)
    constant.apply(channels);
}

//===----------------------------------------------------------------------===//
// A config
//===----------------------------------------------------------------------===//

namespace {
class ConfiguredRecipe : Quantizing {
public:
  using Quantizing::Quantizing;
  LogicalResult run(const Recipe &recipe, bool equalizes);

private:
  DenseSet<Value> findMixedResults() const;
  void quantizeTensor(Value value, const RecipeDecisions &decisions,
                      const Recipe &recipe);
  void quantizeConstant(OpOperand &use, RecipeDecisions::Constant decision,
                        Grid input, ArrayRef<numerics::Channel> channels);
};
} // namespace

/// The tensors after the last layer that join values of very different sizes,
/// as a detector does with its boxes and scores, and all that is made of them.
DenseSet<Value> ConfiguredRecipe::findMixedResults() const {
  DenseSet<Operation *> feedsLayer;
  for (Operation &op : llvm::reverse(editor.block))
    if (isa<WeightedOpInterface>(op) ||
        llvm::any_of(op.getUsers(), [&](Operation *reader) {
          return feedsLayer.contains(reader) && !readsOnlyShape(reader);
        }))
      feedsLayer.insert(&op);

  DenseSet<Value> mixed;
  for (Operation &op : editor.block) {
    float least = INFINITY, most = 0;
    if (isa<ConcatOp>(op) && !feedsLayer.contains(&op))
      for (Value operand : op.getOperands())
        if (Range range = finder.getRange(operand); range.isFinite()) {
          least = std::min(least, range.high - range.low);
          most = std::max(most, range.high - range.low);
        }
    if (most > least * std::exp2(editor.target.maxLostBits) ||
        (!readsOnlyShape(&op) &&
         llvm::any_of(op.getOperands(),
                      [&](Value operand) { return mixed.contains(operand); })))
      mixed.insert_range(op.getResults());
  }
  return mixed;
}

static Site getSite(Value value) {
  Operation *op = value.getDefiningOp();
  return {tensorRule, value, {op ? op : *value.user_begin()}};
}

static bool takesGrid(OpOperand &use) {
  Operation *reader = use.getOwner();
  // An input that is also an output has one name for both.
  if (reader->hasTrait<OpTrait::ReturnLike>())
    return !isa<BlockArgument>(use.get());
  return !isa<QuantizeOp, QuantizeFloat8Op>(reader) &&
         !readsOnlyShape(reader) && !isOpaqueQuantize(reader);
}

void ConfiguredRecipe::quantizeTensor(Value value,
                                      const RecipeDecisions &decisions,
                                      const Recipe &recipe) {
  Site site = getSite(value);
  SmallVector<OpOperand *> uses;
  for (OpOperand &use : value.getUses())
    if (takesGrid(use) && !isOffLimits(use.getOwner()))
      uses.push_back(&use);
  if (uses.empty() ||
      (value.getDefiningOp() && refuseIfOffLimits(value.getDefiningOp(), site)))
    return;

  // What a Relu is about to cut off needs no codes.
  Value judged = value;
  if (auto relu = dyn_cast<ClampOp>(uses.front()->getOwner());
      relu && value.hasOneUse() && decisions.activations.contains(relu))
    judged = relu;
  auto [isSymmetric, constraint] = decisions.activations.lookup(judged);
  bool isUnsigned = isSymmetric && recipe.isUnsignedSymmetric == true &&
                    finder.getRange(judged).low == 0;
  isSymmetric &= !isUnsigned;
  auto [grid, reason] =
      finder.find(judged, {{8, isSymmetric}, isSymmetric}, constraint);
  if (!grid)
    return editor.ledger.refuse(site, "the tensor stays float: " + reason);
  if (!editor.ledger.propose(EditKind::Requantizing, site,
                             "the tensor takes " + reason))
    return;

  Location nowhere = UnknownLoc::get(value.getContext());
  Value codes = quantize(nowhere, value, grid);
  if (isSymmetric && recipe.isStrictSymmetric == true) {
    OpBuilder builder(value.getContext());
    builder.setInsertionPointAfterValue(codes);
    Range strict{.low = -grid.getChannel().getRange().high};
    codes = ClampOp::create(builder, nowhere, codes, strict);
    setIds(codes.getDefiningOp(), deriveId(value, "_strict"));
  }
  Value rounded = dequantize(nowhere, codes, value.getType());
  for (OpOperand *use : uses)
    use->set(rounded);
}

void ConfiguredRecipe::quantizeConstant(OpOperand &use,
                                        RecipeDecisions::Constant decision,
                                        Grid input,
                                        ArrayRef<numerics::Channel> channels) {
  Operation *op = use.getOwner();
  auto layer = dyn_cast<WeightedOpInterface>(op);
  Site site = layer && use == layer.getWeightMutable()
                  ? Site{layerRule, op->getResult(0), {op}}
                  : Site{tensorRule, use.get(), {op}};
  if (refuseIfOffLimits(op, site))
    return;
  std::optional<Rounding> rounding = prepare(use, decision, input, site);
  if (rounding &&
      editor.ledger.propose(EditKind::Requantizing, site,
                            "the constant is " + describe(rounding->getGrid())))
    rounding->apply(channels);
}

LogicalResult ConfiguredRecipe::run(const Recipe &recipe, bool equalizes) {
  FailureOr<RecipeDecisions> decisions =
      findRecipeDecisions(editor.block, recipe);
  if (succeeded(decisions) && equalizes) {
    bool isSymmetric = recipe.defaults.isSymmetric.value_or(false);
    equalize(
        editor, finder, {{8, isSymmetric}, isSymmetric},
        [&](WeightedOpInterface layer) {
          auto *decision = decisions->constants.find(&layer.getWeightMutable());
          return decision == decisions->constants.end() || isOffLimits(layer)
                     ? Granularity::Float
                 : decision->second.isPerChannel ? Granularity::PerChannel
                                                 : Granularity::PerTensor;
        });
    decisions = findRecipeDecisions(editor.block, recipe);
  }
  if (failed(decisions))
    return failure();

  // Correcting a bias may add an operand, which moves the others. So operands
  // are kept by their number, and layers' biases come last.
  struct Constant {
    Operation *op;
    unsigned number;
    RecipeDecisions::Constant decision;
    std::vector<numerics::Channel> channels;
  };
  SmallVector<Constant, 0> constants;
  SmallVector<WeightedOpInterface> biased;
  for (auto [use, decision] : decisions->constants) {
    Operation *op = use->getOwner();
    auto layer = dyn_cast<WeightedOpInterface>(op);
    if (layer && *use != layer.getInputMutable() &&
        *use != layer.getWeightMutable())
      biased.push_back(layer);
    else
      constants.push_back(
          {op, use->getOperandNumber(), decision, getInputChannels(op)});
  }

  DenseSet<Value> mixed = findMixedResults();
  Ranges given(Plan(editor.block, editor.target));
  for (Value value : decisions->activations.keys()) {
    if (given.getGrid(value) || value.use_empty())
      continue;
    if (mixed.contains(value))
      editor.ledger.refuse(getSite(value),
                           "the tensor stays float: it joins values of sizes "
                           "that no one scale holds, such as boxes and scores");
    else
      quantizeTensor(value, *decisions, recipe);
  }

  Ranges ranges(Plan(editor.block, editor.target));
  for (const auto &[op, number, decision, channels] : constants)
    quantizeConstant(op->getOpOperand(number), decision,
                     ranges.getGrid(op->getOperand(0)), channels);
  for (WeightedOpInterface layer : biased)
    if (quantizeBias(layer, ranges.getGrid(layer.getInputMutable().get())))
      editor.ledger.record(EditKind::Rounding,
                           {"quantize-bias", layer->getResult(0), {layer}},
                           "the bias is int32, at the scale of the sum");
  return success();
}

namespace {
struct ApplyRecipe final
    : PlacingPass<qfuse::impl::ApplyRecipePassBase<ApplyRecipe>> {
  using Base::Base;

  LogicalResult place(Editor editor, const Calibration &known) override {
    FailureOr<Exclusions> exclusions =
        Exclusions::find(getOperation(), exclude, /*mustMatch=*/true);
    if (failed(exclusions))
      return failure();
    for (auto op : editor.block.getOps<OpaqueOp>())
      if (HiddenLayers::of(op).floats > 0 && op.getNumResults() > 0)
        editor.ledger.refuse({layerRule, op.getResult(0), {op}},
                             "it stays float: qfuse does not quantize this " +
                                 op.getOpType() + ", or layers inside it");
    // An encoding is for the tensor as it is.
    bool equalizes = equalize && known.encodings.empty();
    if (config.empty()) {
      DefaultRecipe(editor, known, *exclusions, correctBias).run(equalizes);
      return success();
    }
    llvm::Expected<Recipe> recipe = Recipe::load(config);
    if (!recipe)
      return emitError(getOperation()->getLoc(), toString(recipe.takeError()));
    return ConfiguredRecipe(editor, known, *exclusions, correctBias)
        .run(*recipe, equalizes);
  }
};
} // namespace
