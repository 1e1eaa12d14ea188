// The dialect, the pipeline and the ledger, for users of MLIR's C API.

#ifndef QFUSE_C_COMPILER_H
#define QFUSE_C_COMPILER_H

#include "mlir-c/IR.h"
#include "mlir-c/Pass.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Adds qfuse's dialects, and the external models that let a quantizer cross
/// upstream's ops.
MLIR_CAPI_EXPORTED void qfuseRegisterAllDialects(MlirDialectRegistry registry);

/// Makes the passes and `qfuse-optimize` known to `mlirParsePassPipeline`.
MLIR_CAPI_EXPORTED void qfuseRegisterAllPasses(void);

/// Adds `qfuse-optimize` to a pass manager on modules. `target` is the name of
/// a built-in target or the path of a target file.
MLIR_CAPI_EXPORTED void qfuseAddOptimizePipeline(MlirOpPassManager manager,
                                                 MlirStringRef target);

/// One entry of the ledger: an edit or a refusal. The entry's id is
/// `rule:subject`. Its strings live as long as the MLIR context.
struct QFuseEdit {
  /// "exact", "rounding", "requantizing" or "refused".
  MlirStringRef kind;
  MlirStringRef pass, rule, subject, reason;
  /// An array of the names of the nodes concerned.
  MlirAttribute nodes;
};

MLIR_CAPI_EXPORTED intptr_t qfuseLedgerGetNumEdits(MlirModule module);

/// The oldest entry has position 0.
MLIR_CAPI_EXPORTED struct QFuseEdit qfuseLedgerGetEdit(MlirModule module,
                                                       intptr_t position);

#ifdef __cplusplus
}
#endif

#endif // QFUSE_C_COMPILER_H
