// One sweep forward.

#include "qfuse/Analysis/ConcatBoundaries.h"

using namespace mlir;
using namespace qfuse;

constexpr size_t maxParts = 16;

/// Negative if it is not known.
static int64_t getExtent(Value value, unsigned axis) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type && axis < type.getRank() ? type.getDimSize(axis) : -1;
}

/// The result's axis that runs along `axis` of an operand, if any.
static std::optional<unsigned> followAxis(OpOperand &operand, unsigned axis) {
  Operation *op = operand.getOwner();
  if (auto commuting = dyn_cast<CommutingOpInterface>(op))
    return llvm::is_contained(commuting.getDataOperands(), &operand) &&
                   commuting.getSourceIndices(axis).empty()
               ? commuting.getResultAxis(axis)
               : std::nullopt;
  if (isa<PointwiseOpInterface, QuantizeOp, DequantizeOp>(op))
    if (auto type = dyn_cast<RankedTensorType>(op->getResult(0).getType()))
      return axis + type.getRank() -
             cast<ShapedType>(operand.get().getType()).getRank();
  return std::nullopt;
}

DenseMap<Value, ConcatBoundaries> qfuse::findConcatBoundaries(Block &block) {
  DenseMap<Value, ConcatBoundaries> all;
  for (Operation &op : block) {
    if (op.getNumResults() != 1)
      continue;
    Value result = op.getResult(0);
    auto concat = dyn_cast<ConcatOp>(op);
    bool joins = concat && getExtent(result, concat.getAxis()) > 0;
    ConcatBoundaries boundaries;
    int64_t offset = 0;
    for (OpOperand &operand : op.getOpOperands()) {
      for (const auto &[axis, edges] : all.lookup(operand.get())) {
        if (joins && axis == concat.getAxis()) {
          for (int64_t edge : edges)
            boundaries[axis].insert(offset + edge);
        } else if (std::optional<unsigned> to = followAxis(operand, axis);
                   to && getExtent(result, *to) == *edges.rbegin()) {
          boundaries[*to].insert(edges.begin(), edges.end());
        }
      }
      if (joins) {
        int64_t begin = offset;
        offset += getExtent(operand.get(), concat.getAxis());
        boundaries[concat.getAxis()].insert({begin, offset});
      }
    }
    std::erase_if(boundaries, [](const auto &axis) {
      return axis.second.size() <= 2 || axis.second.size() > maxParts + 1;
    });
    if (!boundaries.empty())
      all[result] = std::move(boundaries);
  }
  return all;
}
