// Nodes of ONNX that a pass adds although the dialect does not model them.

#ifndef QFUSE_LIB_TRANSFORMS_RUNTIMENODES_H
#define QFUSE_LIB_TRANSFORMS_RUNTIMENODES_H

#include "qfuse/Dialect/Ops.h"
#include "qfuse/Target/ONNX/Raise.h"

namespace qfuse {

/// An opaque op without a record, which export writes from `attributes`.
inline OpaqueOp
createNode(mlir::OpBuilder &builder, mlir::Location location,
           mlir::TypeRange types, llvm::StringRef opType,
           mlir::ValueRange inputs,
           llvm::ArrayRef<mlir::NamedAttribute> attributes = {}) {
  auto op = OpaqueOp::create(builder, location, types, opType, inputs,
                             mlir::Attribute());
  op->setDiscardableAttr(onnxAttributesName,
                         builder.getDictionaryAttr(attributes));
  return op;
}

/// Has `op` count as one quantized layer.
inline void markAsQuantizedLayer(OpaqueOp op) {
  op->setDiscardableAttr(QFuseDialect::layersAttrName,
                         mlir::DenseI64ArrayAttr::get(op.getContext(), {0, 1}));
}

} // namespace qfuse

#endif // QFUSE_LIB_TRANSFORMS_RUNTIMENODES_H
