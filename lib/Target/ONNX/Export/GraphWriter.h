// Collects the nodes and tensors of a graph, and names them once all are known.

#ifndef QFUSE_LIB_TARGET_ONNX_EXPORT_GRAPHWRITER_H
#define QFUSE_LIB_TARGET_ONNX_EXPORT_GRAPHWRITER_H

#include "Target/ONNX/Proto/Tensor.h"
#include "Target/ONNX/Proto/UniqueNames.h"

namespace qfuse::onnxio {

/// A tensor whose name is not settled yet. `None` is an input or output that is
/// left out.
enum class Slot : unsigned { None };

/// Names are settled in three rounds. Required names come first. Then each
/// wanted name goes to the first tensor that wants it. The other tensors get
/// new names with the lowest free suffix. A graph that was read from such a
/// result therefore gets the same names again. All strings must outlive the
/// writer.
class GraphWriter {
public:
  explicit GraphWriter(GraphProto &graph) : graph(graph), tensors(1) {}

  /// Without a wanted name, the tensor is called after `fallback`.
  Slot addTensor(llvm::StringRef wanted, llvm::StringRef fallback = "tensor");
  /// A tensor that is called after `base`.
  Slot deriveTensor(Slot base, llvm::StringRef suffix);
  /// Fixes the name of a tensor. Fails if it has another fixed name.
  bool require(Slot slot, llvm::StringRef name);

  /// Each makes `slot` a constant, which is written if anything reads it.
  TensorProto &define(Slot slot);
  onnx::SparseTensorProto &defineSparse(Slot slot);
  /// Has `slot` written even if nothing reads it.
  void keep(Slot slot) { kept.push_back(slot); }
  void annotate(Slot slot, ValueInfoProto info);

  /// Adds a node. The caller sets the name that the node wants, which may be
  /// empty. `captures` replace the names that `getCaptures` lists.
  NodeProto &addNode(llvm::StringRef opType, llvm::ArrayRef<Slot> inputs,
                     llvm::ArrayRef<Slot> outputs,
                     llvm::ArrayRef<Slot> captures = {});

  void finish();

private:
  struct Entry {
    /// The wanted name, or a suffix if there is a base. Once settled, this is
    /// the final name.
    llvm::StringRef name;
    Slot base = Slot::None;
    bool isWanted = false, isSettled = false;
    TensorProto *dense = nullptr;
    onnx::SparseTensorProto *sparse = nullptr;
  };
  struct Wiring {
    unsigned begin, numInputs, numOutputs, numCaptures;
  };

  Entry &get(Slot slot) { return tensors[static_cast<unsigned>(slot)]; }
  void nameTensors();
  void nameNodes();
  void renameInSubgraphs(NodeProto &node, llvm::ArrayRef<Slot> captures);
  llvm::StringRef makeName(const llvm::Twine &base);
  /// The settled name. Adds the initializer, the first time.
  llvm::StringRef use(Slot slot);

  GraphProto &graph;
  std::vector<Entry> tensors;
  /// One per node, pointing into `slots`.
  std::vector<Wiring> wirings;
  std::vector<Slot> slots, kept, annotated;
  UniqueNames outerNames, innerNames;
};

} // namespace qfuse::onnxio

#endif // QFUSE_LIB_TARGET_ONNX_EXPORT_GRAPHWRITER_H
