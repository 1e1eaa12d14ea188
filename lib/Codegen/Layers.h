// Reading a layer and the kernels that it computes on its way.

#ifndef QFUSE_CODEGEN_LAYERS_H
#define QFUSE_CODEGEN_LAYERS_H

#include "Depthwise/Depthwise.h"

namespace qfuse::cuda {

/// Marks an *inner* kernel: one that its only reader computes on its way, so
/// that its result is never stored.
inline constexpr llvm::StringLiteral innerAttrName = "qkernel.inner";
/// Whether `op` has that attribute, and one reader that can compute it.
bool isInner(mlir::Operation *op);
/// The axis along which `reader` takes runs of the kernel that it computes.
unsigned getInnerAxis(mlir::Operation *reader);

/// Whether `op` convolves each channel of an image by itself.
bool isDepthwise(mlir::Operation *op);

/// Whether `last` and the kernel that it computes make a `FusedKernel`.
inline bool endsFusedKernel(mlir::Operation *last) {
  return isDepthwise(last) || llvm::isa<kernel::SumPoolOp>(last);
}

/// Reads a layer with its inner kernels. The callbacks let it work both in a
/// task and before there are buffers. Errors are reported on the ops.
struct LayerReader {
  /// The view of an operand whose channels are on an axis.
  llvm::function_ref<View(mlir::Value, unsigned)> getView;
  llvm::function_ref<Operands(mlir::Operation *, unsigned)> getOperands;
  const Architecture &architecture;

  /// `last` is a convolution or a product with constant weights, or a pool
  /// behind one. It computes the `inner` kernels before it. If those kernels
  /// are not supported, `computesRows` is false for the result.
  mlir::FailureOr<Gemm> read(mlir::Operation *last, unsigned inner) const;
  /// `last` is a depthwise convolution or a sum pool, and computes the
  /// convolution before it. Returns null if that pair is not supported.
  mlir::FailureOr<std::unique_ptr<FusedKernel>>
  readFused(mlir::Operation *last, const Operands &operands) const;

private:
  /// The depthwise convolution `conv`, and its expansion if it `expands`.
  mlir::FailureOr<DepthwiseLayers> readDepthwise(mlir::Operation *conv,
                                                 bool expands) const;
  /// Without `isStored`, the layer's input has no buffer.
  mlir::FailureOr<Gemm> readAlone(mlir::Operation *layer, bool isStored) const;
  mlir::FailureOr<InnerLayer> asInner(mlir::Operation *layer,
                                      mlir::FailureOr<Gemm> gemm) const;
};

} // namespace qfuse::cuda

#endif // QFUSE_CODEGEN_LAYERS_H
