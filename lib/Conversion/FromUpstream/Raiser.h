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
/// Whether `type` is a tensor of raisable elements that is not empty. Only its
/// first extent may be dynamic.
bool isRaisable(mlir::Type type);

/// Builds ops, infers their result types, and folds constant vectors at once.
/// It folds no constant with more axes, because that may be a weight whose
/// quantizer must stay.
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
  /// Applies an elementwise function. Float arithmetic becomes ops such as
  /// `add`, which fuse into layers. For a cast, `element` is the result's type.
  mlir::Value apply(MathKind kind, mlir::ValueRange operands,
                    mlir::Type element = {});
  mlir::Value convert(mlir::Value tensor, mlir::Type element) {
    return apply(MathKind::Cast, tensor, element);
  }
  mlir::Value reshape(mlir::Value tensor, llvm::ArrayRef<int64_t> shape);
  mlir::Value transpose(mlir::Value tensor, llvm::ArrayRef<int64_t> order);
  /// The reduced axes stay, with an extent of one.
  mlir::Value reduce(ReduceKind kind, mlir::Value tensor,
                     llvm::ArrayRef<int64_t> axes);

  mlir::RewriterBase &rewriter;
  mlir::Location location;

private:
  mlir::Value fold(mlir::Operation *op);
};

} // namespace qfuse

#endif // QFUSE_CONVERSION_FROMUPSTREAM_RAISER_H
