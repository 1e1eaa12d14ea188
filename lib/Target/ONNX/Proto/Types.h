// ONNX's types as MLIR's, and back.

#ifndef QFUSE_LIB_TARGET_ONNX_PROTO_TYPES_H
#define QFUSE_LIB_TARGET_ONNX_PROTO_TYPES_H

#include "Node.h"
#include "mlir/IR/Types.h"

namespace qfuse::onnxio {

/// Null for strings and unknown types.
mlir::Type toElementType(mlir::MLIRContext *context, DataType type);

/// A tensor type, or `!qfuse.unknown`.
mlir::Type toType(mlir::MLIRContext *context, const Facts &facts);

/// The element type of a tensor, where codes count as their storage; else 0.
DataType getDataType(mlir::Type type);

Facts toFacts(mlir::Type type);

/// What an input's declaration promises.
Facts toFacts(const ValueInfoProto &info);

/// The declaration of a value of `type`, without a name.
ValueInfoProto toValueInfo(mlir::Type type);

} // namespace qfuse::onnxio

#endif // QFUSE_LIB_TARGET_ONNX_PROTO_TYPES_H
