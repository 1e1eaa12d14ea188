// Reading the values that the ops of LowPrecisionOps.td stand for.

#ifndef QFUSE_DIALECT_LOWPRECISION_H
#define QFUSE_DIALECT_LOWPRECISION_H

#include "qfuse/Dialect/Ops.h"

#include <vector>

namespace qfuse {

/// Whether `op` dequantizes blocks or 8-bit floats. `op` may be null.
inline bool isLowPrecisionDequantize(mlir::Operation *op) {
  return llvm::isa_and_present<DequantizeBlocksOp, DequantizeFloat8Op>(op);
}

/// Whether `op` is such a dequantize, and all its operands are constants.
bool isLowPrecisionWeight(mlir::Operation *op);

/// The row-major values of a constant of 8-bit floats, unless it is elided.
std::optional<std::vector<float>> readFloat8Codes(ConstantOp codes);

/// The result of a low-precision dequantize as row-major floats, if all its
/// operands are constants.
std::optional<std::vector<float>> readLowPrecision(mlir::Operation *op);

} // namespace qfuse

#endif // QFUSE_DIALECT_LOWPRECISION_H
