// Gives each integer kernel quantized inputs.

#include "Placing.h"
#include "Shields.h"
#include "StoreWeights.h"
#include "qfuse/Analysis/GridFinder.h"
#include "qfuse/Analysis/Ranges.h"
#include "qfuse/Analysis/Unmodelled.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Dialect/Names.h"

namespace qfuse {
#define GEN_PASS_DEF_PLACEQDQPASS
#include "qfuse/Transforms/Passes.h.inc"
} // namespace qfuse

using namespace mlir;
using namespace qfuse;

/// Wider bounds are a guard against overflow rather than an activation, and say
/// nothing of where the values lie.
constexpr float maxUsefulBound = 16;

static void mergeQuantizers(Editor editor) {
  DenseMap<std::pair<Value, Type>, Operation *> firsts;
  DenseSet<Value> merged;
  for (Operation &op : llvm::make_early_inc_range(editor.block)) {
    if (!isa<QuantizeOp, DequantizeOp>(op))
      continue;
    Value input = op.getOperand(0), result = op.getResult(0);
    Operation *first =
        firsts.try_emplace({input, result.getType()}, &op).first->second;
    // Dequantize ops merge only as the second halves of pairs that did.
    if (first == &op ||
        !(isa<DequantizeOp>(op)
              ? merged.contains(input)
              : editor.ledger.propose(
                    EditKind::Exact, {"merge-quantizers", result, {&op, first}},
                    "another quantizer already computes these codes")))
      continue;
    merged.insert(first->getResult(0));
    editor.rewriter.replaceOp(&op, first);
  }
}

namespace {
class Placer {
public:
  Placer(Editor editor, const Calibration &calibration,
         const Exclusions &exclusions)
      : editor(editor), plan(editor.block, editor.target), ranges(plan),
        finder(editor.block, calibration), exclusions(exclusions),
        hasData(!calibration.empty()) {}

  void run();

private:
  std::optional<GridKind> findGridKind() const;
  void findWanted();
  bool isMeantForIntegers(const Plan::Group &group) const;
  SmallVector<OpOperand *> getFloatInputs(const Plan::Group &group) const;
  Grid getGridFromBounds(Value value) const;
  Grid getGridFromSum(OpOperand &addend) const;
  Grid narrowToReader(Grid grid, Operation *reader) const;
  void place(OpOperand &operand, const Plan::Group &group);

  Editor editor;
  Plan plan;
  Ranges ranges;
  GridFinder finder;
  const Exclusions &exclusions;
  bool hasData;
  GridKind gridKind;
  /// Floats that will be quantized, as they are or after being moved.
  DenseSet<Value> wanted;
};
} // namespace

/// New quantizers take after the model's own.
std::optional<GridKind> Placer::findGridKind() const {
  std::optional<GridKind> found;
  for (auto op : editor.block.getOps<DequantizeOp>())
    if (Grid grid = Grid::of(op.getInput());
        grid.isPerTensor() && grid.getStorage().bits <= 16 && !isConstant(op)) {
      found = found.value_or(GridKind{grid.getStorage(), true});
      found->isSymmetric &= grid.getChannel().isSymmetric();
    }
  return found;
}

/// A layer is meant for integers if its weight is quantized, and a group
/// without one if its result is.
bool Placer::isMeantForIntegers(const Plan::Group &group) const {
  if (auto layer = dyn_cast<WeightedOpInterface>(group.front()))
    return ranges.getGrid(layer.getWeightMutable().get()) &&
           !readsOtherFormat(layer);
  // Such a kernel takes codes alone, and a constant is not ours to round.
  if (editor.target.needsQuantizedOutput(group.front()) &&
      llvm::any_of(group.front()->getOperands(), [&](Value operand) {
        return isConstant(operand) && !ranges.getGrid(operand);
      }))
    return false;
  Value result = group.back()->getResult(0);
  return ranges.getTrainedGrid(result) || (hasData && wanted.contains(result));
}

/// Whether `op` adds an int32 bias to a layer's sums, which no 8-bit kernel
/// does.
static bool addsWideBias(Operation *op) {
  return isa<PointwiseOpInterface>(op) &&
         llvm::any_of(op->getOperands(), [](Value operand) {
           Grid grid = getSourceGrid(operand);
           return grid && grid.getStorage().bits > 16;
         });
}

/// What the group reads in float although the target wants codes.
SmallVector<OpOperand *>
Placer::getFloatInputs(const Plan::Group &group) const {
  SmallVector<OpOperand *> inputs;
  for (auto [index, op] : llvm::enumerate(group)) {
    if (!editor.target.wantsQuantizedInputs(op) || exclusions.contains(op) ||
        addsWideBias(op))
      continue;
    auto layer = dyn_cast<WeightedOpInterface>(op);
    for (OpOperand &operand : op->getOpOperands()) {
      Value value = operand.get();
      if ((index == 0 || value.getDefiningOp() != group[index - 1]) &&
          !isConstant(value) && !ranges.getGrid(value) &&
          (!layer || operand == layer.getInputMutable()))
        inputs.push_back(&operand);
    }
  }
  return inputs;
}

void Placer::findWanted() {
  DenseMap<Operation *, const Plan::Group *> groupsByEnd;
  for (const Plan::Group &group : plan.getGroups())
    groupsByEnd[group.back()] = &group;
  auto isWanted = [&](Value value) { return wanted.contains(value); };
  for (Operation &op : llvm::reverse(editor.block)) {
    if (isa<QuantizeOp>(op))
      wanted.insert(op.getOperand(0));
    bool makesCodes = llvm::any_of(op.getResults(), isWanted);
    if (CommutingOpInterface movable = plan.getMovable(&op);
        movable && makesCodes)
      for (OpOperand *operand : movable.getDataOperands())
        wanted.insert(operand->get());
    if (const Plan::Group *group = groupsByEnd.lookup(&op);
        group && isMeantForIntegers(*group))
      for (OpOperand *operand : getFloatInputs(*group))
        if (makesCodes || isa<WeightedOpInterface>(operand->getOwner()))
          wanted.insert(operand->get());
  }
}

Grid Placer::getGridFromBounds(Value value) const {
  numerics::Range bounds = ranges.getBounds(value);
  return std::max(-bounds.low, bounds.high) <= maxUsefulBound
             ? gridKind.cover(bounds, value.getType())
             : Grid();
}

/// What lies further out than the sum less the other addend would saturate the
/// sum. Another reader might need it, and would take this grid for a trained
/// one.
Grid Placer::getGridFromSum(OpOperand &addend) const {
  auto add = dyn_cast<AddOp>(addend.getOwner());
  if (!add || !addend.get().hasOneUse())
    return {};
  Value other = add->getOperand(1 - addend.getOperandNumber());
  Grid sum = ranges.getTrainedGrid(add), known = ranges.getGrid(other);
  if (!sum || !known || !known.isPerTensor() || known.getStorage().bits > 8 ||
      known.getChannel().scale > 2 * sum.getChannel().scale)
    return {};
  numerics::Range all = sum.getChannel().getRange(),
                  part = known.getChannel().getRange();
  return gridKind.cover({all.low - part.high, all.high - part.low},
                        addend.get().getType());
}

/// A LeakyRelu's input needs no codes for what the quantizer after it cuts off.
/// If the rest fits that quantizer's scale, positive values are rounded only
/// once.
Grid Placer::narrowToReader(Grid grid, Operation *reader) const {
  auto leaky = dyn_cast<LeakyReluOp>(reader);
  float slope = leaky ? leaky.getAlpha().convertToFloat() : 0;
  Grid next = slope > 0 && leaky.getInput().hasOneUse()
                  ? ranges.getTrainedGrid(leaky)
                  : Grid();
  if (!next)
    return grid;
  numerics::Range own = grid.getChannel().getRange(),
                  kept = next.getChannel().getRange();
  own = {std::max(own.low, kept.low / slope), std::min(own.high, kept.high)};
  if (own.low == own.high)
    return grid;
  numerics::Quantizer narrow = gridKind.fit(own);
  if (!gridKind.isSymmetric && narrow.scale <= next.getChannel().scale) {
    narrow.scale = next.getChannel().scale;
    narrow.zeroPoint = std::max<int64_t>(
        narrow.storage.getMax() - std::llround(kept.high / narrow.scale),
        narrow.storage.getMin() - std::llround(own.low / narrow.scale));
    return Grid::perTensor(reader->getContext(), narrow);
  }
  return gridKind.cover(own, leaky.getType());
}

/// Whether `op` is a matrix product that is not on rows of samples.
static bool isOnTokens(Operation *op) {
  auto layer = dyn_cast<WeightedOpInterface>(op);
  return layer && layer.getResultChannelAxis() != 1U;
}

void Placer::place(OpOperand &operand, const Plan::Group &group) {
  Operation *reader = operand.getOwner();
  Value value = operand.get();
  bool isSkip = isa<PointwiseOpInterface>(reader);
  // A sum that stays float loses nothing by reading floats. In a transformer
  // these are the residual stream, whose outliers no 8-bit grid holds.
  bool staysFloat = isSkip && !wanted.contains(group.back()->getResult(0));
  if (staysFloat && isOnTokens(group.front()))
    return;

  GridFinder::Choice choice{ranges.getTrainedGrid(value),
                            "the grid trained on the same values"};
  if (!choice.grid && staysFloat && hasData)
    return;
  if (!choice.grid) {
    choice = finder.find(value, gridKind);
    if (Grid narrow =
            choice.grid ? narrowToReader(choice.grid, reader) : Grid();
        narrow && narrow != choice.grid)
      choice = {narrow,
                choice.reason + ", less what the next quantizer cuts off"};
  }
  if (Grid bounded = choice.grid ? Grid() : getGridFromBounds(value))
    choice = {bounded, "a grid from its activation's bounds"};
  if (Grid derived = choice.grid ? Grid() : getGridFromSum(operand))
    choice = {derived, "a grid from those of its sum and the other addend"};

  Site site{isSkip && reader->getNumOperands() == 2 ? "quantize-skip"
                                                    : "quantize-input",
            value,
            {reader}};
  if (!choice.grid)
    editor.ledger.refuse(site, "the tensor stays float: " + choice.reason);
  else if (editor.ledger.propose(EditKind::Requantizing, site,
                                 "a float input now takes " + choice.reason))
    putOnGrid(operand, choice.grid);
}

void Placer::run() {
  // A model that quantizes no activation is not a QAT model.
  std::optional<GridKind> found = findGridKind();
  if (!found)
    return;
  gridKind =
      editor.target.activationType ? GridKind::of(editor.target) : *found;
  findWanted();
  for (const Plan::Group &group : plan.getGroups()) {
    Operation *head = group.front();
    if (isMeantForIntegers(group))
      for (OpOperand *operand : getFloatInputs(group))
        place(*operand, group);
    else if (auto layer = dyn_cast<WeightedOpInterface>(head);
             layer && !exclusions.contains(head) && !readsOtherFormat(layer))
      editor.ledger.refuse(
          {"quantize-input", head->getResult(0), {head}},
          "the layer stays float: its weight has no quantizer");
  }
}

namespace {
struct PlaceQDQ final : PlacingPass<qfuse::impl::PlaceQDQPassBase<PlaceQDQ>> {
  using Base::Base;

  LogicalResult place(Editor editor, const Calibration &known) override {
    mergeQuantizers(editor);
    storeWeights(editor);
    if (!editor.target.allows("shield"))
      removeShields(editor);
    if (config.empty() || !editor.target.obeysRecipe)
      Placer(editor, known,
             *Exclusions::find(getOperation(), exclude, /*mustMatch=*/false))
          .run();
    return success();
  }
};
} // namespace
