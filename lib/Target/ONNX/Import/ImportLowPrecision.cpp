// QuantizeLinear and DequantizeLinear in blocks and for 8-bit floats. A node
// that breaks a constraint of its op stays opaque.

#include "Importer.h"
#include "Target/ONNX/Proto/Records.h"
#include "Target/ONNX/Proto/Types.h"
#include "qfuse/Dialect/Names.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::onnxio;

static bool hasScales(const Node &node) {
  const Tensor *scales = node.getConstant(1);
  return scales && isFloat(scales->type) &&
         scales->type != TensorProto::DOUBLE &&
         (!node.has(2) || node.getConstant(2));
}

static Operation *importBlocks(Importer &importer, const Node &node) {
  int64_t blockSize = node.getInt("block_size", 0);
  const Tensor *codes = node.getConstant(0), *zero = node.getConstant(2);
  if (node.opset < 21 || blockSize <= 0 || !codes || !isInteger(codes->type) ||
      !llvm::is_contained({4U, 8U}, getBits(codes->type)))
    return nullptr;
  std::optional axis =
      normalizeAxis(node.getInt("axis", 1), codes->shape.size());
  if (!axis)
    return nullptr;
  Shape blocks = codes->shape;
  blocks[*axis] = llvm::divideCeil(blocks[*axis], blockSize);
  if (node[1].shape != blocks ||
      (zero && (zero->shape != blocks || zero->type != codes->type)))
    return nullptr;
  SmallVector<Value, 3> operands(3);
  for (unsigned input : llvm::seq(node.inputs.size()))
    operands[input] = importer.getValue(getSymbol(node, input));
  return DequantizeBlocksOp::create(
      importer.builder, importer.location,
      toType(importer.builder.getContext(), {node[1].type, codes->shape}),
      operands[0], operands[1], operands[2], *axis, blockSize);
}

/// One scale as a scalar, although a file may give it as a vector.
static Value getScalar(Importer &importer, const Node &node) {
  auto stored =
      importer.getValue(getSymbol(node, 1)).getDefiningOp<ConstantOp>();
  if (stored.getType().getRank() == 0)
    return stored;
  SmallVector<char> scratch;
  auto scalar = ConstantOp::create(importer.builder, stored.getLoc(),
                                   stored.getType().clone(ArrayRef<int64_t>()),
                                   stored.getBytes(scratch));
  setIds(scalar, getId(stored));
  return scalar;
}

template <typename CastOp>
static Operation *importFloat8(Importer &importer, const Node &node,
                               DataType codes, DataType result) {
  const Tensor &scales = *node.getConstant(1), *zero = node.getConstant(2);
  if (node.opset < 19 || !isFloat8(codes) || scales.shape.size() > 1 ||
      node.getInt("block_size", 0) != 0 || node.getInt("saturate", 1) != 1 ||
      (zero && (zero->type != codes || zero->size() != scales.size() ||
                llvm::any_of(*zero->data, [](char byte) { return byte; }))))
    return nullptr;
  IntegerAttr axis;
  if (scales.size() != 1) {
    Shape shape = node[0].shape.value_or(Shape());
    std::optional index = normalizeAxis(node.getInt("axis", 1), shape.size());
    if (!index || std::cmp_not_equal(shape[*index], scales.size()))
      return nullptr;
    axis = importer.builder.getI64IntegerAttr(*index);
  }
  Value input = importer.getValue(getSymbol(node, 0));
  Value scale =
      axis ? importer.getValue(getSymbol(node, 1)) : getScalar(importer, node);
  Operation *op = CastOp::create(
      importer.builder, importer.location,
      toType(importer.builder.getContext(), {result, node[0].shape}), input,
      scale, axis);
  if (zero)
    op->setDiscardableAttr(record::zeroPoint, importer.builder.getStringAttr(
                                                  getSymbol(node, 2).name));
  return op;
}

Operation *onnxio::importLowPrecision(Importer &importer, const Node &node) {
  if (node.getOpType() == "QuantizeLinear")
    return node.matches(3, 3, {"axis", "block_size", "saturate"}) &&
                   hasScales(node) && node[0].type == node[1].type
               ? importFloat8<QuantizeFloat8Op>(importer, node, node[2].type,
                                                node[2].type)
               : nullptr;
  if (node.getOpType() != "DequantizeLinear" ||
      !node.matches(2, 3, {"axis", "block_size"}) || !hasScales(node))
    return nullptr;
  return isFloat8(node[0].type)
             ? importFloat8<DequantizeFloat8Op>(importer, node, node[0].type,
                                                node[1].type)
             : importBlocks(importer, node);
}
