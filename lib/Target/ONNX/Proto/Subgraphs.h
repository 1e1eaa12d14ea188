// The names inside the subgraphs of a node such as If or Loop.

#ifndef QFUSE_LIB_TARGET_ONNX_PROTO_SUBGRAPHS_H
#define QFUSE_LIB_TARGET_ONNX_PROTO_SUBGRAPHS_H

#include "Tensor.h"
#include "llvm/ADT/STLFunctionalExtras.h"

namespace qfuse::onnxio {

llvm::SmallVector<GraphProto *, 1> getSubgraphs(AttributeProto &attribute);
bool hasSubgraphs(const NodeProto &node);

enum class NameRole {
  /// Defined in one of the subgraphs around this place.
  Local,
  /// Read from outside the node.
  Captured,
  /// Not local, and only annotated.
  Mentioned,
};

/// Visits each place where a tensor's name stands. `visit` may change it.
void visitSubgraphNames(
    NodeProto &node, llvm::function_ref<void(std::string &, NameRole)> visit);

/// The captured names, each once, in the order in which they first appear.
std::vector<std::string> getCaptures(NodeProto &node);

} // namespace qfuse::onnxio

#endif // QFUSE_LIB_TARGET_ONNX_PROTO_SUBGRAPHS_H
