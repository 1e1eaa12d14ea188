// Reading and making constant tensors, whichever way a model stores them.

#ifndef QFUSE_DIALECT_CONSTANTS_H
#define QFUSE_DIALECT_CONSTANTS_H

#include "qfuse/Dialect/Ops.h"

#include <vector>

namespace qfuse {

/// Whether `value` is a constant, or a quantize or dequantize of one. This and
/// the readers below look through the arguments of a supergroup.
bool isConstant(mlir::Value value);

/// The codes of such a value in row-major order, if it holds codes.
std::optional<std::vector<int32_t>> readCodes(mlir::Value value);

/// Its floats, if it holds floats of at most 32 bits.
std::optional<std::vector<float>> readFloats(mlir::Value value);

/// The elements of a constant of integers, booleans or codes, extended by their
/// sign.
std::optional<std::vector<int64_t>> readIntegers(mlir::Value value);

/// A constant of integers, which are cut to the element type.
ConstantOp createConstant(mlir::OpBuilder &builder, mlir::Location location,
                          mlir::Type type, llvm::ArrayRef<int64_t> integers);
/// A constant of codes or of floats, which are rounded to the element type.
ConstantOp createConstant(mlir::OpBuilder &builder, mlir::Location location,
                          mlir::Type type, llvm::ArrayRef<int32_t> codes);
ConstantOp createConstant(mlir::OpBuilder &builder, mlir::Location location,
                          mlir::Type type, llvm::ArrayRef<float> floats);

/// The value of the float `type` that is nearest to `value`.
float roundTo(mlir::Type type, float value);

/// Calls `visit(begin, end, index)` for each run of row-major elements of
/// `shape` that share their `index` along `axis`. No axis gives one run.
void forEachRun(llvm::ArrayRef<int64_t> shape, std::optional<unsigned> axis,
                llvm::function_ref<void(size_t, size_t, size_t)> visit);

} // namespace qfuse

#endif // QFUSE_DIALECT_CONSTANTS_H
