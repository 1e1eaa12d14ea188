// Finds scale classes with a union-find over values, in two steps. Commuting
// ops first join floats into regions, and codes into sets that already share a
// grid. Each region then ties together those of the codes at its edge that
// would be cheaper on one grid.

#include "qfuse/Analysis/ScaleClasses.h"

#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Upstream/StorageOpInterface.h"
#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace qfuse;
using numerics::Quantizer;
using numerics::Range;

namespace {
/// Floats that only commuting ops separate.
struct FloatRegion {
  /// The codes that are dequantized into the region and quantized out of it.
  SmallVector<Value, 2> sources, sinks;
  SmallVector<Operation *, 1> joins;
  /// Whether some of its floats come from arithmetic.
  bool isComputed = false;
  /// Whether an op that wants codes reads it.
  bool feedsIntegerOp = false;
};

class ClassFinder {
public:
  explicit ClassFinder(const Plan &plan) : plan(plan) {}
  SmallVector<ScaleClass> find();

private:
  void joinThroughCommutingOps();
  void addToRegion(Value floats);
  void tie(const FloatRegion &region);
  Value getLeader(Value value) { return sets.getOrInsertLeaderValue(value); }

  const Plan &plan;
  llvm::EquivalenceClasses<Value> sets;
  llvm::MapVector<Value, FloatRegion> regions;
  /// Joins that run on codes already, and all the codes that lead to one.
  SmallVector<Operation *> codeJoins;
  DenseSet<Value> joinedCodes;
};
} // namespace

static bool isActivationCodes(Value value) {
  Grid grid = Grid::of(value);
  return grid && grid.isPerTensor() && !isConstant(value);
}

static bool haveOneGrid(const auto &codes) {
  return llvm::all_equal(
      llvm::map_range(codes, [](Value each) { return Grid::of(each); }));
}

/// Whether something sees `codes` as plain integers, so that their grid is part
/// of the model's meaning.
static bool isSeenAsIntegers(Value codes) {
  auto follows = [&](OpOperand &use) {
    auto op = dyn_cast<CommutingOpInterface>(use.getOwner());
    return isa<DequantizeOp>(use.getOwner()) ||
           readsOnlyShape(use.getOwner()) ||
           (op && op->getBlock() == codes.getParentBlock() &&
            Grid::of(op->getResult(0)) == Grid::of(codes));
  };
  // A class ends with its block, so what crosses that edge keeps its grid.
  if (auto op = codes.getDefiningOp<CommutingOpInterface>();
      op && llvm::any_of(op.getDataOperands(), [&](OpOperand *operand) {
        return operand->get().getParentBlock() != op->getBlock();
      }))
    return true;
  return !llvm::all_of(codes.getUses(), follows) ||
         !isa_and_present<QuantizeOp, CommutingOpInterface>(
             codes.getDefiningOp());
}

static SmallVector<OpOperand *> getConstantSources(Value codes) {
  auto op = codes.getDefiningOp<CommutingOpInterface>();
  return llvm::filter_to_vector<6>(
      op ? op.getDataOperands() : SmallVector<OpOperand *>(),
      [](OpOperand *operand) { return isConstant(operand->get()); });
}

static bool isPinned(Value codes) {
  return isSeenAsIntegers(codes) || !getConstantSources(codes).empty();
}

/// Sets the grid of `scaleClass`, or its refusal.
static void chooseGrid(ScaleClass &scaleClass, const Target &target) {
  double maxLostBits = target.maxLostBits;
  Range range = {0, 0};
  Quantizer widest = Grid::of(scaleClass.codes.front()).getChannel();
  float finest = widest.scale;
  Type floatType = Float32Type::get(scaleClass.codes.front().getContext());
  for (Value codes : scaleClass.codes) {
    Quantizer member = Grid::of(codes).getChannel();
    if (member.storage.bits != widest.storage.bits) {
      scaleClass.refusal = "its tensors have integer types of different widths";
      return;
    }
    range = range.join(member.getRange());
    finest = std::min(finest, member.scale);
    if (member.scale > widest.scale)
      widest = member;
    if (auto quantize = codes.getDefiningOp<QuantizeOp>())
      floatType = getElementTypeOrSelf(quantize.getInput());
  }

  // A trained grid is better than a new one, where one covers all.
  Quantizer chosen = widest;
  if (!widest.covers(range)) {
    chosen = Quantizer::asymmetric(widest.storage, range);
    chosen.scale = roundTo(floatType, chosen.scale);
  }
  scaleClass.lostBits = std::log2(static_cast<double>(chosen.scale) / finest);
  if (!(scaleClass.lostBits <= maxLostBits)) {
    scaleClass.refusal = llvm::formatv(
        "one scale would cost its finest tensor {0:f1} bits, and the limit is "
        "{1:f1}",
        scaleClass.lostBits, maxLostBits);
    return;
  }

  Grid grid = Grid::perTensor(floatType.getContext(), chosen);
  // The others would be converted to the target's kind of grid again.
  bool isUnfit = target.activationType && chosen.storage.bits == 8 &&
                 (chosen.storage.isSigned != target.activationType->isSigned ||
                  (target.symmetricActivations && !chosen.isSymmetric()));
  if (llvm::any_of(scaleClass.codes, [&](Value codes) {
        return (isUnfit || Grid::of(codes) != grid) && isPinned(codes);
      }))
    scaleClass.refusal = "one of its tensors is read or written as plain "
                         "integers, which fixes its scale";
  else
    scaleClass.grid = grid;
}

void ClassFinder::joinThroughCommutingOps() {
  for (auto op : plan.getBlock().getOps<CommutingOpInterface>()) {
    Value first = op->getResult(0);
    if (!plan.getMovable(op) && !isActivationCodes(first))
      continue;
    for (OpOperand *operand : op.getDataOperands())
      if (!isConstant(operand->get()))
        sets.unionSets(first, operand->get());
    for (Value result : op->getResults())
      sets.unionSets(first, result);
    if (Grid::of(first) && op.getDataOperands().size() > 1)
      codeJoins.push_back(op);
  }
  for (auto op : plan.getBlock().getOps<StorageOpInterface>())
    for (Value data : op.getData())
      if (isa<FloatType>(getElementTypeOrSelf(data)) && !isConstant(data))
        sets.unionSets(op->getResult(0), data);
  for (Operation *join : codeJoins)
    if (!joinedCodes.contains(join->getResult(0)))
      joinedCodes.insert_range(sets.members(join->getResult(0)));
}

void ClassFinder::addToRegion(Value floats) {
  if (!isa<TensorType>(floats.getType()) ||
      !isa<FloatType>(getElementTypeOrSelf(floats)) || isConstant(floats))
    return;
  FloatRegion &region = regions[getLeader(floats)];
  if (auto dequantize = floats.getDefiningOp<DequantizeOp>()) {
    if (isActivationCodes(dequantize.getInput()))
      region.sources.push_back(dequantize.getInput());
  } else if (CommutingOpInterface op =
                 plan.getMovable(floats.getDefiningOp())) {
    if (op.getDataOperands().size() > 1)
      region.joins.push_back(op);
  } else if (auto foreign = floats.getDefiningOp<StorageOpInterface>()) {
    if (foreign.getData().size() > 1)
      region.joins.push_back(foreign);
  } else {
    region.isComputed = true;
  }

  for (Operation *reader : floats.getUsers()) {
    region.feedsIntegerOp |= plan.getTarget().wantsQuantizedInputs(reader);
    if (isa<QuantizeOp>(reader) && isActivationCodes(reader->getResult(0)))
      region.sinks.push_back(reader->getResult(0));
  }
}

void ClassFinder::tie(const FloatRegion &region) {
  auto tieAll = [&](auto values) {
    for (Value value : values)
      sets.unionSets(*values.begin(), value);
  };
  if (!region.joins.empty() &&
      (!region.sinks.empty() || (region.feedsIntegerOp && !region.isComputed)))
    return tieAll(llvm::concat<const Value>(region.sources, region.sinks));
  if (region.isComputed)
    return tieAll(ArrayRef(region.sinks));
  // Codes that are only moved and quantized again are a requantization that the
  // model asked for, unless it serves a join. One that changes nothing must go
  // on changing nothing.
  for (Value source : region.sources)
    for (Value sink : region.sinks)
      if (Grid::of(source) == Grid::of(sink) || joinedCodes.contains(sink))
        sets.unionSets(source, sink);
}

SmallVector<ScaleClass> ClassFinder::find() {
  SmallVector<Value> values(plan.getBlock().getArguments());
  for (Operation &op : plan.getBlock())
    llvm::append_range(values, op.getResults());

  joinThroughCommutingOps();
  for (Value value : values)
    addToRegion(value);
  // A join between codes of one grid is as good as one on codes, and may come
  // back from a file as one.
  for (const FloatRegion &region : llvm::make_second_range(regions))
    if (!region.joins.empty() && !region.sinks.empty() && !region.isComputed &&
        haveOneGrid(llvm::concat<const Value>(region.sources, region.sinks)))
      for (Value codes :
           llvm::concat<const Value>(region.sources, region.sinks))
        if (!joinedCodes.contains(codes))
          joinedCodes.insert_range(sets.members(getLeader(codes)));
  for (const FloatRegion &region : llvm::make_second_range(regions))
    tie(region);

  llvm::MapVector<Value, ScaleClass> classes;
  for (Value value : values)
    if (isActivationCodes(value))
      classes[getLeader(value)].codes.push_back(value);
  for (const FloatRegion &region : llvm::make_second_range(regions))
    if (!region.sinks.empty() || !region.sources.empty())
      classes[getLeader(region.sinks.empty() ? region.sources.front()
                                             : region.sinks.front())]
          .joins.append(region.joins);

  for (Operation *join : codeJoins)
    classes[getLeader(join->getResult(0))].joins.push_back(join);

  SmallVector<ScaleClass> all;
  for (ScaleClass &scaleClass : classes.values())
    all.push_back(std::move(scaleClass));
  return all;
}

static bool hasOneGrid(const ScaleClass &scaleClass) {
  return haveOneGrid(scaleClass.codes);
}

SmallVector<ScaleClass> qfuse::findScaleClasses(const Plan &plan) {
  SmallVector<ScaleClass> classes = ClassFinder(plan).find();
  llvm::erase_if(classes, hasOneGrid);
  for (ScaleClass &scaleClass : classes)
    chooseGrid(scaleClass, plan.getTarget());
  return classes;
}

static void add(CodeClass &codeClass, Value codes) {
  codeClass.codes.push_back(codes);
  codeClass.isPinned |= isPinned(codes);
  codeClass.isSeenAsIntegers |= isSeenAsIntegers(codes);
  if (auto result = dyn_cast<OpResult>(codes);
      result && result.getResultNumber() == 0)
    codeClass.constants.append(getConstantSources(codes));
  if (auto quantize = codes.getDefiningOp<QuantizeOp>())
    codeClass.quantizers.push_back(quantize);
}

SmallVector<CodeClass> qfuse::findUnifiedClasses(const Plan &plan) {
  SmallVector<CodeClass> classes;
  for (const ScaleClass &scaleClass : ClassFinder(plan).find()) {
    if (scaleClass.codes.empty() || !hasOneGrid(scaleClass))
      continue;
    CodeClass &codeClass = classes.emplace_back();
    for (Value codes : scaleClass.codes)
      add(codeClass, codes);
  }
  return classes;
}

SmallVector<CodeClass> qfuse::findCodeClasses(Block &block) {
  llvm::EquivalenceClasses<Value> sets;
  SmallVector<Value> values(block.getArguments());
  for (Operation &op : block) {
    llvm::append_range(values, op.getResults());
    auto commuting = dyn_cast<CommutingOpInterface>(op);
    if (!commuting || !Grid::of(op.getResult(0)))
      continue;
    for (OpOperand *operand : commuting.getDataOperands())
      for (Value result : op.getResults())
        sets.unionSets(result, operand->get());
  }

  llvm::MapVector<Value, CodeClass> classes;
  for (Value codes : values)
    if (Grid::of(codes) && !isConstant(codes))
      add(classes[sets.getOrInsertLeaderValue(codes)], codes);
  return llvm::to_vector(classes.values());
}
