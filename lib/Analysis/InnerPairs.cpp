// Looks past the quantizer at the end of each layer's group.

#include "qfuse/Analysis/InnerPairs.h"

#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Analysis/Ranges.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace qfuse;

using Readers = llvm::SmallSetVector<Operation *, 2>;

/// The readers of `floats` after a pair; none unless all read it that way.
static Readers getReadersAfterPair(Value floats) {
  Readers readers;
  if (!floats.hasOneUse() || !isa<QuantizeOp>(*floats.user_begin()))
    return {};
  for (Operation *dequantize : floats.user_begin()->getUsers()) {
    if (!isa<DequantizeOp>(dequantize) ||
        dequantize->getResult(0).getType() != floats.getType())
      return {};
    readers.insert_range(dequantize->getUsers());
  }
  return readers;
}

/// Whether the result of `op` is quantized, at once or after a clamp.
static bool endsInCodes(Operation *op) {
  if (op->hasOneUse() && isa<ClampOp>(*op->user_begin()))
    op = *op->user_begin();
  return llvm::any_of(op->getUsers(), llvm::IsaPred<QuantizeOp>);
}

/// Matches `x * sigmoid(x)`, in which the sigmoid may have a pair too.
static bool matchSilu(const Readers &readers, InnerPair &pair) {
  if (readers.size() != 2)
    return false;
  bool isFirst = isa<SigmoidOp>(readers[0]);
  pair.sigmoid = dyn_cast<SigmoidOp>(readers[!isFirst]);
  pair.reader = readers[isFirst];
  if (!pair.sigmoid || !isa<MulOp>(pair.reader))
    return false;
  Readers next = getReadersAfterPair(pair.sigmoid);
  return next.empty() ? pair.sigmoid->hasOneUse() &&
                            *pair.sigmoid->user_begin() == pair.reader
                      : next.size() == 1 && next.front() == pair.reader;
}

SmallVector<InnerPair> qfuse::findInnerPairs(const Plan &plan) {
  Ranges ranges(plan);
  auto isAnchored = [](const Plan::Group &group) {
    return isa<WeightedOpInterface>(group.front());
  };
  auto groups = llvm::make_filter_range(plan.getGroups(), isAnchored);
  DenseSet<Operation *> claimed;
  for (const Plan::Group &group : groups)
    claimed.insert_range(group);

  SmallVector<InnerPair> pairs;
  for (const Plan::Group &group : llvm::reverse(groups)) {
    Value floats = group.back()->getResult(0);
    Readers readers = getReadersAfterPair(floats);
    if (readers.empty())
      continue;
    InnerPair pair{cast<QuantizeOp>(*floats.user_begin()), readers.front()};
    if (readers.size() > 1 && !matchSilu(readers, pair))
      continue;
    auto chain = llvm::map_to_vector(group, std::mem_fn(&Operation::getName));
    chain.push_back(pair.sigmoid ? OperationName(SiluOp::getOperationName(),
                                                 floats.getContext())
                                 : pair.reader->getName());
    numerics::Range implied = ranges.getImpliedClamp(pair.quantize);
    if (plan.getTarget().fuses(chain) && std::isinf(implied.low) &&
        std::isinf(implied.high) && endsInCodes(pair.reader) &&
        succeeded(verifyCompatibleShape(floats.getType(),
                                        pair.reader->getResult(0).getType())) &&
        claimed.insert(pair.reader).second)
      pairs.push_back(pair);
  }
  std::ranges::reverse(pairs);
  return pairs;
}

std::optional<DoublePair> qfuse::findDoublePair(QuantizeOp second) {
  auto middle = second.getInput().getDefiningOp<DequantizeOp>();
  auto first =
      middle ? middle.getInput().getDefiningOp<QuantizeOp>() : QuantizeOp();
  if (!first || !first->hasOneUse() || !middle->hasOneUse() ||
      !llvm::all_of(second->getUsers(), llvm::IsaPred<DequantizeOp>))
    return std::nullopt;
  Grid outer = Grid::of(first.getType()), inner = Grid::of(second.getType());
  if (!outer.isPerTensor() || !inner.isPerTensor() ||
      outer.getStorage() != inner.getStorage())
    return std::nullopt;
  numerics::Range a = outer.getChannel().getRange(),
                  b = inner.getChannel().getRange(),
                  both{std::max(a.low, b.low), std::min(a.high, b.high)};
  if (both.low < both.high && !outer.getChannel().covers(b))
    inner = Grid::perTensor(
        second.getContext(),
        numerics::Quantizer::asymmetric(inner.getStorage(), both));
  return DoublePair{first, second, inner};
}

void DoublePair::merge() {
  second.getInputMutable().assign(first.getInput());
  second.getResult().setType(common.shapedLike(second));
}
