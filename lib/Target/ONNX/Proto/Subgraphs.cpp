// Scopes of names in subgraphs. Recursion is bounded by the limit on nesting.

#include "Subgraphs.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringSet.h"

using namespace llvm;
using namespace qfuse;
using namespace qfuse::onnxio;

SmallVector<GraphProto *, 1> onnxio::getSubgraphs(AttributeProto &attribute) {
  SmallVector<GraphProto *, 1> graphs;
  if (attribute.has_g())
    graphs.push_back(attribute.mutable_g());
  for (GraphProto &graph : *attribute.mutable_graphs())
    graphs.push_back(&graph);
  return graphs;
}

bool onnxio::hasSubgraphs(const NodeProto &node) {
  return any_of(node.attribute(), [](const AttributeProto &attribute) {
    return attribute.has_g() || !attribute.graphs().empty();
  });
}

namespace {
struct NameWalker {
  function_ref<void(std::string &, NameRole)> visit;
  /// How many of the open subgraphs define each name.
  StringMap<unsigned> definitions;

  void use(std::string &name, NameRole otherwise) {
    if (!name.empty())
      visit(name, definitions.lookup(name) ? NameRole::Local : otherwise);
  }

  void walk(NodeProto &node) {
    for (AttributeProto &attribute : *node.mutable_attribute())
      for (GraphProto *graph : getSubgraphs(attribute))
        walk(*graph);
  }

  void walk(GraphProto &graph) {
    SmallVector<unsigned *> scope;
    auto define = [&](std::string &name) {
      ++*scope.emplace_back(&definitions[name]);
      use(name, NameRole::Local);
    };
    for (ValueInfoProto &input : *graph.mutable_input())
      define(*input.mutable_name());
    for (TensorProto &tensor : *graph.mutable_initializer())
      define(*tensor.mutable_name());
    for (onnx::SparseTensorProto &sparse : *graph.mutable_sparse_initializer())
      define(*sparse.mutable_values()->mutable_name());
    for (NodeProto &node : *graph.mutable_node())
      for_each(*node.mutable_output(), define);

    for (NodeProto &node : *graph.mutable_node()) {
      for (std::string &name : *node.mutable_input())
        use(name, NameRole::Captured);
      walk(node);
    }
    for (ValueInfoProto &output : *graph.mutable_output())
      use(*output.mutable_name(), NameRole::Captured);
    for (ValueInfoProto &info : *graph.mutable_value_info())
      use(*info.mutable_name(), NameRole::Mentioned);
    for (unsigned *count : scope)
      --*count;
  }
};
} // namespace

void onnxio::visitSubgraphNames(
    NodeProto &node, function_ref<void(std::string &, NameRole)> visit) {
  NameWalker{visit}.walk(node);
}

std::vector<std::string> onnxio::getCaptures(NodeProto &node) {
  std::vector<std::string> captures;
  StringSet<> seen;
  visitSubgraphNames(node, [&](const std::string &name, NameRole role) {
    if (role == NameRole::Captured && seen.insert(name).second)
      captures.push_back(name);
  });
  return captures;
}
