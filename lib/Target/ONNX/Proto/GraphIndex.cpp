// Checks the names of a graph and sorts its nodes.

#include "GraphIndex.h"

#include "Node.h"
#include "Subgraphs.h"
#include "llvm/ADT/STLExtras.h"

using namespace llvm;
using namespace qfuse::onnxio;

Expected<GraphIndex> GraphIndex::build(GraphProto &graph) {
  GraphIndex index;
  if (Error error = index.define(graph))
    return error;
  for (const ValueInfoProto &output : graph.output()) {
    std::optional<unsigned> tensor = index.find(output.name());
    if (!tensor)
      return refuse("nothing defines the output '" + output.name() + "'");
    index.tensors[*tensor].isRead = true;
  }
  if (Error error = index.sort(graph))
    return error;
  return index;
}

std::optional<unsigned> GraphIndex::find(StringRef name) const {
  auto found = numbers.find(CachedHashStringRef(name));
  return found == numbers.end() ? std::nullopt : std::optional(found->second);
}

void GraphIndex::add(StringRef name) {
  numbers[CachedHashStringRef(name)] = tensors.size();
  tensors.push_back({.isRead = true});
}

Error GraphIndex::define(GraphProto &graph) {
  numbers.reserve(graph.initializer_size() + graph.node_size());
  auto define = [&](StringRef name, int producer = noNode) -> Error {
    if (name.empty())
      return refuse("an input or initializer has no name");
    if (!numbers.try_emplace(CachedHashStringRef(name), tensors.size()).second)
      return refuse("the tensor '" + name + "' is defined twice");
    tensors.push_back({producer});
    return Error::success();
  };

  for (const TensorProto &tensor : graph.initializer())
    if (Error error = define(tensor.name()))
      return error;
  for (const onnx::SparseTensorProto &sparse : graph.sparse_initializer())
    if (Error error = define(sparse.values().name()))
      return error;
  // An initializer may be listed as an input, once.
  std::vector<bool> isListed(tensors.size());
  for (const ValueInfoProto &input : graph.input()) {
    std::optional<unsigned> tensor = find(input.name());
    if (tensor && *tensor < isListed.size() && !isListed[*tensor])
      isListed[*tensor] = true;
    else if (Error error = define(input.name()))
      return error;
  }
  for (auto [number, node] : enumerate(graph.node()))
    for (const std::string &name : node.output())
      if (!name.empty())
        if (Error error = define(name, number))
          return error;
  return Error::success();
}

/// A depth-first search on an explicit stack.
Error GraphIndex::sort(GraphProto &graph) {
  enum class State : char { New, Open, Done };
  std::vector<State> states(graph.node_size(), State::New);
  std::vector<int> stack, sorted;
  std::vector<SmallVector<unsigned, 4>> reads(graph.node_size());

  auto read = [&](int reader, StringRef name) -> Error {
    const NodeProto &node = graph.node(reader);
    std::optional<unsigned> tensor = find(name);
    if (!tensor)
      return refuse(describe(node) + " reads '" + name +
                    "', which nothing defines");
    reads[reader].push_back(*tensor);
    int producer = tensors[*tensor].producer;
    if (producer == noNode || states[producer] == State::Done)
      return Error::success();
    if (states[producer] == State::Open)
      return refuse("the graph has a cycle: " + describe(node) + " reads '" +
                    name + "', which depends on it");
    stack.push_back(producer);
    return Error::success();
  };

  for (int root = 0; root < graph.node_size(); ++root) {
    for (stack.push_back(root); !stack.empty();) {
      int number = stack.back();
      NodeProto &node = *graph.mutable_node(number);
      State &state = states[number];
      if (state != State::New) {
        if (std::exchange(state, State::Done) == State::Open)
          sorted.push_back(number);
        stack.pop_back();
        continue;
      }
      state = State::Open;
      for (const std::string &name : getCaptures(node))
        if (Error error = read(number, name))
          return error;
      for (const std::string &name : reverse(node.input()))
        if (!name.empty())
          if (Error error = read(number, name))
            return error;
    }
  }

  // Standard nodes have no effects, so one that no output needs is left out.
  std::vector<bool> isNeeded(graph.node_size());
  for (const Entry &tensor : tensors)
    if (tensor.isRead && tensor.producer != noNode)
      isNeeded[tensor.producer] = true;
  for (int number : reverse(sorted)) {
    if (!isNeeded[number] && isStandardDomain(graph.node(number).domain()))
      continue;
    order.push_back(graph.mutable_node(number));
    for (unsigned tensor : reads[number]) {
      tensors[tensor].isRead = true;
      if (tensors[tensor].producer != noNode)
        isNeeded[tensors[tensor].producer] = true;
    }
  }
  std::ranges::reverse(order);
  return Error::success();
}
