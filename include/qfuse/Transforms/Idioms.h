// Groups of ops that spell one op of the dialect, whichever front end made
// them.

#ifndef QFUSE_TRANSFORMS_IDIOMS_H
#define QFUSE_TRANSFORMS_IDIOMS_H

#include "mlir/IR/PatternMatch.h"

namespace qfuse {

struct Idiom {
  /// Computes what the root of the group does. Null if there is no idiom.
  mlir::Operation *raised = nullptr;
  /// The ops that `raised` stands for, the root among them.
  llvm::SmallVector<mlir::Operation *> parts;
};

/// Each builds the op for the group that ends in `root`, and changes no use.

/// SiLU, hard swish, GELU, and a mean that is a global average pool.
Idiom raiseActivation(mlir::OpBuilder &builder, mlir::Operation *root);
/// Layer, RMS and group norms with their gain and bias, softmax, and the guard
/// against NaN that attention has behind its softmax.
Idiom raiseNorm(mlir::OpBuilder &builder, mlir::Operation *root);

/// Those two as patterns.
void populateIdiomPatterns(mlir::RewritePatternSet &patterns);

/// Clamps, sigmoids, means, rounding, dequantize and quantize, as front ends
/// spell them in elementwise arithmetic. Folding must be off: it would round
/// the weights before their quantizers are found.
void populateArithmeticIdiomPatterns(mlir::RewritePatternSet &patterns);
/// Quantize is found last, since it may take its scale from a dequantize.
void populateQuantizeIdiomPatterns(mlir::RewritePatternSet &patterns);

/// Moves transposes down through pointwise ops, quantizers, pads and concats,
/// until they cancel. Joins pads to the windows that read them.
void populateLayoutPatterns(mlir::RewritePatternSet &patterns);

} // namespace qfuse

#endif // QFUSE_TRANSFORMS_IDIOMS_H
