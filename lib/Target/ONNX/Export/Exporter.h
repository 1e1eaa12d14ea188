// The state of one export.

#ifndef QFUSE_LIB_TARGET_ONNX_EXPORT_EXPORTER_H
#define QFUSE_LIB_TARGET_ONNX_EXPORT_EXPORTER_H

#include "GraphWriter.h"
#include "Target/ONNX/Proto/Opsets.h"
#include "qfuse/Dialect/Ops.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Support/StringSaver.h"

namespace qfuse::onnxio {

using Slots = llvm::SmallVector<Slot, 4>;

class Exporter {
public:
  /// `graph` must be on an arena.
  explicit Exporter(GraphProto &graph) : writer(graph) {}

  GraphWriter writer;
  Opsets opsets;

  /// The ops of `body` that become nodes, in order: supergroups inlined, and
  /// without dead ops and the clones of a quantize or dequantize.
  std::vector<mlir::Operation *> flatten(mlir::Block &body,
                                         mlir::ValueRange probes);
  /// Whether `result` is read by one of the flattened ops, or by the graph's
  /// outputs.
  bool isRead(mlir::Value result) const { return readValues.contains(result); }

  Slot getSlot(mlir::Value value);
  Slots getSlots(mlir::ValueRange values);
  /// Has a tensor called `name` hold `value`. If that takes an Identity,
  /// `finishOutputs` adds it.
  void addOutput(mlir::Value value, llvm::StringRef name);
  void finishOutputs();

  /// The elements of a constant, for as long as the exporter lives.
  llvm::StringRef getBytes(ConstantOp op);
  /// A constant that is called after `base`.
  Slot addConstant(Slot base, llvm::StringRef suffix, const Tensor &tensor);
  /// Constants with the same name and elements share a slot. `bytes` must
  /// outlive the exporter.
  Slot getConstant(llvm::StringRef name, DataType type,
                   llvm::ArrayRef<int64_t> shape, llvm::StringRef bytes);
  /// Makes `slot` the one initializer of a `record::initializer`.
  mlir::LogicalResult define(Slot slot, mlir::Attribute holder);

  /// The constant with the scales of `grid` if `type` is a float, or with its
  /// zero points if `type` is an integer. The constant is named after the first
  /// `codes` that need it.
  Slot getParameters(Grid grid, DataType type, Slot codes);

  /// The value whose tensor `value` stands for.
  mlir::Value resolve(mlir::Value value) const {
    return aliases.lookup_or(value, value);
  }
  llvm::StringRef save(llvm::StringRef text) { return strings.save(text); }

private:
  void inlineOps(mlir::Block &block, std::vector<mlir::Operation *> &ops);
  Slot transposeTable(ConstantOp op);
  void gatherCasts(mlir::Block &body, std::vector<mlir::Operation *> &ops);

  llvm::DenseMap<mlir::Value, mlir::Value> aliases;
  llvm::DenseMap<
      std::tuple<mlir::Value, mlir::Type, mlir::Type, mlir::Attribute>,
      mlir::Value>
      casts;
  llvm::DenseSet<mlir::Value> readValues;
  /// The matrices that a Gather reads.
  llvm::SmallSetVector<mlir::Operation *, 4> tables;
  llvm::DenseMap<mlir::Value, Slot> slots;
  llvm::SmallVector<std::pair<Slot, Slot>> copies;

  struct Constant {
    Slot slot;
    DataType type;
    Shape shape;
    llvm::StringRef bytes;
  };
  llvm::DenseMap<llvm::StringRef, llvm::SmallVector<Constant, 1>> constants;
  /// By grid and by the type of the parameter.
  llvm::DenseMap<std::pair<mlir::Type, DataType>, Slot> parameters;

  llvm::BumpPtrAllocator allocator;
  llvm::StringSaver strings{allocator};
};

/// Parses one of the attributes of Records.h. A null `record` leaves `message`
/// as it is.
mlir::LogicalResult readRecord(mlir::Attribute record,
                               google::protobuf::MessageLite &message);

/// Starts an error that names the node of `op`.
mlir::InFlightDiagnostic emitNodeError(mlir::Operation *op);

/// Adds the nodes for one op.
mlir::LogicalResult exportOp(Exporter &exporter, mlir::Operation *op);

/// Adds the nodes for an elementwise function, a reduction or a norm. Returns
/// the last, or null after an error.
NodeProto *exportMath(Exporter &exporter, mlir::Operation *op, Slots inputs,
                      Slot output);

/// Adds the nodes for a quantize or dequantize. Returns the one that takes the
/// op's name, or null after an error.
NodeProto *exportCrossing(Exporter &exporter, mlir::Operation *op,
                          const GraphProto &spelling);

/// The same for an op of blocks or of FP8.
NodeProto *exportLowPrecision(Exporter &exporter, mlir::Operation *op);

/// Whether `op` is an opaque op that a pass has added.
bool isAddedNode(mlir::Operation *op);
/// Has `model` import the domain of such an op.
void importDomain(OpaqueOp op, ModelProto &model);
/// Adds the node for such an op. Returns null after an error.
NodeProto *exportAddedNode(Exporter &exporter, OpaqueOp op, Slots inputs,
                           Slots outputs);

/// Writes an op on codes as DequantizeLinear, the op on floats, QuantizeLinear.
/// `writeOp` adds the node in the middle, given its inputs and outputs.
mlir::LogicalResult
exportOnFloats(Exporter &exporter, CommutingOpInterface op,
               const GraphProto &spelling,
               llvm::function_ref<mlir::LogicalResult(Slots, Slots)> writeOp);

} // namespace qfuse::onnxio

#endif // QFUSE_LIB_TARGET_ONNX_EXPORT_EXPORTER_H
