// Kernels compute in f32, so a model in f16 keeps that type only at its ends.

#include "Steps.h"
#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Kernel/IR/Ops.h"

using namespace mlir;
using namespace qfuse;

static bool isHalf(Value value) { return getElementTypeOrSelf(value).isF16(); }

static Type widen(Type tensor) {
  return cast<ShapedType>(tensor).clone(Float32Type::get(tensor.getContext()));
}

static void widenOp(Operation *op) {
  if (auto constant = dyn_cast<ConstantOp>(op); constant && isHalf(constant)) {
    OpBuilder builder(op);
    op->replaceAllUsesWith(createConstant(builder, op->getLoc(),
                                          widen(constant.getType()),
                                          *readFloats(constant)));
    return op->erase();
  }
  SmallVector<Value> values(op->getResults());
  if (auto group = dyn_cast<SupergroupOp>(op))
    llvm::append_range(values, group.getBody()->getArguments());
  for (Value value : llvm::make_filter_range(values, isHalf))
    value.setType(widen(value.getType()));
}

void kernel::widenHalves(Block &body) {
  auto isOwn = [&](Operation *op) {
    return op && op->getBlock() == &body && isConverted(op);
  };
  // The uses at which halves enter and leave the converted ops.
  SmallVector<OpOperand *> entries;
  SmallVector<std::pair<OpOperand *, Type>> exits;
  auto ops = llvm::filter_to_vector(llvm::make_pointer_range(body), isOwn);
  for (Operation *op : ops) {
    for (OpOperand &use : op->getOpOperands())
      if (isHalf(use.get()) && !isOwn(use.get().getDefiningOp()))
        entries.push_back(&use);
    for (OpOperand &use : op->getUses())
      if (isHalf(use.get()) && !isOwn(use.getOwner()))
        exits.emplace_back(&use, use.get().getType());
  }
  for (Operation *op : ops)
    op->walk(widenOp);
  DenseMap<Value, Value> widened;
  for (OpOperand *use : entries) {
    Value &wide = widened[use->get()];
    OpBuilder builder(use->getOwner());
    if (!wide)
      wide = MathOp::create(builder, use->get().getLoc(),
                            widen(use->get().getType()), MathKind::Cast,
                            use->get());
    use->set(wide);
  }
  for (auto [use, type] : exits) {
    OpBuilder builder(type.getContext());
    builder.setInsertionPointAfterValue(use->get());
    use->set(MathOp::create(builder, use->get().getLoc(), type, MathKind::Cast,
                            use->get()));
  }
}
