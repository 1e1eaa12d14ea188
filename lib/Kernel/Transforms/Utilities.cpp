// What the passes on kernels share.

#include "Utilities.h"

using namespace mlir;
using namespace qfuse;

void kernel::eraseDeadOps(Block &body) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (llvm::any_of(op.getResultTypes(), llvm::IsaPred<TensorType>) &&
        isOpTriviallyDead(&op))
      op.erase();
}

Value kernel::reshape(ImplicitLocOpBuilder &builder, Value value,
                      ArrayRef<int64_t> shape) {
  auto type = cast<RankedTensorType>(value.getType());
  return type.getShape() == shape
             ? value
             : ReshapeOp::create(builder, type.clone(shape), value);
}

bool kernel::hasOneScale(Value tensor) {
  Grid grid = Grid::of(tensor);
  return !grid || grid.isPerTensor();
}
