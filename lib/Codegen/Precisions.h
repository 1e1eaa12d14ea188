// The floats in which layers multiply.

#ifndef QFUSE_CODEGEN_PRECISIONS_H
#define QFUSE_CODEGEN_PRECISIONS_H

#include "qfuse/Kernel/IR/Ops.h"

namespace qfuse::cuda {

/// Whether `element` is a float of under 32 bits.
inline bool isNarrowFloat(mlir::Type element) {
  return llvm::isa<mlir::FloatType>(element) && !element.isF32();
}

struct Precisions {
  /// Whether the user allows halves for any layer, and whether the GPU's tensor
  /// cores take FP8.
  bool float16 = false, float8 = false;

  /// The narrow float in which `layer` takes its input (0) or weight (1). Null
  /// for codes and for f32.
  mlir::Type getFactorType(mlir::Operation *layer, unsigned operand) const {
    auto input = llvm::cast<mlir::ShapedType>(layer->getOperand(0).getType());
    mlir::Type half = mlir::Float16Type::get(layer->getContext());
    if (!input.getElementType().isF32())
      return {};
    // A half holds any FP8 value.
    if (kernel::getFloat8Type(layer, 0) && kernel::getFloat8Type(layer, 1))
      return float8 ? kernel::getFloat8Type(layer, operand) : half;
    return float16 && !layer->hasAttr(QFuseDialect::keepsFloat32AttrName)
               ? half
               : nullptr;
  }
};

} // namespace qfuse::cuda

#endif // QFUSE_CODEGEN_PRECISIONS_H
