// QuantizeLinear and DequantizeLinear. What no grid describes stays opaque.

#include "Importer.h"
#include "Target/ONNX/Proto/Types.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::onnxio;

/// The grid that inputs 1 and 2 of `node` describe for codes of `type`.
static Grid readGrid(Importer &importer, const Node &node, DataType type) {
  const Tensor *scale = node.getConstant(1), *zero = node.getConstant(2);
  if (!scale || !isFloat(scale->type) || scale->type == TensorProto::DOUBLE ||
      node.getInt("block_size", 0) != 0)
    return {};
  auto fail = [&](const Twine &why) {
    importer.fail(node, why);
    return Grid();
  };
  size_t count = scale->size();
  for (size_t i = 0; i < count; ++i)
    if (!std::isfinite(scale->getFloat(i)))
      return fail(Twine("its scale must be finite, but is ") +
                  (std::isnan(scale->getFloat(i)) ? "NaN" : "infinite"));
  if (!isInteger(type) || (node.has(2) && !zero) || scale->shape.size() > 1 ||
      count == 0)
    return {};
  if (zero && zero->size() != count)
    return fail("it has " + Twine(count) + " scales, but " +
                Twine(zero->size()) + " zero points");
  if (zero && zero->type != type)
    return fail("its zero point does not have the type of its codes");

  int64_t axis = node.getInt("axis", 1);
  if (count > 1 && node[0].shape) {
    const Shape &shape = *node[0].shape;
    std::optional<unsigned> index = normalizeAxis(axis, shape.size());
    if (!index)
      return fail("its axis is " + Twine(axis) + ", but its input has " +
                  Twine(shape.size()) + " axes");
    axis = *index;
    if (shape[axis] != dynamic && std::cmp_not_equal(shape[axis], count))
      return fail("it has " + Twine(count) + " scales for the " +
                  Twine(shape[axis]) + " channels of axis " + Twine(axis));
  }
  numerics::Storage storage{getBits(type), isSignedInteger(type)};
  if ((count > 1 && (axis < 0 || axis >= maxRank)) ||
      !importer.opsets.findQuantizationDomain(storage, count > 1))
    return {};

  SmallVector<numerics::Quantizer> channels;
  for (size_t i = 0; i < count; ++i) {
    if (scale->getFloat(i) <= 0)
      return {};
    channels.push_back({storage, static_cast<float>(scale->getFloat(i)),
                        zero ? zero->getInteger(i) : 0});
  }
  MLIRContext *context = importer.builder.getContext();
  return count == 1 ? Grid::perTensor(context, channels.front())
                    : Grid::perAxis(context, channels, axis);
}

/// Whether a type that `attribute` may state is the scale's.
static bool agreesWithScale(const Node &node, StringRef attribute) {
  int64_t stated = node.getInt(attribute, 0);
  return stated == 0 || stated == node[1].type;
}

static Operation *importQuantize(Importer &importer, const Node &node) {
  if (!node.matches(
          2, 3,
          {"axis", "block_size", "output_dtype", "precision", "saturate"}))
    return nullptr;
  auto stated = static_cast<DataType>(node.getInt("output_dtype", 0));
  DataType type = node.has(2) ? node[2].type
                  : stated    ? stated
                              : TensorProto::UINT8;
  Grid grid = readGrid(importer, node, type);
  if (!grid || getBits(type) > 16 || (stated && stated != type) ||
      !agreesWithScale(node, "precision"))
    return nullptr;
  // From opset 23 on, the input need not have the scale's type.
  if (node.opset < 23)
    importer.settle(node, 0, node[1].type);
  Value input = importer.getFloats(node, 0);
  if (!input || node[0].type != node[1].type)
    return nullptr;
  return QuantizeOp::create(importer.builder, importer.location,
                            grid.shapedLike(input), input);
}

static Operation *importDequantize(Importer &importer, const Node &node) {
  if (!node.matches(2, 3, {"axis", "block_size", "output_dtype"}))
    return nullptr;
  importer.settle(node, 0, node[2].type);
  Grid grid = readGrid(importer, node, node[0].type);
  if (!grid || !agreesWithScale(node, "output_dtype"))
    return nullptr;
  return DequantizeOp::create(
      importer.builder, importer.location,
      toType(importer.builder.getContext(), {node[1].type, node[0].shape}),
      importer.getCodes(node, 0, grid));
}

Operation *onnxio::importQuantization(Importer &importer, const Node &node) {
  // ONNX Runtime's own domain has the same two ops, for more integer types.
  if (!node.isStandard() && (node.proto.domain() != microsoftDomain ||
                             node[1].type != TensorProto::FLOAT))
    return nullptr;
  if (node.getOpType() == "QuantizeLinear")
    return importQuantize(importer, node);
  if (node.getOpType() == "DequantizeLinear")
    return importDequantize(importer, node);
  return nullptr;
}
