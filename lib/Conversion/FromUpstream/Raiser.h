// Building the dialect's ops for an op of another dialect.

#ifndef QFUSE_CONVERSION_FROMUPSTREAM_RAISER_H
#define QFUSE_CONVERSION_FROMUPSTREAM_RAISER_H

#include "mlir/IR/PatternMatch.h"
#include "qfuse/Dialect/Constants.h"

namespace qfuse {

using Shape = llvm::SmallVector<int64_t>;

inline mlir::RankedTensorType getTensorType(mlir::Value tensor) {
  return llvm::cast<mlir::RankedTensorType>(tensor.getType());
}

/// Whether the dialect computes on such scalars as upstream does.
bool isRaisableElement(mlir::Type element);
/// Whether `type` is a tensor of them that is not empty, and whose extents are
/// static but for the first.
bool isRaisable(mlir::Type type);

/// Infers each result's type, and folds vectors of constants at once. A
/// constant with more axes may be a weight, whose quantizer must not be folded
/// away.
class Raiser {
public:
  Raiser(mlir::RewriterBase &rewriter, mlir::Operation *op)
      : rewriter(rewriter), location(op->getLoc()) {}

  template <typename Op, typename... Arguments>
  mlir::Value create(mlir::Type type, const Arguments &...arguments) {
    return fold(Op::create(rewriter, location, type, arguments...));
  }

  mlir::Value getConstant(mlir::TypedAttr scalar);
  mlir::Value getFloat(float number) {
    return getConstant(rewriter.getF32FloatAttr(number));
  }
  /// Arithmetic on floats takes the ops that fuse into layers. `element` is the
  /// result's, for a cast.
  mlir::Value apply(MathKind kind, mlir::ValueRange operands,
                    mlir::Type element = {});
  mlir::Value convert(mlir::Value tensor, mlir::Type element) {
    return apply(MathKind::Cast, tensor, element);
  }
  mlir::Value reshape(mlir::Value tensor, llvm::ArrayRef<int64_t> shape);
  mlir::Value transpose(mlir::Value tensor, llvm::ArrayRef<int64_t> order);
  /// The axes stay.
  mlir::Value reduce(ReduceKind kind, mlir::Value tensor,
                     llvm::ArrayRef<int64_t> axes);

  mlir::RewriterBase &rewriter;
  mlir::Location location;

private:
  mlir::Value fold(mlir::Operation *op);
};

} // namespace qfuse

#endif // QFUSE_CONVERSION_FROMUPSTREAM_RAISER_H
