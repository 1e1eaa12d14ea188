// What comes before and after the building of kernels.

#ifndef QFUSE_LIB_CONVERSION_KERNELS_STEPS_H
#define QFUSE_LIB_CONVERSION_KERNELS_STEPS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Builders.h"
#include "qfuse/Target/ONNX/Raise.h"

namespace qfuse::kernel {

/// Reports one error that lists all that keeps `function` from being compiled:
/// the nodes that could not be raised, and the types that kernels do not
/// handle.
mlir::LogicalResult reportObstacles(mlir::func::FuncOp function,
                                    const UnraisedNodes &unraised);

/// Has `body` compute in f32 what it did in f16. Its arguments and results keep
/// their types.
void widenHalves(mlir::Block &body);

/// Replaces a reduction, a norm, a gather or a scatter by kernels, or by a pool
/// that still needs its kernel.
void lowerTensorOp(mlir::Operation *op);

/// Replaces a map, a generic kernel or an op that moves data by its results, if
/// its operands are constants and that neither takes long nor stores much more.
void evaluate(mlir::Operation *op);

void eraseDeadOps(mlir::Block &body);

/// `value` in another shape, if it has not that one already.
mlir::Value reshape(mlir::ImplicitLocOpBuilder &builder, mlir::Value value,
                    llvm::ArrayRef<int64_t> shape);

/// Where an integer convolution reads a concat of strided slices that make up
/// one image, makes it read that image with a wider filter. No value changes.
void foldSlices(mlir::Block &body);

/// Joins each map to a kernel of its shape that it reads, where the order of
/// the ops allows it. No value changes.
void mergeMaps(mlir::Block &body);

/// Where a concat starts with all inputs of an earlier one, makes it start with
/// that one's result. The two can then share their memory.
void nestConcats(mlir::Block &body);

} // namespace qfuse::kernel

#endif // QFUSE_LIB_CONVERSION_KERNELS_STEPS_H
