// The element types of ONNX, and constant tensors in one plain form.

#ifndef QFUSE_LIB_TARGET_ONNX_PROTO_TENSOR_H
#define QFUSE_LIB_TARGET_ONNX_PROTO_TENSOR_H

#include "onnx-ml.pb.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/Error.h"

#include <memory>
#include <optional>

namespace qfuse::onnxio {

using onnx::AttributeProto;
using onnx::GraphProto;
using onnx::ModelProto;
using onnx::NodeProto;
using onnx::TensorProto;
using onnx::ValueInfoProto;

/// A `TensorProto::DataType`, or one that a later ONNX added. 0 is unknown.
using DataType = int32_t;

/// The width of an element; 0 for strings and unknown types.
unsigned getBits(DataType type);
/// Whether this is float16, bfloat16, float or double.
bool isFloat(DataType type);
/// Whether this is one of the two 8-bit floats that the dialect has ops for.
inline bool isFloat8(DataType type) {
  return type == TensorProto::FLOAT8E4M3FN || type == TensorProto::FLOAT8E5M2;
}
bool isSignedInteger(DataType type);
bool isUnsignedInteger(DataType type);
inline bool isInteger(DataType type) {
  return isSignedInteger(type) || isUnsignedInteger(type);
}
/// Returns 0 if ONNX has no such type.
DataType getIntegerType(unsigned bits, bool isSigned);

using Shape = llvm::SmallVector<int64_t, 4>;

/// An unknown extent. Equal to MLIR's.
inline constexpr int64_t dynamic = INT64_MIN;

/// The product of `extents`; `dynamic` if one is unknown or it overflows.
int64_t multiply(llvm::ArrayRef<int64_t> extents);

/// An error for the model's owner.
inline llvm::Error refuse(const llvm::Twine &message) {
  return llvm::createStringError(message);
}

/// Row-major elements, each in a whole number of bytes whose spare bits are
/// clear. Copies share the data.
struct Tensor {
  DataType type = 0;
  Shape shape;
  std::shared_ptr<std::string> data;

  static Tensor zeros(DataType type, llvm::ArrayRef<int64_t> shape);
  static Tensor ofIntegers(DataType type, llvm::ArrayRef<int64_t> shape,
                           llvm::ArrayRef<int64_t> values);
  static Tensor ofFloats(DataType type, llvm::ArrayRef<int64_t> shape,
                         llvm::ArrayRef<float> values);
  /// Checks `proto` and takes its data. The data must be inline, and `getBits`
  /// must know its type.
  static llvm::Expected<Tensor> take(TensorProto &proto);

  size_t getElementBytes() const { return (getBits(type) + 7) / 8; }
  size_t size() const { return data->size() / getElementBytes(); }

  /// For integers and booleans. Storing wraps around.
  int64_t getInteger(size_t index) const;
  void setInteger(size_t index, int64_t value);
  /// For the types of `isFloat`. Storing rounds to nearest.
  double getFloat(size_t index) const;
  void setFloat(size_t index, double value);

  void write(TensorProto &proto) const;
};

/// How many bytes of raw data `proto` needs, for a type with a width.
llvm::Expected<uint64_t> getRawSize(const TensorProto &proto);

/// Writes bytes that are laid out as in `Tensor`.
void writeTensor(DataType type, llvm::ArrayRef<int64_t> shape,
                 llvm::StringRef bytes, TensorProto &proto);

} // namespace qfuse::onnxio

#endif // QFUSE_LIB_TARGET_ONNX_PROTO_TENSOR_H
