// Rewrites of the scalar functions that have no instruction.

#ifndef QFUSE_LIB_CODEGEN_APPROXIMATIONS_H
#define QFUSE_LIB_CODEGEN_APPROXIMATIONS_H

#include "mlir/IR/BuiltinOps.h"

namespace qfuse::cuda {

/// Replaces GELU, `erf` and `tanh` in all epilogues.
void approximateFunctions(mlir::ModuleOp module);

} // namespace qfuse::cuda

#endif // QFUSE_LIB_CODEGEN_APPROXIMATIONS_H
