// Writing the body of a `qkernel.generic`.

#ifndef QFUSE_LIB_KERNEL_TRANSFORMS_GENERICBUILDER_H
#define QFUSE_LIB_KERNEL_TRANSFORMS_GENERICBUILDER_H

#include "qfuse/Kernel/IR/Ops.h"

namespace qfuse::kernel {

class GenericBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using Values = llvm::SmallVector<mlir::Value>;

  /// Inserts a kernel ahead of `before`. `body` builds one element of the
  /// result.
  static mlir::Value
  build(mlir::Operation *before, mlir::RankedTensorType result,
        llvm::function_ref<mlir::Value(GenericBuilder &)> body);
  /// Continues the body of `op` at its end, ahead of any terminator.
  explicit GenericBuilder(GenericOp op);

  /// The index of the element, as one i32 for each axis.
  Values getIndex() { return Values(mlir::ValueRange(op.getIndices())); }
  mlir::Value getInt(int64_t value);
  /// An element of `tensor`, which becomes an input of the kernel. The index is
  /// broadcast: it may have more axes, and is ignored where the extent is 1.
  mlir::Value read(mlir::Value tensor, mlir::ValueRange index);
  /// A function of `qfuse.math` on scalars that stand for `element`s, or for
  /// i32s if that is null.
  mlir::Value apply(MathKind kind, mlir::ValueRange scalars,
                    mlir::Type element = {});
  /// Visits each index of `extents` in row-major order. `body` maps the index
  /// and the carried values to the next carried values.
  Values
  loop(llvm::ArrayRef<int64_t> extents, mlir::ValueRange carried,
       llvm::function_ref<Values(mlir::ValueRange, mlir::ValueRange)> body);

private:
  GenericOp op;
};

} // namespace qfuse::kernel

#endif // QFUSE_LIB_KERNEL_TRANSFORMS_GENERICBUILDER_H
