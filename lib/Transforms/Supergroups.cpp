// Forming and dissolving supergroups.

#include "qfuse/Transforms/Supergroups.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace qfuse;

SupergroupOp qfuse::outline(RewriterBase &rewriter, ArrayRef<Operation *> ops,
                            Operation *last) {
  OpBuilder::InsertionGuard guard(rewriter);
  rewriter.setInsertionPoint(last);
  Location location = rewriter.getFusedLoc(
      llvm::map_to_vector(ops, [](Operation *op) { return op->getLoc(); }));
  SmallPtrSet<Operation *, 8> members(llvm::from_range, ops);
  auto isOutside = [&](OpOperand &use) {
    return !members.contains(
        last->getBlock()->findAncestorOpInBlock(*use.getOwner()));
  };

  SmallVector<Value> results;
  for (Operation *op : ops)
    if (llvm::any_of(op->getUses(), isOutside))
      results.push_back(op->getResult(0));
  auto group = SupergroupOp::create(
      rewriter, location, ValueRange(results).getTypes(), ValueRange());
  for (auto [inner, outer] : llvm::zip_equal(results, group.getResults()))
    rewriter.replaceUsesWithIf(inner, outer, isOutside);

  Block *body = rewriter.createBlock(&group.getRegion());
  IRMapping inside;
  SmallVector<Value> inputs;
  auto passIn = [&](Value value) {
    if (!inside.contains(value)) {
      inputs.push_back(value);
      inside.map(value, body->addArgument(value.getType(), value.getLoc()));
    }
  };
  auto redirect = [&](OpOperand *use) {
    Value value = use->get();
    if (value.getParentBlock() == body)
      return;
    // Each kernel dequantizes its own inputs as it loads them.
    if (auto source = value.getDefiningOp<DequantizeOp>();
        source && !inside.contains(value)) {
      passIn(source.getInput());
      rewriter.clone(*source, inside);
    }
    passIn(value);
    rewriter.modifyOpInPlace(use->getOwner(),
                             [&] { use->set(inside.lookup(value)); });
  };
  for (Operation *op : ops) {
    for (OpOperand &operand : op->getOpOperands())
      redirect(&operand);
    visitUsedValuesDefinedAbove(op->getRegions(), redirect);
    rewriter.moveOpBefore(op, body, body->end());
  }
  YieldOp::create(rewriter, location, results);
  rewriter.modifyOpInPlace(group,
                           [&] { group.getInputsMutable().assign(inputs); });
  return group;
}

void qfuse::dissolve(RewriterBase &rewriter, SupergroupOp group) {
  Operation *yield = group.getBody()->getTerminator();
  rewriter.inlineBlockBefore(group.getBody(), group, group.getInputs());
  rewriter.replaceOp(group, yield->getOperands());
  rewriter.eraseOp(yield);
}
