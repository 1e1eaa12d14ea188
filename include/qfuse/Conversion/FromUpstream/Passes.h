// The conversions from upstream's dialects.

#ifndef QFUSE_CONVERSION_FROMUPSTREAM_PASSES_H
#define QFUSE_CONVERSION_FROMUPSTREAM_PASSES_H

#include "mlir/IR/PatternMatch.h"
#include "mlir/Pass/Pass.h"

namespace qfuse {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "qfuse/Conversion/FromUpstream/Passes.h.inc"

/// Each pattern replaces one op by ops of the dialect. Apply them in program
/// order, as `walkAndApplyPatterns` does, so that each sees the constants which
/// those before it have folded.
void populateLinalgToQFusePatterns(mlir::RewritePatternSet &patterns);
void populateTosaToQFusePatterns(mlir::RewritePatternSet &patterns);

/// Finds the idioms among the dialect's ops inside `root`, and simplifies them.
mlir::LogicalResult simplifyRaisedOps(mlir::Operation *root);

} // namespace qfuse

#endif // QFUSE_CONVERSION_FROMUPSTREAM_PASSES_H
