// The launch plan of an engine, from a host function.

#ifndef QFUSE_LIB_TARGET_CUDA_ENGINEWRITER_H
#define QFUSE_LIB_TARGET_CUDA_ENGINEWRITER_H

#include "qfuse/Target/CUDA/Compile.h"

namespace qfuse::cuda {

/// Fills in the tensors, weights, arena and launches of `engine` from `module`
/// as `--convert-qfuse-to-gpu` leaves it. Launches refer to the `gpu.module`s
/// by their order.
mlir::LogicalResult writePlan(mlir::ModuleOp module, runtime::Engine &engine,
                              EngineInfo &info);

} // namespace qfuse::cuda

#endif // QFUSE_LIB_TARGET_CUDA_ENGINEWRITER_H
