// From GPU kernels and their launches to an engine.

#ifndef QFUSE_LIB_TARGET_CUDA_ASSEMBLE_H
#define QFUSE_LIB_TARGET_CUDA_ASSEMBLE_H

#include "qfuse/Codegen/Architecture.h"
#include "qfuse/Target/CUDA/Compile.h"

namespace qfuse::cuda {

/// Consumes a module as `--convert-qfuse-to-gpu` leaves it, with or without
/// `emit`.
mlir::FailureOr<runtime::Engine>
assembleEngine(mlir::ModuleOp module, const Architecture &architecture,
               llvm::StringRef ptxas, EngineInfo &info);

} // namespace qfuse::cuda

#endif // QFUSE_LIB_TARGET_CUDA_ASSEMBLE_H
