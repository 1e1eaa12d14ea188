// From scheduled launches to kernel functions.

#ifndef QFUSE_CONVERSION_GPU_EMITLAUNCHES_H
#define QFUSE_CONVERSION_GPU_EMITLAUNCHES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "qfuse/Codegen/Architecture.h"

namespace qfuse::cuda {

/// Replaces each `qkernel.launch` of `host` by a `gpu.launch_func`. `onKernel`
/// is called with the `gpu.module` of each new kernel, and may empty that
/// module.
mlir::LogicalResult
emitLaunches(mlir::func::FuncOp host, const Architecture &architecture,
             llvm::function_ref<void(mlir::Operation *)> onKernel = {});

} // namespace qfuse::cuda

#endif // QFUSE_CONVERSION_GPU_EMITLAUNCHES_H
