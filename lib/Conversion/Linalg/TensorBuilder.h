// Building whole-tensor ops of upstream dialects. Only the first extent of a
// tensor may be dynamic.

#ifndef QFUSE_LIB_CONVERSION_LINALG_TENSORBUILDER_H
#define QFUSE_LIB_CONVERSION_LINALG_TENSORBUILDER_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/IRMapping.h"
#include "qfuse/Kernel/IR/Ops.h"

namespace qfuse {

class TensorBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using Shape = llvm::SmallVector<int64_t>;
  using Indices = llvm::SmallVector<mlir::AffineExpr>;
  using Values = llvm::SmallVector<mlir::Value>;
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  /// A tensor, and the element of it that each point of a loop nest reads.
  struct Access {
    mlir::Value tensor;
    Indices indices;
  };

  static Shape getShape(mlir::Value tensor) {
    return Shape(llvm::cast<mlir::ShapedType>(tensor.getType()).getShape());
  }
  Indices getLoops(unsigned count);
  /// Reads `tensor` at `loops`, aligned at their end and broadcast.
  Access broadcast(mlir::Value tensor, llvm::ArrayRef<mlir::AffineExpr> loops);
  mlir::Value getScalar(mlir::Type type, double value);

  /// Builds one tensor of `shape` for each type in `elements`. The `inputs` are
  /// broadcast to `shape`. `body` maps an element of each input to an element
  /// of each result.
  Values map(llvm::ArrayRef<int64_t> shape, mlir::TypeRange elements,
             mlir::ValueRange inputs,
             llvm::function_ref<Values(mlir::ValueRange)> body);
  /// The same for inputs that are read at any index of the loops over `shape`.
  Values map(llvm::ArrayRef<int64_t> shape, mlir::TypeRange elements,
             llvm::ArrayRef<Access> inputs,
             llvm::function_ref<Values(mlir::ValueRange)> body);

  /// Builds a tensor of `shape`, each of whose elements is a reduction over the
  /// loops `inner`. The reduction starts as `initial`. `body` gets its value so
  /// far, and an element of each input.
  mlir::Value
  reduce(llvm::ArrayRef<int64_t> shape, llvm::ArrayRef<int64_t> inner,
         mlir::Value initial, llvm::ArrayRef<Access> inputs,
         llvm::function_ref<mlir::Value(mlir::Value, mlir::ValueRange)> body);

  mlir::Value getFilled(llvm::ArrayRef<int64_t> shape, mlir::Value element);
  mlir::Value reshape(mlir::Value tensor, llvm::ArrayRef<int64_t> shape);
  mlir::Value transpose(mlir::Value tensor, llvm::ArrayRef<int64_t> order);
  mlir::Value pad(mlir::Value tensor, llvm::ArrayRef<int64_t> before,
                  llvm::ArrayRef<int64_t> after, mlir::Value fill);
  /// A tensor of `shape` that is filled with `fill`. The elements of `tensor`
  /// are then placed in it, from `offsets` on and `steps` apart.
  mlir::Value spread(mlir::Value tensor, llvm::ArrayRef<int64_t> shape,
                     llvm::ArrayRef<int64_t> offsets,
                     llvm::ArrayRef<int64_t> steps, mlir::Value fill);
  /// Picks by a list of indices for each axis; an empty one keeps the axis.
  mlir::Value gather(mlir::Value tensor, llvm::ArrayRef<Shape> indices);

  /// An element of a tensor that had the type `original`, as an epilogue sees
  /// it.
  mlir::Value widen(mlir::Value element, mlir::Type original);

  /// A tensor whose first extent is the dynamic one of the tensors being built.
  mlir::Value batched;

private:
  mlir::Value getEmpty(llvm::ArrayRef<int64_t> shape, mlir::Type element);
};

/// Copies the ops of a kernel's `body`, given its arguments in `scalars`.
/// Returns what it yields, as elements of the `stored` types.
TensorBuilder::Values lowerBody(TensorBuilder &builder, mlir::Block &body,
                                mlir::IRMapping &scalars,
                                mlir::TypeRange stored);

/// The order of the axes `[N, C, spatial...]` that has the channels last.
TensorBuilder::Shape getChannelsLastOrder(size_t rank);

/// The reduction of `op` as a tensor, given its operands as upstream tensors.
mlir::Value buildReduction(TensorBuilder &builder, kernel::KernelOpInterface op,
                           mlir::ValueRange operands);

/// Whether `buildNamedReduction` takes `op`. Except in a matrix product, the
/// named op has the channels last in its first operand and its result.
bool hasNamedForm(kernel::KernelOpInterface op);
/// The same reduction as a named op on the operands' own integers, which other
/// compilers turn into dot-product instructions.
mlir::Value buildNamedReduction(TensorBuilder &builder,
                                kernel::KernelOpInterface op, mlir::Value input,
                                mlir::Value weight);

} // namespace qfuse

#endif // QFUSE_LIB_CONVERSION_LINALG_TENSORBUILDER_H
