// Kernels compute in f32, so a model in f16 keeps that type only at its ends.

#include "Steps.h"
#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Kernel/IR/Ops.h"
#include "qfuse/Dialect/Constants.h"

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
  if (llvm::any_of(body, llvm::IsaPred<KernelOpInterface, GenericOp>))
    return;
  Operation *end = body.getTerminator();
  SmallVector<Type> returned(end->getOperandTypes());
  body.walk(widenOp);
  auto builder = OpBuilder::atBlockBegin(&body);
  for (Value input : llvm::make_filter_range(body.getArguments(), isHalf)) {
    auto wide = MathOp::create(builder, input.getLoc(), widen(input.getType()),
                               MathKind::Cast, input);
    input.replaceAllUsesExcept(wide, wide);
  }
  builder.setInsertionPoint(end);
  for (auto [use, type] : llvm::zip_equal(end->getOpOperands(), returned))
    if (use.get().getType() != type)
      use.set(MathOp::create(builder, use.get().getLoc(), type, MathKind::Cast,
                             use.get()));
}
