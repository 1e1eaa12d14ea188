// The nodes that each op is written as, in the spelling of the model's opset.

#include "Exporter.h"
#include "Target/ONNX/Proto/Records.h"
#include "Target/ONNX/Proto/Subgraphs.h"
#include "Target/ONNX/Proto/Types.h"
#include "qfuse/Dialect/Names.h"
#include "qfuse/Target/ONNX/OpTable.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::onnxio;

namespace {
/// Each `write` returns the node that takes the op's name, or null after an
/// error.
struct OpWriter {
  Exporter &exporter;
  Operation *op;
  /// Floats stand in for the codes of an op that has no integer form.
  Slots inputs, outputs;
  /// The element type of the results, as written.
  DataType type;
  int64_t opset = exporter.opsets.standard;

  NodeProto *add(StringRef opType, int64_t since = 0);
  bool needs(int64_t since, StringRef what);
  void addList(ArrayRef<int64_t> values, StringRef suffix);
  void addNumber(float value, StringRef suffix);
  NodeProto *addWindowed(StringRef opType, WindowAttr window);
  NodeProto *addPool(StringRef opType, WindowAttr window);
  NodeProto *addRecorded(StringRef opType, Attribute record);

  NodeProto *write(ConvOp conv);
  NodeProto *write(ConvTransposeOp conv);
  NodeProto *write(MatMulOp matmul);
  NodeProto *write(BatchNormOp norm);
  NodeProto *write(MaxPoolOp pool);
  NodeProto *write(AvgPoolOp pool);
  NodeProto *write(ClampOp clamp);
  NodeProto *write(SiluOp silu);
  NodeProto *write(GeluOp gelu);
  NodeProto *write(HardSigmoidOp sigmoid);
  NodeProto *write(LeakyReluOp relu);
  NodeProto *write(ConcatOp concat);
  NodeProto *write(SplitOp split);
  NodeProto *write(ReshapeOp reshape);
  NodeProto *write(TransposeOp transpose);
  NodeProto *write(PadOp pad);
  NodeProto *write(PickOp pick);
  NodeProto *write(OpaqueOp opaque);
  NodeProto *write();
};
} // namespace

bool OpWriter::needs(int64_t since, StringRef what) {
  if (opset < since)
    emitNodeError(op) << what << " needs opset " << since
                      << ", but the model has opset " << opset;
  return opset >= since;
}

NodeProto *OpWriter::add(StringRef opType, int64_t since) {
  return needs(since, opType)
             ? &exporter.writer.addNode(opType, inputs, outputs)
             : nullptr;
}

void OpWriter::addList(ArrayRef<int64_t> values, StringRef suffix) {
  inputs.push_back(exporter.addConstant(
      outputs.front(), suffix,
      Tensor::ofIntegers(TensorProto::INT64, std::ssize(values), values)));
}

/// Adds a scalar input of the data's type: on codes, the code of `value`.
void OpWriter::addNumber(float value, StringRef suffix) {
  inputs.push_back(exporter.addConstant(
      outputs.front(), suffix,
      isFloat(type)
          ? Tensor::ofFloats(type, {}, value)
          : Tensor::ofIntegers(
                type, {},
                Grid::of(op->getResult(0)).getChannel().quantize(value))));
}

static void addUnlessAll(NodeProto &node, const char *name,
                         ArrayRef<int64_t> values, int64_t usual) {
  if (llvm::count(values, usual) != std::ssize(values))
    addAttribute(node, name, values);
}

//===----------------------------------------------------------------------===//
// Layers
//===----------------------------------------------------------------------===//

NodeProto *OpWriter::addWindowed(StringRef opType, WindowAttr window) {
  NodeProto &node = *add(opType);
  addAttribute(node, "kernel_shape", window.getKernel());
  addUnlessAll(node, "strides", window.getStrides(), 1);
  addUnlessAll(node, "dilations", window.getDilations(), 1);
  addUnlessAll(node, "pads", window.getPads(), 0);
  if (window.isSame())
    addAttribute(node, "auto_pad",
                 stringifyWindowMode(window.getMode()).upper());
  if (window.getMode() == WindowMode::Ceil)
    addAttribute(node, "ceil_mode", int64_t{1});
  return &node;
}

NodeProto *OpWriter::addPool(StringRef opType, WindowAttr window) {
  return needs(getFirstOpset(opType, window), "such a window")
             ? addWindowed(opType, window)
             : nullptr;
}

NodeProto *OpWriter::write(ConvOp conv) {
  if (conv.getWindow().getMode() == WindowMode::Ceil) {
    emitNodeError(op) << "Conv has no ceil_mode";
    return nullptr;
  }
  NodeProto *node = addWindowed("Conv", conv.getWindow());
  if (conv.getGroups() != 1)
    addAttribute(*node, "group", static_cast<int64_t>(conv.getGroups()));
  return node;
}

NodeProto *OpWriter::write(ConvTransposeOp conv) {
  NodeProto *node = addWindowed("ConvTranspose", conv.getWindow());
  if (conv.getGroups() != 1)
    addAttribute(*node, "group", static_cast<int64_t>(conv.getGroups()));
  if (conv.getOutputPadding())
    addUnlessAll(*node, "output_padding", *conv.getOutputPadding(), 0);
  return node;
}

NodeProto *OpWriter::write(MatMulOp matmul) {
  float alpha = matmul.getAlpha().convertToFloat();
  float beta = matmul.getBeta().convertToFloat();
  if (getOnnxOpType(op) == "MatMul")
    return add("MatMul");
  if (!matmul.getBias() && opset < 11)
    addNumber(0, "_bias");
  NodeProto &node = *add("Gemm");
  if (alpha != 1)
    addAttribute(node, "alpha", alpha);
  if (beta != 1)
    addAttribute(node, "beta", beta);
  if (matmul.getTransposeInput())
    addAttribute(node, "transA", int64_t{1});
  if (matmul.getTransposeWeight())
    addAttribute(node, "transB", int64_t{1});
  return &node;
}

NodeProto *OpWriter::write(BatchNormOp norm) {
  NodeProto *node = add("BatchNormalization");
  addAttribute(*node, "epsilon", norm.getEpsilon().convertToFloat());
  return node;
}

NodeProto *OpWriter::write(MaxPoolOp pool) {
  return addPool("MaxPool", pool.getWindow());
}

NodeProto *OpWriter::write(AvgPoolOp pool) {
  NodeProto *node = addPool("AveragePool", pool.getWindow());
  if (node && pool.getCountPads())
    addAttribute(*node, "count_include_pad", int64_t{1});
  return node;
}

//===----------------------------------------------------------------------===//
// Activations
//===----------------------------------------------------------------------===//

NodeProto *OpWriter::write(ClampOp clamp) {
  numerics::Range bounds = clamp.getBounds(), open;
  bool hasLow = bounds.low != open.low, hasHigh = bounds.high != open.high;
  if (isFloat(type) && bounds.low == 0 && !hasHigh)
    return add("Relu");
  if (opset < 11) {
    NodeProto *node = add("Clip");
    if (hasLow)
      addAttribute(*node, "min", bounds.low);
    if (hasHigh)
      addAttribute(*node, "max", bounds.high);
    return node;
  }
  if (hasLow)
    addNumber(bounds.low, "_min");
  if (hasHigh) {
    inputs.resize(2, Slot::None);
    addNumber(bounds.high, "_max");
  }
  return add("Clip");
}

NodeProto *OpWriter::write(SiluOp) {
  inputs.push_back(exporter.writer.deriveTensor(outputs[0], "_sigmoid"));
  exporter.writer.addNode("Sigmoid", inputs[0], inputs[1]);
  return add("Mul");
}

NodeProto *OpWriter::write(GeluOp gelu) {
  NodeProto *node = add("Gelu", 20);
  if (node && gelu.getApproximate())
    addAttribute(*node, "approximate", StringRef("tanh"));
  return node;
}

NodeProto *OpWriter::write(HardSigmoidOp sigmoid) {
  NodeProto *node = add("HardSigmoid");
  addAttribute(*node, "alpha", sigmoid.getAlpha().convertToFloat());
  addAttribute(*node, "beta", sigmoid.getBeta().convertToFloat());
  return node;
}

NodeProto *OpWriter::write(LeakyReluOp relu) {
  NodeProto *node = add("LeakyRelu");
  addAttribute(*node, "alpha", relu.getAlpha().convertToFloat());
  return node;
}

//===----------------------------------------------------------------------===//
// Movement
//===----------------------------------------------------------------------===//

NodeProto *OpWriter::write(ConcatOp concat) {
  NodeProto *node = add("Concat");
  addAttribute(*node, "axis", static_cast<int64_t>(concat.getAxis()));
  return node;
}

NodeProto *OpWriter::write(SplitOp split) {
  if (opset >= 13)
    addList(split.getSizes(), "_sizes");
  NodeProto *node = add("Split");
  addAttribute(*node, "axis", static_cast<int64_t>(split.getAxis()));
  if (opset < 13)
    addAttribute(*node, "split", split.getSizes());
  return node;
}

/// The axis of a Flatten that does what `reshape` does, preferring 1.
static std::optional<int64_t> findFlattenAxis(ReshapeOp reshape) {
  auto input = dyn_cast<RankedTensorType>(reshape.getInput().getType());
  if (!input || !reshape->hasAttr(record::flatten))
    return std::nullopt;
  for (int64_t step : llvm::seq_inclusive<int64_t>(1, input.getRank() + 1)) {
    int64_t axis = step % (input.getRank() + 1);
    if (reshape.getType().getShape() ==
        ArrayRef({multiply(input.getShape().take_front(axis)),
                  multiply(input.getShape().drop_front(axis))}))
      return axis;
  }
  return std::nullopt;
}

NodeProto *OpWriter::write(ReshapeOp reshape) {
  if (std::optional<int64_t> axis = findFlattenAxis(reshape)) {
    NodeProto *node = add("Flatten");
    addAttribute(*node, "axis", *axis);
    return node;
  }
  Shape shape(reshape.getType().getShape());
  llvm::replace(shape, dynamic, int64_t{-1});
  bool isEmpty = llvm::is_contained(shape, 0);
  if (isEmpty && !needs(14, "a reshape to no elements"))
    return nullptr;
  addList(shape, "_shape");
  NodeProto *node = add("Reshape");
  if (isEmpty)
    addAttribute(*node, "allowzero", int64_t{1});
  return node;
}

NodeProto *OpWriter::write(TransposeOp transpose) {
  NodeProto *node = add("Transpose");
  if (!transpose.getPermutation().empty())
    addAttribute(*node, "perm", transpose.getPermutation());
  return node;
}

NodeProto *OpWriter::write(PadOp pad) {
  float value = pad.getValue().convertToFloat();
  bool isConstant = pad.getMode() == PadMode::Constant;
  bool hasValue = isConstant && (!isFloat(type) || !pad.getValue().isPosZero());
  if (opset >= 11) {
    addList(pad.getPads(), "_pads");
    if (hasValue)
      addNumber(value, "_value");
  }
  NodeProto *node = add("Pad");
  if (!isConstant)
    addAttribute(*node, "mode", stringifyPadMode(pad.getMode()));
  if (opset < 11) {
    addAttribute(*node, "pads", pad.getPads());
    if (hasValue)
      addAttribute(*node, "value", value);
  }
  return node;
}

//===----------------------------------------------------------------------===//
// Nodes that pass through
//===----------------------------------------------------------------------===//

/// Puts the next of `slots` in place of each name that is not left out.
template <typename Names>
static std::optional<Slots> deal(const Names &names, ArrayRef<Slot> &slots) {
  Slots dealt;
  for (const std::string &name : names) {
    if (!name.empty() && slots.empty())
      return std::nullopt;
    dealt.push_back(name.empty() ? Slot::None : slots.consume_front());
  }
  return dealt;
}

NodeProto *OpWriter::addRecorded(StringRef opType, Attribute record) {
  if (!record) {
    NodeProto *node = add(opType);
    if (opType == "Cast")
      addAttribute(*node, "to", int64_t{type});
    return node;
  }
  NodeProto kept;
  if (failed(readRecord(record, kept)))
    return nullptr;
  ArrayRef<Slot> captures = inputs, spare = outputs;
  std::optional<Slots> read = deal(kept.input(), captures);
  std::optional<Slots> written = deal(kept.output(), spare);
  if (!read || !written || !spare.empty() ||
      captures.size() != getCaptures(kept).size()) {
    emitNodeError(op) << "its operands or results are not those of its node";
    return nullptr;
  }
  kept.clear_input();
  kept.clear_output();
  return &(exporter.writer.addNode(opType, *read, *written, captures) = kept);
}

NodeProto *OpWriter::write(PickOp pick) {
  return addRecorded(pick.getOpType(), pick.getNodeAttr());
}

NodeProto *OpWriter::write(OpaqueOp opaque) {
  // Such a node from release 0.1.0 means its norm, as it does in a kernel.
  if (op->hasAttr(QFuseDialect::normAttrName) && !opaque.getNodeAttr() &&
      outputs.size() == 1)
    return exportMath(exporter, op, inputs, outputs[0]);
  if (isAddedNode(op) && opaque.getOpType() != "Cast")
    return exportAddedNode(exporter, opaque, inputs, outputs);
  if (auto infos = op->getAttrOfType<ArrayAttr>(record::info)) {
    for (auto [bytes, slot] : llvm::zip(infos, outputs)) {
      ValueInfoProto info;
      if (failed(readRecord(bytes, info)))
        return nullptr;
      if (info.has_type())
        exporter.writer.annotate(slot, std::move(info));
    }
  }
  return addRecorded(opaque.getOpType(), opaque.getNodeAttr());
}

NodeProto *OpWriter::write() {
  return llvm::TypeSwitch<Operation *, NodeProto *>(op)
      .Case<ConvOp, ConvTransposeOp, MatMulOp, BatchNormOp, MaxPoolOp,
            AvgPoolOp, ClampOp, SiluOp, GeluOp, HardSigmoidOp, LeakyReluOp,
            ConcatOp, SplitOp, ReshapeOp, TransposeOp, PadOp, PickOp, OpaqueOp>(
          [&](auto known) { return write(known); })
      .Case<AddOp, SubOp, MulOp, DivOp, SigmoidOp, TanhOp, GlobalAvgPoolOp>(
          [&](auto) { return add(getOnnxOpType(op)); })
      .Case([&](HardSwishOp) { return add(getOnnxOpType(op), 14); })
      .Case<CumSumOp, MathOp, NormalizeOp, ReduceOp>(
          [&](auto) { return exportMath(exporter, op, inputs, outputs[0]); })
      .Default([&](Operation *) {
        emitNodeError(op) << "ONNX has nothing like " << op->getName();
        return nullptr;
      });
}

//===----------------------------------------------------------------------===//
// Ops of several nodes
//===----------------------------------------------------------------------===//

/// Gives `node`, which is null after an error, the name and notes of `op`.
static LogicalResult label(Operation *op, NodeProto *node) {
  if (!node)
    return failure();
  // A Q or DQ that replaces several nodes is none of them.
  if (auto named = dyn_cast<NameLoc>(op->getLoc())) {
    node->set_name(named.getName().str());
  } else if (!isa<QuantizeOp, DequantizeOp>(op)) {
    SmallVector<StringAttr> names = getNodeNames(op->getLoc());
    if (!names.empty())
      node->set_name(names.front().str());
  }
  return readRecord(op->getDiscardableAttr(record::notes), *node);
}

/// Writes the nodes that an op of one input and one result was raised from.
static LogicalResult writeSpelling(Exporter &exporter, Operation *op,
                                   GraphProto &spelling) {
  Slot result = exporter.getSlot(op->getResult(0));
  llvm::StringMap<Slot> slots{{"", Slot::None}};
  for (const ValueInfoProto &input : spelling.input())
    slots[input.name()] = exporter.getSlot(op->getOperand(0));
  DataType type = getDataType(op->getResult(0).getType());
  for (const TensorProto &tensor : spelling.initializer()) {
    ArrayRef shape(tensor.dims().data(), tensor.dims_size());
    // A pass may have moved the op to another float type.
    if (float value = 0; tensor.data_type() == TensorProto::FLOAT &&
                         type != TensorProto::FLOAT &&
                         tensor.raw_data().size() == sizeof value) {
      std::memcpy(&value, tensor.raw_data().data(), sizeof value);
      slots[tensor.name()] = exporter.getConstant(
          exporter.save(tensor.name()), type, shape,
          exporter.save(*Tensor::ofFloats(type, Shape(shape), value).data));
      continue;
    }
    slots[tensor.name()] =
        exporter.getConstant(exporter.save(tensor.name()), tensor.data_type(),
                             shape, exporter.save(tensor.raw_data()));
  }
  for (auto [index, node] : llvm::enumerate(*spelling.mutable_node())) {
    auto isDefined = [&](StringRef name) { return slots.contains(name); };
    if (node.output_size() != 1 || hasSubgraphs(node) ||
        !llvm::all_of(node.input(), isDefined))
      return emitNodeError(op) << "its " << record::spelling << " is damaged";
    Slots inputs;
    for (const std::string &name : node.input())
      inputs.push_back(slots[name]);
    Slot output = slots[node.output(0)] =
        std::cmp_equal(index + 1, spelling.node_size())
            ? result
            : exporter.writer.addTensor(exporter.save(node.output(0)));
    node.clear_input();
    node.clear_output();
    exporter.writer.addNode(node.op_type(), inputs, output) = node;
  }
  return success();
}

LogicalResult onnxio::exportOp(Exporter &exporter, Operation *op) {
  if (Attribute holder = op->getDiscardableAttr(record::initializer))
    return exporter.define(exporter.getSlot(op->getResult(0)), holder);

  // A pass may have copied the attribute to an op of another kind.
  GraphProto spelling;
  if (failed(readRecord(op->getDiscardableAttr(record::spelling), spelling)))
    return failure();
  if (spelling.name() != op->getName().getStringRef())
    spelling.Clear();
  if (isa<SiluOp, HardSwishOp, GeluOp, GlobalAvgPoolOp>(op) &&
      spelling.node_size())
    return writeSpelling(exporter, op, spelling);

  if (isa<QuantizeOp, DequantizeOp>(op))
    return label(op, exportCrossing(exporter, op, spelling));
  if (isa<DequantizeBlocksOp, DequantizeFloat8Op, QuantizeFloat8Op>(op))
    return label(op, exportLowPrecision(exporter, op));

  auto write = [&](DataType type, Slots inputs, Slots outputs) {
    return label(
        op, OpWriter{exporter, op, std::move(inputs), std::move(outputs), type}
                .write());
  };
  StringRef commuting = getCommutingOpType(op);
  Grid grid = commuting.empty() ? Grid() : Grid::of(op->getResult(0));
  if (grid && !exporter.opsets.hasIntegerForm(commuting, grid.getStorage()))
    return exportOnFloats(exporter, cast<CommutingOpInterface>(op), spelling,
                          [&](Slots inputs, Slots outputs) {
                            return write(TensorProto::FLOAT, std::move(inputs),
                                         std::move(outputs));
                          });
  Slots inputs = exporter.getSlots(op->getOperands());
  return write(op->getNumResults() ? getDataType(op->getResult(0).getType())
                                   : 0,
               std::move(inputs), exporter.getSlots(op->getResults()));
}
