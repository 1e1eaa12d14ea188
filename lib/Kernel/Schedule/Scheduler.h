// Launches the kernels that compute a model.

#ifndef QFUSE_LIB_KERNEL_SCHEDULE_SCHEDULER_H
#define QFUSE_LIB_KERNEL_SCHEDULE_SCHEDULER_H

#include "Codegen/Gemm/Tiles.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "qfuse/Conversion/GPU/Passes.h"

namespace qfuse::cuda {

/// Replaces `model`, which is in integer form, by its kernels and launches.
mlir::LogicalResult schedule(mlir::func::FuncOp model, const TileChooser &tiles,
                             const ConvertToGPUPassOptions &options);

} // namespace qfuse::cuda

#endif // QFUSE_LIB_KERNEL_SCHEDULE_SCHEDULER_H
