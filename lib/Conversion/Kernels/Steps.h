// What comes before and after the building of kernels.

#ifndef QFUSE_LIB_CONVERSION_KERNELS_STEPS_H
#define QFUSE_LIB_CONVERSION_KERNELS_STEPS_H

#include "Kernel/Transforms/Utilities.h"
#include "qfuse/Conversion/Kernels/Passes.h"
#include "qfuse/Target/ONNX/Raise.h"

namespace qfuse::kernel {

/// Whether `op` is the conversion's to rewrite: an op of `qfuse`, or another
/// dialect's pointwise op.
bool isConverted(mlir::Operation *op);

/// Reports one error that lists all that keeps `body` from being compiled: the
/// nodes that could not be raised, and the types that kernels do not handle.
mlir::LogicalResult reportObstacles(mlir::Block &body,
                                    const UnraisedNodes &unraised,
                                    Coverage coverage);

/// Has the converted ops of `body` compute in f32 what they did in f16. All
/// other ops keep their types.
void widenHalves(mlir::Block &body);

/// Whether `value` holds FP8 or 4-bit codes that `lowerLowPrecision` takes.
bool isLowPrecision(mlir::Value value);

/// On a layer that reads FP8 codes: the factor for each channel of its result.
inline constexpr llvm::StringLiteral scalesAttrName = "qkernel.scales";

/// Has `body` hold its FP8 codes as f32, and its layers read those. Weights in
/// blocks become floats, except those that a GPU's kernels unpack.
void lowerLowPrecision(mlir::Block &body, Coverage coverage);

/// Splits off a norm's gain and bias and a reduction's dropping of axes, and
/// multiplies out a small power. Does nothing to other ops.
void expand(mlir::Operation *op);

/// Replaces a reduction, a norm, a gather or a scatter by kernels, or by a pool
/// that still needs its kernel.
void lowerTensorOp(mlir::Operation *op);

} // namespace qfuse::kernel

#endif // QFUSE_LIB_CONVERSION_KERNELS_STEPS_H
