// QuantizeLinear and DequantizeLinear in blocks and for 8-bit floats.

#include "Exporter.h"
#include "Target/ONNX/Proto/Records.h"
#include "Target/ONNX/Proto/Types.h"
#include "qfuse/Dialect/Names.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::onnxio;

static bool hasOpset(Exporter &exporter, Operation *op, int64_t since) {
  if (exporter.opsets.standard < since)
    emitNodeError(op) << "its format needs opset " << since
                      << ", but the model has opset "
                      << exporter.opsets.standard;
  return exporter.opsets.standard >= since;
}

static NodeProto *exportBlocks(Exporter &exporter, DequantizeBlocksOp op) {
  auto getConstant = [&](Value value) {
    return exporter.resolve(value).getDefiningOp<ConstantOp>();
  };
  // Every runtime takes an 8-bit matrix with one block as scales along its
  // other axis.
  TensorType scales = op.getScales().getType();
  ValueRange parameters = op->getOperands().drop_front();
  bool isPerAxis = op.getCodes().getType().getElementTypeBitWidth() == 8 &&
                   scales.getRank() == 2 &&
                   scales.getDimSize(op.getAxis()) == 1 &&
                   llvm::all_of(parameters, getConstant);
  int64_t perAxisOpset = scales.getElementType().isF32() ? 13 : 19;
  if (!hasOpset(exporter, op, isPerAxis ? perAxisOpset : 21))
    return nullptr;

  Slots inputs{exporter.getSlot(op.getCodes())};
  for (Value value : parameters) {
    StringAttr id = getId(value);
    inputs.push_back(
        isPerAxis ? exporter.getConstant(id ? id.getValue() : "",
                                         getDataType(value.getType()),
                                         scales.getNumElements(),
                                         exporter.getBytes(getConstant(value)))
                  : exporter.getSlot(value));
  }
  NodeProto &node =
      exporter.writer.addNode("DequantizeLinear", inputs, exporter.getSlot(op));
  int64_t axis = op.getAxis();
  addAttribute(node, "axis", isPerAxis ? 1 - axis : axis);
  if (!isPerAxis)
    addAttribute(node, "block_size", static_cast<int64_t>(op.getBlockSize()));
  return &node;
}

/// The zero point is what gives the codes their type.
template <typename CastOp>
static NodeProto *exportFloat8(Exporter &exporter, CastOp op, StringRef opType,
                               Value codes) {
  if (!hasOpset(exporter, op, 19))
    return nullptr;
  auto name = op->template getAttrOfType<StringAttr>(record::zeroPoint);
  if (!name)
    name = deriveId(op.getScale(), "_zero_point");
  TensorType scales = op.getScale().getType();
  Slots inputs = exporter.getSlots(op->getOperands());
  inputs.push_back(exporter.getConstant(
      name ? name.getValue() : "", getDataType(codes.getType()),
      scales.getShape(),
      exporter.save(std::string(scales.getNumElements(), '\0'))));
  NodeProto &node =
      exporter.writer.addNode(opType, inputs, exporter.getSlot(op));
  if (op.getAxis())
    addAttribute(node, "axis", static_cast<int64_t>(*op.getAxis()));
  return &node;
}

NodeProto *onnxio::exportLowPrecision(Exporter &exporter, Operation *op) {
  if (auto quantize = dyn_cast<QuantizeFloat8Op>(op))
    return exportFloat8(exporter, quantize, "QuantizeLinear", quantize);
  if (auto dequantize = dyn_cast<DequantizeFloat8Op>(op))
    return exportFloat8(exporter, dequantize, "DequantizeLinear",
                        dequantize.getInput());
  return exportBlocks(exporter, cast<DequantizeBlocksOp>(op));
}
