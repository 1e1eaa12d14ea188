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

/// The two functions below build one op for the group that ends in `root`. They
/// change no use.
///
/// This one raises SiLU, hard swish, GELU, and a mean that is a global average
/// pool.

/// SiLU, hard swish, GELU, and a mean that is a global average pool.
Idiom raiseActivation(mlir::OpBuilder &builder, mlir::Operation *root);
/// Raises softmax, and layer, RMS and group norms with their gain and bias. It
/// also raises the guard against NaN that attention has behind its softmax.
Idiom raiseNorm(mlir::OpBuilder &builder, mlir::Operation *root);

/// Adds `raiseActivation` and `raiseNorm` as patterns.
void populateIdiomPatterns(mlir::RewritePatternSet &patterns);

/// Adds patterns for clamps, sigmoids, means, rounding, dequantize and quantize
/// that a front end has spelled in elementwise arithmetic. Folding must be off,
/// because it would round the weights before their quantizers are found.
void populateArithmeticIdiomPatterns(mlir::RewritePatternSet &patterns);
/// Adds the patterns for quantize. Apply them last, because a quantize may take
/// its scale from a dequantize.
void populateQuantizeIdiomPatterns(mlir::RewritePatternSet &patterns);

/// Moves transposes down through pointwise ops, quantizers, pads and concats,
/// until they cancel. Joins pads to the windows that read them.
void populateLayoutPatterns(mlir::RewritePatternSet &patterns);

} // namespace qfuse

#endif // QFUSE_TRANSFORMS_IDIOMS_H
