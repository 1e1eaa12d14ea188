// What a model's operator sets can say about codes.

#ifndef QFUSE_LIB_TARGET_ONNX_PROTO_OPSETS_H
#define QFUSE_LIB_TARGET_ONNX_PROTO_OPSETS_H

#include "Tensor.h"
#include "qfuse/Numerics/Quantizer.h"

namespace mlir {
class Operation;
} // namespace mlir

namespace qfuse {
class WindowAttr;
} // namespace qfuse

namespace qfuse::onnxio {

inline constexpr int64_t oldestOpset = 7, newestOpset = 29;

struct Opsets {
  /// 0 if the model does not import the standard domain.
  int64_t standard = 0;
  bool hasMicrosoft = false;
  /// Whether no op is to have an integer form.
  bool floatMoves = false;

  static Opsets of(const ModelProto &model);

  /// The domain whose QuantizeLinear and DequantizeLinear have such a grid.
  std::optional<llvm::StringRef>
  findQuantizationDomain(numerics::Storage storage, bool isPerAxis) const;

  /// Whether both the standard and ONNX Runtime's CPU provider define an op
  /// that commutes with quantization on these integers.
  bool hasIntegerForm(llvm::StringRef opType, numerics::Storage storage) const;
};

/// The IR version that came with an opset from 11 to 21.
inline int64_t getIrVersion(int64_t opset) {
  return opset >= 21 ? 10 : opset >= 19 ? 9 : opset >= 15 ? 8 : 7;
}

/// The first opset whose MaxPool or AveragePool has such a window.
int64_t getFirstOpset(llvm::StringRef poolType, WindowAttr window);

/// The ONNX op that a commuting op is written as; empty for any other op.
llvm::StringRef getCommutingOpType(mlir::Operation *op);

} // namespace qfuse::onnxio

#endif // QFUSE_LIB_TARGET_ONNX_PROTO_OPSETS_H
