// The *records*: attributes in which import leaves for export what the passes
// ignore. Each may be missing. Protobuf messages are stored serialized, as
// strings.

#ifndef QFUSE_LIB_TARGET_ONNX_PROTO_RECORDS_H
#define QFUSE_LIB_TARGET_ONNX_PROTO_RECORDS_H

#include "qfuse/Target/ONNX/Raise.h"

namespace qfuse::onnxio::record {

/// On the module: the version of the standard domain.
inline constexpr llvm::StringLiteral opset = onnxOpsetName;
/// On the module: the ModelProto without the main graph's nodes and tensors.
inline constexpr llvm::StringLiteral model = "onnx.model";

/// On the module: the names of the inputs that have become constants.
inline constexpr llvm::StringLiteral frozen = "onnx.frozen";
/// On the module: the names of the layers that were in one runtime's own
/// format.
inline constexpr llvm::StringLiteral standardized = "onnx.standardized";

/// On the module: ops on codes are written as DQ, op, Q.
inline constexpr llvm::StringLiteral floatMoves = "onnx.float_moves";
/// On an op that was a QLinearConv or the like.
inline constexpr llvm::StringLiteral qoperator = "onnx.qoperator";

/// On an argument or result: its ValueInfoProto, if the type does not imply it.
/// On an opaque op: one per result, for types that only the file states.
inline constexpr llvm::StringLiteral info = "onnx.info";
/// On an argument that a caller may leave out, or on an opaque op that stands
/// for a constant: a GraphProto with that one initializer.
inline constexpr llvm::StringLiteral initializer = "onnx.initializer";

/// On any op: a NodeProto with the node's doc string and metadata.
inline constexpr llvm::StringLiteral notes = "onnx.notes";
/// On an op that was raised from other nodes: a GraphProto with those nodes,
/// named after the op.
inline constexpr llvm::StringLiteral spelling = "onnx.spelling";
/// On a norm or a reduction: its axes as the node counted them.
inline constexpr llvm::StringLiteral axes = "onnx.axes";
/// On an FP8 quantize or dequantize: the name of its zero point.
inline constexpr llvm::StringLiteral zeroPoint = "onnx.zero_point";
/// On a reshape that was a Flatten.
inline constexpr llvm::StringLiteral flatten = "onnx.flatten";

/// The `node` of an opaque or pick op is its NodeProto, with this in place of
/// each name of an input or output that is not left out.
inline constexpr const char *anyName = "_";

} // namespace qfuse::onnxio::record

#endif // QFUSE_LIB_TARGET_ONNX_PROTO_RECORDS_H
