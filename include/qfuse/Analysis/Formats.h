// What runtimes make of integers in blocks and of 8-bit floats. A pass repairs
// what `explain` reports, so both ask here.

#ifndef QFUSE_ANALYSIS_FORMATS_H
#define QFUSE_ANALYSIS_FORMATS_H

#include "qfuse/Dialect/Ops.h"

namespace qfuse {

/// The Relu or Clip that ONNX Runtime could delete, in the belief that `op`
/// saturates where it does. Null if there is none.
ClampOp findClampBefore(QuantizeFloat8Op op);

/// The Relu or Clip after `layer` that keeps ONNX Runtime from fusing a weight
/// in blocks: it expects a quantizer behind one that has a single reader.
ClampOp findClampAfter(MatMulOp layer);

/// Whether the codes are signed, and no zero point is other than 0.
bool isSymmetric(DequantizeBlocksOp op);
/// Whether the scales are constants above zero.
bool hasPositiveScales(DequantizeBlocksOp op);

/// The weight of a product, as a matrix in blocks along the summed axis.
struct BlockedWeight {
  /// Nothing for any other weight.
  static std::optional<BlockedWeight> of(MatMulOp layer);

  /// Whether ONNX Runtime makes one MatMulNBits of the product and the weight.
  bool fusesInOnnxRuntime() const;

  DequantizeBlocksOp source;
  /// Whether it is stored with the summed axis last.
  bool isTransposed = false;
};

} // namespace qfuse

#endif // QFUSE_ANALYSIS_FORMATS_H
