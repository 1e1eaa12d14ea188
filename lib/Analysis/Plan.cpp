// Grouping ops by the target's patterns.

#include "qfuse/Analysis/Plan.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace qfuse;

static bool makesFloats(Operation *op) {
  return op->getNumResults() > 0 &&
         isa<TensorType>(op->getResult(0).getType()) &&
         isa<FloatType>(getElementTypeOrSelf(op->getResult(0)));
}

Plan::Plan(Block &block, const Target &target) : block(block), target(target) {
  // Layers choose first, and the last one first of all: of two that meet at a
  // sum, only the later finds the other's result ready.
  DenseMap<Operation *, Group> layered;
  for (Operation &op : llvm::reverse(block))
    if (isa<WeightedOpInterface>(op))
      layered[&op] = grow(&op);
  // Where two other chains meet, the first operand's goes on. That does not
  // depend on the order of the ops, which fusion changes.
  for (auto op : block.getOps<PointwiseOpInterface>())
    for (Value value : op->getOperands())
      if (auto producer = value.getDefiningOp<PointwiseOpInterface>();
          producer && target.fuses(producer->getName()) &&
          producer->getBlock() == &block && !groupSizes.contains(producer) &&
          value.hasOneUse() && canFollow(op, value))
        predecessors.try_emplace(op, value);
  for (Operation &op : block) {
    Group group = isa<WeightedOpInterface>(op) ? std::move(layered[&op])
                  : groupSizes.contains(&op)   ? Group()
                                               : grow(&op);
    if (!group.empty())
      groups.push_back(std::move(group));
  }
}

/// Whether `reader` is free to continue a group that has computed `value`.
bool Plan::canFollow(Operation *reader, Value value) const {
  return reader->getBlock() == &block && !groupSizes.contains(reader) &&
         predecessors.lookup_or(reader, value) == value &&
         reader->getNumResults() == 1 && makesFloats(reader) &&
         isMemoryEffectFree(reader) && !isa<WeightedOpInterface>(reader) &&
         // A kernel computes each element once, so it cannot broadcast its own.
         (!isa<PointwiseOpInterface>(reader) ||
          succeeded(verifyCompatibleShape(value.getType(),
                                          reader->getResult(0).getType())));
}

/// Claims the longest chain from `head` that some pattern accepts.
Plan::Group Plan::grow(Operation *head) {
  if (!target.fuses(head->getName()) || head->getNumResults() != 1 ||
      !makesFloats(head) || !isMemoryEffectFree(head))
    return {};
  ArrayRef<FusionPattern> patterns = target.supergroups;
  using States = SmallVector<FusionPattern::State, 8>;
  auto advance = [&](States states, Operation *op) {
    for (auto [pattern, state] : llvm::zip_equal(patterns, states))
      state = pattern.advance(state, op->getName());
    return states;
  };
  auto isAlive = [](const States &states) {
    return llvm::any_of(states,
                        [](FusionPattern::State state) { return state; });
  };

  Group chain{head};
  size_t accepted = 0;
  States states = advance(
      llvm::map_to_vector<8>(patterns, std::mem_fn(&FusionPattern::start)),
      head);
  while (isAlive(states)) {
    for (auto [pattern, state] : llvm::zip_equal(patterns, states))
      if (pattern.accepts(state))
        accepted = chain.size();

    Value value = chain.back()->getResult(0);
    auto readers = value.getUsers();
    auto next = llvm::find_if(readers, [&](Operation *reader) {
      return canFollow(reader, value) && isAlive(advance(states, reader));
    });
    if (next == readers.end())
      break;
    auto other = llvm::find_if(
        readers, [&](Operation *reader) { return reader != *next; });
    if (other != readers.end()) {
      blockers.push_back({chain.back(), *next, *other});
      break;
    }
    states = advance(states, *next);
    chain.push_back(*next);
  }

  chain.truncate(accepted);
  for (Operation *op : chain)
    groupSizes[op] = accepted;
  return chain;
}

CommutingOpInterface Plan::getMovable(Operation *op) const {
  auto commuting = dyn_cast_if_present<CommutingOpInterface>(op);
  if (!commuting || op->getBlock() != &block || !makesFloats(op) ||
      groupSizes.lookup(op) > 1)
    return {};
  return commuting;
}

bool qfuse::readsOnlyShape(Operation *op) {
  auto opaque = dyn_cast<OpaqueOp>(op);
  return opaque && opaque.getReads() == Reads::Shape;
}
