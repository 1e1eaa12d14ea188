// The passes on kernels that every back end gains from.

#ifndef QFUSE_KERNEL_TRANSFORMS_PASSES_H
#define QFUSE_KERNEL_TRANSFORMS_PASSES_H

#include "mlir/Pass/Pass.h"

namespace qfuse::kernel {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "qfuse/Kernel/Transforms/Passes.h.inc"

/// Each function applies the pass of the same name to one block.
void foldConstants(mlir::Block &body);
void foldSlices(mlir::Block &body);
void hoistMaps(mlir::Block &body);
void mergeMaps(mlir::Block &body);
void nestConcats(mlir::Block &body);
void splitVolumes(mlir::Block &body);

/// Folds one op as `foldConstants` would. The op may be erased.
void evaluate(mlir::Operation *op);

} // namespace qfuse::kernel

#endif // QFUSE_KERNEL_TRANSFORMS_PASSES_H
