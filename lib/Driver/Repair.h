// Running the pipeline on a module, and reading off what it did.

#ifndef QFUSE_LIB_DRIVER_REPAIR_H
#define QFUSE_LIB_DRIVER_REPAIR_H

#include "mlir/IR/BuiltinOps.h"
#include "qfuse/Calibration/Encodings.h"
#include "qfuse/Driver/Report.h"
#include "qfuse/Transforms/Passes.h"

namespace qfuse {

mlir::FailureOr<Report> repair(mlir::ModuleOp module,
                               const PipelineOptions &options);

/// Fails unless each of `keep` is a rule, or an edit that `report` refuses. A
/// mistyped id would otherwise let the edit through without a word.
llvm::Error checkKept(const Report &report, llvm::ArrayRef<std::string> keep);

/// The grid of each tensor that `module` quantizes, and of its weights.
Encodings getEncodings(mlir::ModuleOp module);

} // namespace qfuse

#endif // QFUSE_LIB_DRIVER_REPAIR_H
