// The lowering to integer kernels.

#ifndef QFUSE_CONVERSION_KERNELS_PASSES_H
#define QFUSE_CONVERSION_KERNELS_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace qfuse {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "qfuse/Conversion/Kernels/Passes.h.inc"

/// How much of its input the conversion must take.
enum class Coverage : uint8_t {
  /// Every op must become a kernel or a move, with static shapes.
  Whole,
  /// Ops of other dialects stay, and the first extent may be dynamic.
  Partial,
};

/// The work of `--convert-qfuse-to-kernels`, for passes that start from it.
mlir::LogicalResult convertToKernels(mlir::Operation *root, Coverage coverage);

/// Whether the samples of a batch cannot affect each other. That needs the
/// first extent of each argument and result to be its only dynamic one. No op
/// may mix the indices of that axis or read their number.
bool keepsSamplesApart(mlir::Block &body);

} // namespace qfuse

#endif // QFUSE_CONVERSION_KERNELS_PASSES_H
