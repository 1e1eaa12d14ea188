// Finding the three kernels of attention that one kernel can compute.

#ifndef QFUSE_LIB_CODEGEN_ATTENTION_ATTENTION_H
#define QFUSE_LIB_CODEGEN_ATTENTION_ATTENTION_H

#include "Codegen/Precisions.h"

namespace qfuse::cuda {

/// `softmax(queries x keys) x values`, where nothing else reads the scores or
/// the probabilities. Both products may have any epilogue, such as a mask.
struct Attention {
  /// The most channels of a head.
  static constexpr int64_t maxChannels = 128;

  /// The attention that `op` is a part of. Products of f32 do not count.
  static std::optional<Attention> find(mlir::Operation *op,
                                       Precisions precisions);

  /// The axis of the second operand of `product` that has a head's channels.
  unsigned getChannelAxis(kernel::MatMulOp product) const;

  /// The scale of the probabilities, if `softmax` rounds them to FP8.
  static std::optional<float> getFloat8Scale(kernel::NormalizeOp softmax);

  kernel::MatMulOp scores;
  kernel::NormalizeOp softmax;
  kernel::MatMulOp mix;
};

} // namespace qfuse::cuda

#endif // QFUSE_LIB_CODEGEN_ATTENTION_ATTENTION_H
