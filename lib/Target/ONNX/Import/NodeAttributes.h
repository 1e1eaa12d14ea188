// A node's attributes as MLIR's, for code that cannot read protobuf.

#ifndef QFUSE_LIB_TARGET_ONNX_IMPORT_NODEATTRIBUTES_H
#define QFUSE_LIB_TARGET_ONNX_IMPORT_NODEATTRIBUTES_H

#include "Target/ONNX/Proto/Node.h"
#include "mlir/IR/Builders.h"

namespace qfuse::onnxio {

/// The dictionary that `onnxAttributesName` describes. Numbers, strings, lists
/// of numbers and tensors of one element are converted. Any other attribute
/// becomes a unit attribute.
mlir::DictionaryAttr convertAttributes(mlir::Builder &builder,
                                       const Node &node);

} // namespace qfuse::onnxio

#endif // QFUSE_LIB_TARGET_ONNX_IMPORT_NODEATTRIBUTES_H
