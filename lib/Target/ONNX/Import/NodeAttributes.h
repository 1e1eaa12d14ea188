// A node's attributes as MLIR's, for code that cannot read protobuf.

#ifndef QFUSE_LIB_TARGET_ONNX_IMPORT_NODEATTRIBUTES_H
#define QFUSE_LIB_TARGET_ONNX_IMPORT_NODEATTRIBUTES_H

#include "Target/ONNX/Proto/Node.h"
#include "mlir/IR/Builders.h"

namespace qfuse::onnxio {

/// The dictionary that `onnxAttributesName` describes. An attribute that is no
/// number, string, list of numbers or tensor of one element is a unit.
mlir::DictionaryAttr convertAttributes(mlir::Builder &builder,
                                       const Node &node);

} // namespace qfuse::onnxio

#endif // QFUSE_LIB_TARGET_ONNX_IMPORT_NODEATTRIBUTES_H
