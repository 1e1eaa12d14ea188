// Counting what a fused model would launch.

#ifndef QFUSE_ANALYSIS_KERNELCOUNTS_H
#define QFUSE_ANALYSIS_KERNELCOUNTS_H

#include <cstddef>

namespace mlir {
class Block;
} // namespace mlir

namespace qfuse {

struct KernelCounts {
  /// Supergroups, and other ops that move or compute activations.
  size_t kernels = 0;
  /// The kernels that only quantize or dequantize.
  size_t conversions = 0;
  /// Convolutions and matrix products, and the layers in opaque ops.
  size_t layers = 0;
  /// The layers with an input or a weight that is not quantized.
  size_t floatLayers = 0;
};

/// Counts a block in which supergroups have been formed.
KernelCounts countKernels(mlir::Block &block);

} // namespace qfuse

#endif // QFUSE_ANALYSIS_KERNELCOUNTS_H
