// Predicting what a runtime makes of a model as it stands.

#ifndef QFUSE_EXPLAIN_PREDICT_H
#define QFUSE_EXPLAIN_PREDICT_H

#include "mlir/IR/BuiltinOps.h"
#include "qfuse/Explain/Explanation.h"

namespace qfuse {

/// One launch of a compiled model.
struct ScheduledLaunch {
  /// The fused locations of the ops that the launch computes.
  mlir::Location location;
  /// In nanoseconds.
  double estimate;
};

/// Lowers a module with supergroups to launches, or reports why it cannot.
using Scheduler =
    llvm::function_ref<mlir::FailureOr<std::vector<ScheduledLaunch>>(
        mlir::ModuleOp)>;

/// Predicts the kernels that the runtime of `target` runs for an imported
/// `module`. A copy of the module gets only the rewrites that the runtime makes
/// itself. Supergroups are read as their bodies. For the target "cuda", kernels
/// and costs come from `schedule`, if that is given and succeeds.
mlir::FailureOr<Explanation>
predict(mlir::ModuleOp module, llvm::StringRef target, Scheduler schedule = {});

} // namespace qfuse

#endif // QFUSE_EXPLAIN_PREDICT_H
