// The attributes that qfuse has been told of, for the ops that it looks into.

#ifndef QFUSE_LIB_TARGET_ONNX_PROTO_KNOWNATTRIBUTES_H
#define QFUSE_LIB_TARGET_ONNX_PROTO_KNOWNATTRIBUTES_H

#include "Tensor.h"

namespace qfuse::onnxio {

/// Whether `node` has an attribute that qfuse does not know. A later opset may
/// have added one that changes what the op computes, so nothing can be assumed
/// about such a node.
bool hasUnknownAttribute(const NodeProto &node);

} // namespace qfuse::onnxio

#endif // QFUSE_LIB_TARGET_ONNX_PROTO_KNOWNATTRIBUTES_H
