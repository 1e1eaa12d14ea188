// What comes before and after the building of kernels.

#ifndef QFUSE_LIB_CONVERSION_KERNELS_STEPS_H
#define QFUSE_LIB_CONVERSION_KERNELS_STEPS_H

#include "Kernel/Transforms/Utilities.h"
#include "qfuse/Conversion/Kernels/Passes.h"
#include "qfuse/Target/ONNX/Raise.h"

namespace qfuse::kernel {

/// Whether the conversion rewrites `op`: an op of `qfuse`, or another dialect's
/// pointwise op.
bool isConverted(mlir::Operation *op);

/// Reports one error that lists all that keeps `body` from being compiled: the
/// nodes that could not be raised, and the types that kernels do not handle.
mlir::LogicalResult reportObstacles(mlir::Block &body,
                                    const UnraisedNodes &unraised,
                                    Coverage coverage);

/// Changes the converted ops of `body` from f16 to f32. All other ops keep
/// their types.
void widenHalves(mlir::Block &body);

/// Whether `value` holds FP8 or 4-bit codes that `lowerLowPrecision` takes.
bool isLowPrecision(mlir::Value value);

/// On a layer that reads FP8 codes: the factor for each channel of its result.
inline constexpr llvm::StringLiteral scalesAttrName = "qkernel.scales";

/// Changes the FP8 codes in `body` to f32 values, and has the layers read
/// those. Block-wise weights become floats, except those that a GPU's kernels
/// unpack.
void lowerLowPrecision(mlir::Block &body, Coverage coverage);

/// Splits off a norm's gain and bias and a reduction's dropping of axes, and
/// multiplies out a small power. Does nothing to other ops.
void expand(mlir::Operation *op);

/// Replaces a reduction, a norm, a gather or a scatter by kernels, or by a pool
/// that still needs its kernel.
void lowerTensorOp(mlir::Operation *op);

} // namespace qfuse::kernel

#endif // QFUSE_LIB_CONVERSION_KERNELS_STEPS_H
