// Sweeps over the model as it came.

#include "Checkpoints.h"

#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "qfuse/Analysis/ConcatBoundaries.h"
#include "qfuse/Analysis/Plan.h"
#include "qfuse/Dialect/Names.h"
#include "qfuse/Target/ONNX/OpTable.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace qfuse;

static bool holdsFloats(Value value) {
  return isa<FloatType>(getElementTypeOrSelf(value));
}

/// The passes move quantizers across other ops, which renames their results.
/// The result of an op that computes keeps its id.
static Value findStableSource(Value value) {
  while (Operation *op = value.getDefiningOp()) {
    auto commuting = dyn_cast<CommutingOpInterface>(op);
    if (isa<QuantizeOp, DequantizeOp>(op))
      value = op->getOperand(0);
    else if (commuting && commuting.getDataOperands().size() == 1 &&
             !isa<ClampOp>(op))
      value = commuting.getDataOperands().front()->get();
    else
      break;
  }
  return value;
}

std::vector<Checkpoint> qfuse::findCheckpoints(Block &body) {
  // What an edit can change, and what cannot be compared because of which op.
  DenseSet<Value> noisy;
  DenseMap<Value, StringRef> erratic;
  llvm::MapVector<Value, StringRef> standIns;
  for (Operation &op : body.without_terminator()) {
    bool readsNoise = !readsOnlyShape(&op) &&
                      llvm::any_of(op.getOperands(),
                                   [&](Value x) { return noisy.contains(x); });
    StringRef cause = getOnnxOpType(&op);
    if (!isRandom(&op) && !(readsNoise && isDiscontinuous(&op)))
      cause = "";
    for (Value operand : op.getOperands())
      cause = erratic.lookup_or(operand, cause);
    if (cause.empty()) {
      if (readsNoise || isa<WeightedOpInterface, QuantizeOp, BatchNormOp>(op))
        noisy.insert_range(op.getResults());
      continue;
    }
    for (Value result : op.getResults())
      erratic[result] = cause;
    for (Value operand : op.getOperands())
      if (noisy.contains(operand))
        standIns.try_emplace(findStableSource(operand), cause);
  }

  std::vector<Checkpoint> checkpoints;
  DenseMap<Value, ConcatBoundaries> boundaries = findConcatBoundaries(body);
  auto add = [&](Value value, Checkpoint checkpoint) {
    checkpoints.push_back(checkpoint);
    for (const auto &[axis, edges] : boundaries.lookup(value))
      for (auto [begin, end] : llvm::zip(edges, llvm::drop_begin(edges))) {
        checkpoint.label.slice = {axis, begin, end};
        checkpoints.push_back(checkpoint);
      }
  };
  auto function = cast<FunctionOpInterface>(body.getParentOp());
  for (auto [index, value] :
       llvm::enumerate(body.getTerminator()->getOperands())) {
    Grid grid = Grid::of(value);
    if (!erratic.contains(value) && (grid || holdsFloats(value)))
      add(value, {{function
                       .getResultAttrOfType<StringAttr>(
                           index, QFuseDialect::idAttrName)
                       .str()},
                  index,
                  grid ? grid.getChannel().zeroPoint : 0.0});
  }
  for (auto [value, cause] : standIns)
    if (StringAttr id = getId(value);
        id && holdsFloats(value) && noisy.contains(value))
      add(value, {{.name = id.str(), .before = cause.str()}});
  return checkpoints;
}

/// The range that a reader of `value` expects, looking past ops that only move
/// or cast it.
static std::optional<std::pair<double, double>> findRange(Value value,
                                                          unsigned depth = 0) {
  constexpr unsigned maxDepth = 8;
  for (OpOperand &use : value.getUses()) {
    Operation *reader = use.getOwner();
    if (isa<QuantizeOp>(reader)) {
      numerics::Range range =
          Grid::of(reader->getResult(0)).getChannel().getRange();
      // A symmetric grid up to 1 or 255 is most likely for pixels.
      for (double white : {1, UINT8_MAX})
        if (std::abs(range.high / white - 1) < 0.02)
          return std::pair(0, range.high);
      return std::pair(range.low, range.high);
    }
    if (isa<DequantizeOp>(reader)) {
      numerics::Storage storage = Grid::of(value).getStorage();
      return std::pair(storage.getMin(), storage.getMax());
    }
    if (isLookup(reader) && use.getOperandNumber() == 1) {
      auto table = dyn_cast<RankedTensorType>(reader->getOperand(0).getType());
      if (table && table.getRank() == 2 && table.hasStaticShape())
        return std::pair(0, table.getDimSize(0) - 1);
    }
    bool passesOn = isa<CommutingOpInterface, ReinterpretOp>(reader) ||
                    keepsElements(reader);
    if (passesOn && use.getOperandNumber() == 0 && depth < maxDepth)
      if (auto range = findRange(reader->getResult(0), depth + 1))
        return range;
  }
  return std::nullopt;
}

std::vector<Host::InputRange> qfuse::findInputRanges(Block &body) {
  std::vector<Host::InputRange> ranges;
  for (Value input : body.getArguments()) {
    // Other floats are taken to be normalized, bytes to be pixels, and other
    // integers to be masks or counts.
    std::pair<double, double> usual(1, 1);
    if (holdsFloats(input))
      usual = {-3, 3};
    else if (getElementTypeOrSelf(input).isUnsignedInteger(8))
      usual = {0, UINT8_MAX};
    auto [low, high] = findRange(input).value_or(usual);
    ranges.push_back({getId(input).str(), low, high});
  }
  return ranges;
}
