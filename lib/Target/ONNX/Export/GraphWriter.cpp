// Gives every tensor and node a name of its own, the same on every run.

#include "GraphWriter.h"

#include "Target/ONNX/Proto/Subgraphs.h"
#include "llvm/ADT/STLExtras.h"

using namespace llvm;
using namespace qfuse::onnxio;
using google::protobuf::Arena;

Slot GraphWriter::addTensor(StringRef wanted, StringRef fallback) {
  tensors.push_back({.name = wanted.empty() ? fallback : wanted,
                     .isWanted = !wanted.empty()});
  return static_cast<Slot>(tensors.size() - 1);
}

Slot GraphWriter::deriveTensor(Slot base, StringRef suffix) {
  tensors.push_back({suffix, base});
  return static_cast<Slot>(tensors.size() - 1);
}

bool GraphWriter::require(Slot slot, StringRef name) {
  Entry &entry = get(slot);
  if (entry.isSettled)
    return entry.name == name;
  entry.name = name;
  entry.isSettled = true;
  outerNames.claim(name);
  return true;
}

TensorProto &GraphWriter::define(Slot slot) {
  return *(get(slot).dense =
               Arena::CreateMessage<TensorProto>(graph.GetArena()));
}

onnx::SparseTensorProto &GraphWriter::defineSparse(Slot slot) {
  return *(get(slot).sparse =
               Arena::CreateMessage<onnx::SparseTensorProto>(graph.GetArena()));
}

void GraphWriter::annotate(Slot slot, ValueInfoProto info) {
  // An output has a declaration already.
  if (get(slot).isSettled)
    return;
  annotated.push_back(slot);
  *graph.add_value_info() = std::move(info);
}

NodeProto &GraphWriter::addNode(StringRef opType, ArrayRef<Slot> inputs,
                                ArrayRef<Slot> outputs,
                                ArrayRef<Slot> captures) {
  wirings.push_back({static_cast<unsigned>(slots.size()),
                     static_cast<unsigned>(inputs.size()),
                     static_cast<unsigned>(outputs.size()),
                     static_cast<unsigned>(captures.size())});
  append_range(slots, concat<const Slot>(inputs, outputs, captures));
  NodeProto &node = *graph.add_node();
  node.set_op_type(opType.data(), opType.size());
  return node;
}

StringRef GraphWriter::makeName(const Twine &base) {
  return outerNames.make(
      base, [&](StringRef name) { return innerNames.contains(name); });
}

void GraphWriter::nameTensors() {
  for (NodeProto &node : *graph.mutable_node())
    visitSubgraphNames(node, [&](const std::string &name, NameRole role) {
      if (role != NameRole::Captured)
        innerNames.claim(name);
    });
  for (Entry &entry : tensors)
    if (!entry.isSettled && entry.isWanted)
      entry.isSettled = outerNames.claim(entry.name);
  for (Entry &entry : drop_begin(tensors))
    if (!entry.isSettled)
      entry.name = makeName(get(entry.base).name + entry.name);
}

/// A pass may give a new Q or DQ the name of the layer next to it, so these two
/// choose last.
void GraphWriter::nameNodes() {
  UniqueNames names;
  std::vector<bool> isSettled(graph.node_size());
  for (bool isCast : {false, true})
    for (auto [number, node] : enumerate(graph.node()))
      if (!node.name().empty() &&
          StringRef(node.op_type()).ends_with("uantizeLinear") == isCast)
        isSettled[number] = names.claim(node.name());
  for (auto [number, node] : enumerate(*graph.mutable_node())) {
    if (isSettled[number])
      continue;
    bool hasOutput = node.output_size() && !node.output(0).empty();
    node.set_name(names
                      .make(!node.name().empty() ? node.name()
                            : hasOutput          ? node.output(0)
                                                 : node.op_type())
                      .str());
  }
}

/// A local name gives way to an outer one, which it could otherwise hide.
void GraphWriter::renameInSubgraphs(NodeProto &node, ArrayRef<Slot> captures) {
  StringMap<StringRef> captured, local;
  for (auto [name, slot] : zip_equal(getCaptures(node), captures))
    captured[name] = use(slot);
  visitSubgraphNames(node, [&](std::string &name, NameRole role) {
    if (role != NameRole::Local) {
      if (auto found = captured.find(name); found != captured.end())
        name = found->second;
    } else if (outerNames.contains(name)) {
      StringRef &other = local[name];
      name = other = other.empty() ? makeName(name) : other;
    }
  });
}

StringRef GraphWriter::use(Slot slot) {
  Entry &entry = get(slot);
  if (entry.dense) {
    entry.dense->set_name(entry.name.data(), entry.name.size());
    graph.mutable_initializer()->AddAllocated(entry.dense);
  }
  if (entry.sparse) {
    entry.sparse->mutable_values()->set_name(entry.name.str());
    graph.mutable_sparse_initializer()->AddAllocated(entry.sparse);
  }
  entry.dense = nullptr;
  entry.sparse = nullptr;
  return entry.name;
}

void GraphWriter::finish() {
  nameTensors();
  for (auto [node, wiring] : zip_equal(*graph.mutable_node(), wirings)) {
    ArrayRef<Slot> rest = ArrayRef(slots).drop_front(wiring.begin);
    for (Slot slot : rest.take_front(wiring.numInputs))
      *node.add_input() = use(slot);
    for (Slot slot : rest.slice(wiring.numInputs, wiring.numOutputs))
      *node.add_output() = use(slot);
    if (hasSubgraphs(node))
      renameInSubgraphs(node, rest.slice(wiring.numInputs + wiring.numOutputs,
                                         wiring.numCaptures));
  }
  for (Slot slot : kept)
    use(slot);
  for (auto [info, slot] : zip_equal(*graph.mutable_value_info(), annotated))
    info.set_name(get(slot).name.str());
  nameNodes();
}
