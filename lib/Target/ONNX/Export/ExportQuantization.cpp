// QuantizeLinear and DequantizeLinear: for their own ops, and around an op on
// codes that has no integer form.

#include "Exporter.h"
#include "Target/ONNX/Proto/Types.h"
#include "qfuse/Dialect/Constants.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::onnxio;

namespace {
/// One node between floats and codes, written for `op`.
class Crossing {
public:
  Crossing(Exporter &exporter, Operation *op, Value codes)
      : exporter(exporter), op(op), grid(Grid::of(codes)) {
    // One scale is per-tensor to every reader of the file.
    if (grid.getAxis() && grid.getNumChannels() == 1)
      grid = Grid::perTensor(op->getContext(), grid.getChannel());
    domain = exporter.opsets.findQuantizationDomain(grid.getStorage(),
                                                    !grid.isPerTensor());
  }

  /// Whether floats of this type go through f32: because the file had them do
  /// so, or because the opset or the scales leave no choice.
  bool needsCast(DataType real, const GraphProto &spelling) const {
    if (real == TensorProto::FLOAT)
      return false;
    Type type = toElementType(op->getContext(), real);
    return spelling.node_size() || getBits(real) != 16 ||
           exporter.opsets.standard < 19 || domain != "" ||
           llvm::any_of(
               grid.getChannels(),
               [&](numerics::Quantizer channel) {
                 return roundTo(type, channel.scale) != channel.scale;
               });
  }

  NodeProto *quantize(DataType real, Slot floats, Slot codes);
  NodeProto *dequantize(DataType real, Slot codes, Slot floats) {
    return add(/*quantizes=*/false, real, floats, codes);
  }

private:
  NodeProto *add(bool quantizes, DataType real, Slot floats, Slot codes);

  Exporter &exporter;
  Operation *op;
  Grid grid;
  std::optional<StringRef> domain;
};
} // namespace

/// QuantizeLinear saturates at the ends of its type, so a narrow range of codes
/// takes a Clip after it.
NodeProto *Crossing::quantize(DataType real, Slot floats, Slot codes) {
  numerics::Storage storage = grid.getStorage();
  if (!storage.isNarrow())
    return add(/*quantizes=*/true, real, floats, codes);
  if (exporter.opsets.standard < 12 || storage.bits != 8) {
    emitNodeError(op) << "a narrow range needs opset 12 and codes of 8 bits";
    return nullptr;
  }
  Slot wide = exporter.writer.deriveTensor(codes, "_wide");
  NodeProto *node = add(/*quantizes=*/true, real, floats, wide);
  auto getBound = [&](StringRef suffix, int64_t code) {
    return exporter.addConstant(
        codes, suffix,
        Tensor::ofIntegers(getIntegerType(8, storage.isSigned), {}, code));
  };
  exporter.writer.addNode("Clip",
                          {wide, getBound("_min", storage.getMin()),
                           getBound("_max", storage.getMax())},
                          codes);
  return node;
}

NodeProto *Crossing::add(bool quantizes, DataType real, Slot floats,
                         Slot codes) {
  unsigned bits = grid.getStorage().bits;
  bool isSigned = grid.getStorage().isSigned;
  if (!domain || (quantizes && bits > 16)) {
    emitNodeError(op) << "opset " << exporter.opsets.standard << " cannot "
                      << (quantizes ? "quantize to " : "dequantize ")
                      << (grid.isPerTensor() ? "" : "per-axis ")
                      << (isSigned ? "int" : "uint") << bits;
    return nullptr;
  }
  Slot scale = exporter.getParameters(grid, real, codes);
  Slot zero =
      exporter.getParameters(grid, getIntegerType(bits, isSigned), codes);
  NodeProto &node = quantizes
                        ? exporter.writer.addNode("QuantizeLinear",
                                                  {floats, scale, zero}, codes)
                        : exporter.writer.addNode("DequantizeLinear",
                                                  {codes, scale, zero}, floats);
  if (!domain->empty())
    node.set_domain(domain->str());
  if (grid.getAxis())
    addAttribute(node, "axis", int64_t{*grid.getAxis()});
  return &node;
}

/// A tensor that only the file has: output `index` of the node that `stub` is
/// left of, if there is one, and else a new one that is called after `base`.
static Slot addInner(Exporter &exporter, const NodeProto *stub, int index,
                     Slot base, StringRef suffix) {
  return stub && index < stub->output_size()
             ? exporter.writer.addTensor(exporter.save(stub->output(index)))
             : exporter.writer.deriveTensor(base, suffix);
}

static NodeProto *restore(NodeProto *node, const NodeProto *stub) {
  if (!node || !stub)
    return node;
  node->set_name(stub->name());
  if (!stub->doc_string().empty())
    node->set_doc_string(stub->doc_string());
  *node->mutable_metadata_props() = stub->metadata_props();
  return node;
}

static void addConversion(Exporter &exporter, const NodeProto *stub, Slot from,
                          Slot to, DataType type) {
  addAttribute(*restore(&exporter.writer.addNode("Cast", from, to), stub), "to",
               int64_t{type});
}

static const NodeProto *getStub(const GraphProto &spelling, int index) {
  return index < spelling.node_size() ? &spelling.node(index) : nullptr;
}

static Tensor toFloat(Exporter &exporter, ConstantOp constant) {
  Tensor from{getDataType(constant.getType()),
              Shape(constant.getType().getShape()),
              std::make_shared<std::string>(exporter.getBytes(constant))};
  Tensor to = Tensor::zeros(TensorProto::FLOAT, from.shape);
  for (size_t i : llvm::seq(to.size()))
    to.setFloat(i, from.getFloat(i));
  return to;
}

NodeProto *onnxio::exportCrossing(Exporter &exporter, Operation *op,
                                  const GraphProto &spelling) {
  Value input = op->getOperand(0), result = op->getResult(0);
  bool quantizes = isa<QuantizeOp>(op);
  Crossing crossing(exporter, op, quantizes ? result : input);
  DataType real = getDataType((quantizes ? input : result).getType());
  Slot from = exporter.getSlot(input), to = exporter.getSlot(result);
  if (!crossing.needsCast(real, spelling))
    return quantizes ? crossing.quantize(real, from, to)
                     : crossing.dequantize(real, from, to);

  const NodeProto *stub = getStub(spelling, 0);
  Slot floats = addInner(exporter, stub, 0, to, "_float");
  if (!quantizes) {
    NodeProto *node = crossing.dequantize(TensorProto::FLOAT, from, floats);
    addConversion(exporter, stub, floats, to, real);
    return node;
  }
  // A Cast of a constant would be folded on the way back in.
  if (auto constant = exporter.resolve(input).getDefiningOp<ConstantOp>())
    toFloat(exporter, constant).write(exporter.writer.define(floats));
  else
    addConversion(exporter, stub, from, floats, TensorProto::FLOAT);
  return crossing.quantize(TensorProto::FLOAT, floats, to);
}

LogicalResult
onnxio::exportOnFloats(Exporter &exporter, CommutingOpInterface op,
                       const GraphProto &spelling,
                       function_ref<LogicalResult(Slots, Slots)> writeOp) {
  SmallVector<OpOperand *> data = op.getDataOperands();
  auto read = llvm::filter_to_vector(
      op->getResults(), [&](Value result) { return exporter.isRead(result); });
  bool isSpelled =
      std::cmp_equal(spelling.node_size(), data.size() + 1 + read.size());
  auto nextStub = [&, index = 0]() mutable {
    return isSpelled ? getStub(spelling, index++) : nullptr;
  };

  Slots inputs = exporter.getSlots(op->getOperands());
  Slots results = exporter.getSlots(op->getResults()), outputs = results;
  for (OpOperand *use : data) {
    const NodeProto *stub = nextStub();
    Slot &input = inputs[use->getOperandNumber()];
    Slot codes =
        std::exchange(input, addInner(exporter, stub, 0, results[0], "_input"));
    if (!restore(Crossing(exporter, op, use->get())
                     .dequantize(TensorProto::FLOAT, codes, input),
                 stub))
      return failure();
  }
  const NodeProto *main = nextStub();
  for (OpResult result : read) {
    Slot &output = outputs[result.getResultNumber()];
    output =
        addInner(exporter, main, result.getResultNumber(), output, "_float");
  }
  if (failed(writeOp(inputs, outputs)))
    return failure();
  for (OpResult result : read) {
    unsigned index = result.getResultNumber();
    if (!restore(
            Crossing(exporter, op, result)
                .quantize(TensorProto::FLOAT, outputs[index], results[index]),
            nextStub()))
      return failure();
  }
  return success();
}
