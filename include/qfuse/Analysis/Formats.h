// What runtimes do with block-wise integers and with FP8. `explain` reports
// these cases and a pass repairs them, so both use these queries.

#ifndef QFUSE_ANALYSIS_FORMATS_H
#define QFUSE_ANALYSIS_FORMATS_H

#include "qfuse/Dialect/Ops.h"

namespace qfuse {

/// The Relu or Clip before `op`, or null. ONNX Runtime could delete that clamp,
/// because it wrongly assumes that `op` saturates at the clamp's bounds.
ClampOp findClampBefore(QuantizeFloat8Op op);

/// The Relu or Clip after `layer` that keeps ONNX Runtime from fusing the
/// layer's block-wise weight, or null. The runtime expects a quantizer behind
/// such a clamp if the clamp has a single reader.
ClampOp findClampAfter(MatMulOp layer);

/// Whether the codes are signed and all zero points are 0.
bool isSymmetric(DequantizeBlocksOp op);
/// Whether the scales are constants above zero.
bool hasPositiveScales(DequantizeBlocksOp op);

/// The weight of a product, as a matrix in blocks along the summed axis.
struct BlockedWeight {
  /// The weight of `layer`, or nothing if that weight has another form.
  static std::optional<BlockedWeight> of(MatMulOp layer);

  /// Whether ONNX Runtime makes one MatMulNBits of the product and the weight.
  bool fusesInOnnxRuntime() const;

  DequantizeBlocksOp source;
  /// Whether the weight is stored with the summed axis last.
  bool isTransposed = false;
};

} // namespace qfuse

#endif // QFUSE_ANALYSIS_FORMATS_H
