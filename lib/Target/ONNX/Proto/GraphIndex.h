// Who defines and who reads each name of a graph, and an order for its nodes.

#ifndef QFUSE_LIB_TARGET_ONNX_PROTO_GRAPHINDEX_H
#define QFUSE_LIB_TARGET_ONNX_PROTO_GRAPHINDEX_H

#include "Tensor.h"
#include "llvm/ADT/CachedHashString.h"
#include "llvm/ADT/DenseMap.h"

namespace qfuse::onnxio {

/// Numbers the tensors of a graph, which must outlive it.
class GraphIndex {
public:
  /// Fails unless each name that is read has one definition, and there is no
  /// cycle.
  static llvm::Expected<GraphIndex> build(GraphProto &graph);

  /// Each node after those that it reads. A sorted graph keeps its order.
  llvm::ArrayRef<NodeProto *> getOrder() const { return order; }

  size_t size() const { return tensors.size(); }
  std::optional<unsigned> find(llvm::StringRef name) const;
  /// Whether a node, a subgraph or the graph's outputs read the tensor.
  bool isRead(unsigned tensor) const { return tensors[tensor].isRead; }

  /// Numbers one more tensor, whose name must be new.
  void add(llvm::StringRef name);

private:
  static constexpr int noNode = -1;
  struct Entry {
    int producer = noNode;
    bool isRead = false;
  };

  llvm::Error define(GraphProto &graph);
  llvm::Error sort(GraphProto &graph);

  llvm::DenseMap<llvm::CachedHashStringRef, unsigned> numbers;
  std::vector<Entry> tensors;
  std::vector<NodeProto *> order;
};

} // namespace qfuse::onnxio

#endif // QFUSE_LIB_TARGET_ONNX_PROTO_GRAPHINDEX_H
