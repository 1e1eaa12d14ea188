// Reading and making constant tensors, whichever way a model stores them.

#ifndef QFUSE_DIALECT_CONSTANTS_H
#define QFUSE_DIALECT_CONSTANTS_H

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "qfuse/Dialect/Ops.h"

#include <vector>

namespace qfuse {

/// Whether `value` is a constant, or a quantize or dequantize of one. A
/// constant is a dense tensor from a constant-like op of any dialect, perhaps
/// behind a `quant.scast`. This function and the readers below look through the
/// arguments of a supergroup.
bool isConstant(mlir::Value value);

/// The codes of a constant `value` in row-major order, if it holds codes.
std::optional<std::vector<int32_t>> readCodes(mlir::Value value);

/// The floats of a constant `value`, if it holds floats of at most 32 bits.
std::optional<std::vector<float>> readFloats(mlir::Value value);

/// The elements of a constant of integers, booleans or codes, extended by their
/// sign.
std::optional<std::vector<int64_t>> readIntegers(mlir::Value value);

/// The one element of a constant of numbers, or the value of all its elements.
std::optional<double> readSplat(mlir::Value value);

/// The elements in row-major order, each in a whole number of bytes. The result
/// may point into `scratch`.
llvm::ArrayRef<char> getBytes(mlir::ElementsAttr elements,
                              llvm::SmallVectorImpl<char> &scratch);

/// Whether the printer has left out the data of `elements`.
bool isElided(mlir::ElementsAttr elements);
/// Reports an error if a `qfuse.constant` inside `root` is elided.
mlir::LogicalResult checkNotElided(mlir::Operation *root);

/// Copies another dialect's constant `value` into a `qfuse.constant`. Returns
/// null if `value` is no such constant.
ConstantOp adoptConstant(mlir::OpBuilder &builder, mlir::Value value);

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

/// The row-major `elements` of `shape`, with their axes put in `order`.
template <typename Element>
std::vector<Element> permuteElements(llvm::ArrayRef<Element> elements,
                                     llvm::ArrayRef<int64_t> shape,
                                     llvm::ArrayRef<int64_t> order) {
  llvm::SmallVector<int64_t> strides = mlir::computeStrides(shape),
                             index(shape.size());
  std::vector<Element> moved(elements.size());
  int64_t source = 0;
  for (Element &element : moved) {
    element = elements[source];
    for (int64_t axis : llvm::reverse(order)) {
      source += strides[axis];
      if (++index[axis] < shape[axis])
        break;
      source -= strides[axis] * std::exchange(index[axis], 0);
    }
  }
  return moved;
}

} // namespace qfuse

#endif // QFUSE_DIALECT_CONSTANTS_H
