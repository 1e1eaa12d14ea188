// Predicting what a runtime makes of a model as it stands.

#ifndef QFUSE_EXPLAIN_PREDICT_H
#define QFUSE_EXPLAIN_PREDICT_H

#include "mlir/IR/BuiltinOps.h"
#include "qfuse/Explain/Explanation.h"

namespace qfuse {

/// Applies to a copy of an imported `module` only those rewrites that the
/// runtime of `target` makes itself. Supergroups count as their bodies.
mlir::FailureOr<Explanation> predict(mlir::ModuleOp module,
                                     llvm::StringRef target);

} // namespace qfuse

#endif // QFUSE_EXPLAIN_PREDICT_H
