// A linalg op as loops, and its operands as functions of those.

#ifndef QFUSE_CONVERSION_FROMUPSTREAM_LOOPNEST_H
#define QFUSE_CONVERSION_FROMUPSTREAM_LOOPNEST_H

#include "Raiser.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace qfuse {

/// A tensor, and the element of it that each point of the loops reads.
struct Access {
  mlir::Value tensor;
  mlir::AffineMap map;

  /// The access of `operand`, or of the smaller tensor that it is a broadcast
  /// of.
  static Access withoutBroadcast(mlir::linalg::LinalgOp op,
                                 mlir::OpOperand &operand);
  static Access of(mlir::linalg::LinalgOp op, mlir::OpOperand &operand) {
    return {operand.get(), op.getMatchingIndexingMap(&operand)};
  }

  /// Whether each axis follows a loop of its own, or has one element.
  bool isPlain() const;
  bool uses(unsigned loop) const { return map.isFunctionOfDim(loop); }
  /// The tensor with one axis for each of `groups`, which lists the loops that
  /// the axis joins. A loop that the access does not use counts as one element.
  mlir::Value arrange(Raiser &raiser, llvm::ArrayRef<Shape> groups) const;
  /// The inverse of `arrange`: brings `arranged` back into the shape of this
  /// tensor.
  mlir::Value restore(Raiser &raiser, mlir::Value arranged,
                      llvm::ArrayRef<Shape> groups) const;
};

/// The constant in all elements of `tensor`, if it is a fill or a splat.
mlir::TypedAttr getFill(mlir::Value tensor);

/// Whether all tensors of `op` can be raised, with any dynamic extent on the
/// loop of its first result's first axis.
bool hasRaisableTensors(mlir::linalg::LinalgOp op);

/// Each function replaces `op`, or fails and changes nothing.
mlir::LogicalResult raiseElementwise(mlir::linalg::LinalgOp op,
                                     mlir::PatternRewriter &rewriter);
mlir::LogicalResult raiseReduction(mlir::linalg::LinalgOp op,
                                   mlir::PatternRewriter &rewriter);

} // namespace qfuse

#endif // QFUSE_CONVERSION_FROMUPSTREAM_LOOPNEST_H
