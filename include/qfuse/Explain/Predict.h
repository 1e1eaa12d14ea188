// Predicting what a runtime makes of a model as it stands.

#ifndef QFUSE_EXPLAIN_PREDICT_H
#define QFUSE_EXPLAIN_PREDICT_H

#include "mlir/IR/BuiltinOps.h"
#include "qfuse/Explain/Explanation.h"

namespace qfuse {

/// One launch of a compiled model.
struct ScheduledLaunch {
  /// Holds those of the ops that it computes.
  mlir::Location location;
  /// In nanoseconds.
  double estimate;
};

/// Lowers a module with supergroups to launches, or reports why it cannot.
using Scheduler =
    llvm::function_ref<mlir::FailureOr<std::vector<ScheduledLaunch>>(
        mlir::ModuleOp)>;

/// Applies to a copy of an imported `module` only those rewrites that the
/// runtime of `target` makes itself. Supergroups count as their bodies. For the
/// target "cuda", kernels and costs come from `schedule` if that is given and
/// takes the model.
mlir::FailureOr<Explanation>
predict(mlir::ModuleOp module, llvm::StringRef target, Scheduler schedule = {});

} // namespace qfuse

#endif // QFUSE_EXPLAIN_PREDICT_H
