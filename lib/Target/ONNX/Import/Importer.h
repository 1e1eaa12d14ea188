// The state of one import, and the steps that other files add to it.

#ifndef QFUSE_LIB_TARGET_ONNX_IMPORT_IMPORTER_H
#define QFUSE_LIB_TARGET_ONNX_IMPORT_IMPORTER_H

#include "HiddenLayers.h"
#include "Infer.h"
#include "Target/ONNX/Proto/GraphIndex.h"
#include "Target/ONNX/Proto/Opsets.h"
#include "Target/ONNX/Proto/UniqueNames.h"
#include "qfuse/Dialect/Ops.h"
#include "qfuse/Target/ONNX/Import.h"
#include "llvm/ADT/StringSet.h"

#include <deque>

namespace qfuse::onnxio {

/// A tensor of the main graph.
struct Symbol : Facts {
  llvm::StringRef name;
  /// For a constant, this and `elements` are made when first needed.
  mlir::Value ssa;
  mlir::ElementsAttr elements;
  /// The file's own declaration, of which only the element type is believed.
  const ValueInfoProto *info = nullptr;
  /// The element type with which the graph returns it, if it declares a type.
  std::optional<DataType> outputType;
  /// The tensor that this is only another name for.
  Symbol *original = nullptr;
};

/// Whether such a node is modelled only if nothing reads its second output.
inline bool hasOptionalExtra(llvm::StringRef opType) {
  return opType == "Dropout" || opType == "MaxPool";
}

/// An input of a node that the importer made.
inline Symbol &getSymbol(const Node &node, unsigned input) {
  return *static_cast<Symbol *>(node.inputs[input]);
}

class Importer {
public:
  /// `model` must be on an arena.
  Importer(mlir::MLIRContext *context, ModelProto &model, GraphIndex index,
           uint64_t foldBudget);

  mlir::OpBuilder builder;
  Opsets opsets;

  /// The location of the node that is being imported.
  mlir::Location location;

  /// Defines the constants, and returns the inputs that are not among them.
  llvm::SmallVector<ValueInfoProto *>
  importInitializers(const ImportOptions &options);
  /// The names of the inputs that this has made constants.
  llvm::SmallVector<mlir::Attribute> frozen;
  /// The initializer of an input as a `record::initializer`, or null.
  mlir::StringAttr getDefault(llvm::StringRef input) const {
    return defaults.lookup(input);
  }
  void importNodes();

  /// Keeps the first message, which ends the import. Returns null.
  mlir::Operation *fail(const llvm::Twine &message);
  mlir::Operation *fail(const Node &node, const llvm::Twine &message);
  /// Fails with a diagnostic of the dialect, reworded for the model's owner.
  void report(const mlir::Diagnostic &diagnostic);
  const std::string &getError() const { return error; }

  Symbol &lookup(llvm::StringRef name) {
    Symbol &symbol = symbols[*index.find(name)];
    return symbol.original ? *symbol.original : symbol;
  }
  void bind(Symbol &symbol, mlir::Value value);

  mlir::Value getValue(Symbol &symbol);
  /// Gives an input of unknown type the type that the op requires. Other nodes
  /// do not learn of that type. Export may drop or respell this node, and a
  /// second import must read the other nodes in the same way.
  void settle(const Node &node, unsigned input, DataType type);
  /// The input if it holds floats, else null.
  mlir::Value getFloats(const Node &node, unsigned input);
  /// All inputs as floats, for an op that needs them in one type. Empty if they
  /// are not.
  llvm::SmallVector<mlir::Value> getAllFloats(const Node &node);
  /// The input, which holds integers of the grid's storage, as codes on `grid`.
  mlir::Value getCodes(const Node &node, unsigned input, Grid grid);
  /// The grid of an input that is the codes of some op, or null.
  Grid getGrid(const Node &node, unsigned input);

  /// The node as a `qfuse.pick` or `qfuse.opaque` keeps it.
  mlir::StringAttr makeRecord(const Node &node);

  /// The node that an op stands for, and its place in the graph's order.
  struct Source {
    const NodeProto *node = nullptr;
    unsigned position = 0;
  };
  Source getSource(mlir::Operation *op) const { return sources.lookup(op); }

private:
  void importNode(NodeProto &proto);
  void dropUnreadExtra(NodeProto &proto);
  bool importConstant(NodeProto &proto);
  mlir::Operation *importOpaque(NodeProto &proto, const Node &node,
                                Inference &inference);
  void finish(const Node &node, mlir::Operation *op, Inference &inference);
  void defineConstant(Symbol &symbol, TensorProto &tensor);
  void defineForeign(Symbol &symbol, const GraphProto &holder);
  mlir::Value createConstant(Symbol &symbol, Grid grid);
  mlir::StringAttr serialize(const google::protobuf::MessageLite &message);
  llvm::StringRef addName(const llvm::Twine &base);
  llvm::StringRef getName(const NodeProto &proto);

  ModelProto &model;
  GraphIndex index;
  std::deque<Symbol> symbols;
  llvm::DenseMap<std::pair<Symbol *, mlir::Type>, mlir::Value> codes;
  llvm::DenseMap<mlir::Operation *, Source> sources;
  llvm::DenseMap<llvm::StringRef, mlir::StringAttr> defaults;
  /// The tensors that layers and batch norms read beside their input.
  llvm::StringSet<> weights;
  llvm::SmallVector<Symbol *> settled;
  UniqueNames newTensorNames, nodeNames;
  bool knowsNodeNames = false;
  /// Nodes that stand in for one of the file's.
  std::deque<NodeProto> madeNodes;
  const NodeProto *current = nullptr;
  uint64_t foldBudget;
  HiddenLayers hiddenLayers;
  unsigned numBlobs = 0;
  std::string error;
};

/// Each function below builds the op for a standard node of its family, and
/// leaves the result shapes to the op's own inference. It returns null if the
/// dialect does not model the node as it stands, or after `Importer::fail`.
mlir::Operation *importQuantization(Importer &importer, const Node &node);
mlir::Operation *importLowPrecision(Importer &importer, const Node &node);
mlir::Operation *importLayer(Importer &importer, const Node &node);
mlir::Operation *importMovement(Importer &importer, const Node &node,
                                const Inference &inference);
mlir::Operation *importMath(Importer &importer, const Node &node,
                            const Inference &inference);
mlir::Operation *importReduction(Importer &importer, const Node &node);

/// The window of a MaxPool or AveragePool; null if it is not modelled.
WindowAttr getPoolWindow(Importer &importer, const Node &node);

/// Replaces the groups of ops in `block` that spell one op of the dialect.
void raiseIdioms(Importer &importer, mlir::Block &block);

} // namespace qfuse::onnxio

#endif // QFUSE_LIB_TARGET_ONNX_IMPORT_IMPORTER_H
