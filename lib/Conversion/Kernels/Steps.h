// What comes before and after the building of kernels.

#ifndef QFUSE_LIB_CONVERSION_KERNELS_STEPS_H
#define QFUSE_LIB_CONVERSION_KERNELS_STEPS_H

#include "mlir/IR/Block.h"

namespace qfuse::kernel {

/// Replaces each `opaque` and `pick` by ops of known meaning, or refuses it.
mlir::LogicalResult lowerForeignNodes(mlir::Block &body);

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
