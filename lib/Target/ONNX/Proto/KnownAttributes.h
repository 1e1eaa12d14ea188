// The attributes that qfuse has been told of, for the ops that it looks into.

#ifndef QFUSE_LIB_TARGET_ONNX_PROTO_KNOWNATTRIBUTES_H
#define QFUSE_LIB_TARGET_ONNX_PROTO_KNOWNATTRIBUTES_H

#include "Tensor.h"

namespace qfuse::onnxio {

/// A later opset may give an op an attribute that changes what it computes.
/// Nothing can then be assumed of the node.
bool hasUnknownAttribute(const NodeProto &node);

} // namespace qfuse::onnxio

#endif // QFUSE_LIB_TARGET_ONNX_PROTO_KNOWNATTRIBUTES_H
