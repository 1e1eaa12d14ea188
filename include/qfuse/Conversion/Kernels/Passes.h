// The lowering to integer kernels.

#ifndef QFUSE_CONVERSION_KERNELS_PASSES_H
#define QFUSE_CONVERSION_KERNELS_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace qfuse {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "qfuse/Conversion/Kernels/Passes.h.inc"

/// The work of `--convert-qfuse-to-kernels`, for passes that start from it.
mlir::LogicalResult convertToKernels(mlir::ModuleOp module);

/// Rewrites the convolutions and pools of three spatial axes among the kernels
/// of `body` as ones of two, and as generic kernels.
void splitVolumes(mlir::Block &body);

} // namespace qfuse

#endif // QFUSE_CONVERSION_KERNELS_PASSES_H
