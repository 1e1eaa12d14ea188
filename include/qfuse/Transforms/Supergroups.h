// Forming and dissolving supergroups. Neither changes a value.

#ifndef QFUSE_TRANSFORMS_SUPERGROUPS_H
#define QFUSE_TRANSFORMS_SUPERGROUPS_H

#include "mlir/IR/PatternMatch.h"
#include "qfuse/Dialect/Ops.h"

namespace qfuse {

/// Moves `ops`, which are in program order, into a new supergroup where `last`
/// stands. The group gets its own copy of each dequantize that they read.
SupergroupOp outline(mlir::RewriterBase &rewriter,
                     llvm::ArrayRef<mlir::Operation *> ops,
                     mlir::Operation *last);

/// Replaces `group` by its ops.
void dissolve(mlir::RewriterBase &rewriter, SupergroupOp group);

} // namespace qfuse

#endif // QFUSE_TRANSFORMS_SUPERGROUPS_H
