// Where each QOperator op keeps its tensors, scales and zero points.

#include "QOperators.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringSwitch.h"

using namespace llvm;
using namespace qfuse;
using namespace qfuse::onnxio;

namespace {
/// Indices are those of the node's inputs. A scale follows its tensor, and a
/// zero point its scale.
struct Layout {
  StringRef opType;
  SmallVector<unsigned> tensors;
  /// Without this scale the result is float.
  unsigned resultScale = 0;
  /// An int32 input, whose scale is the product of the first two.
  std::optional<unsigned> bias;
  /// The axis along which the second tensor may have scales.
  std::optional<int64_t> weightAxis;
  /// Whether input 0 goes to the float op as it is.
  bool hasCondition = false;
};
} // namespace

static std::optional<Layout> getStandardLayout(const Node &node) {
  if (node.getOpType() == "QLinearConv")
    return Layout{"Conv", {0, 3}, 6, 8, 0};
  if (node.getOpType() == "QLinearMatMul")
    return Layout{"MatMul", {0, 3}, 6, std::nullopt, -1};
  return std::nullopt;
}

static std::optional<Layout> getMicrosoftLayout(const Node &node) {
  StringRef opType = node.getOpType();
  // The bias is added before alpha is applied, and so is not Gemm's.
  if (opType == "QGemm" && node.getFloat("alpha", 1) == 1 &&
      (node.has(6) || node.opset >= 11))
    return Layout{"Gemm", {0, 3}, 7, 6, node.getInt("transB", 0) ? 0 : 1};
  if (!opType.consume_front("QLinear") || node.getInt("channels_last", 0))
    return std::nullopt;
  if (opType == "Add" || opType == "Mul")
    return Layout{opType, {0, 3}, 6};
  if (opType == "Where")
    return Layout{opType, {1, 4}, 7, {}, {}, /*hasCondition=*/true};
  // Softmax and its default axis changed in opset 13.
  if (is_contained({"AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid"},
                   opType) ||
      (opType == "Softmax" && node.find("axis") &&
       (node.getInt("opset", 0) < 13) == (node.opset < 13)))
    return Layout{opType, {0}, 3};
  if (opType != "Concat" || node.inputs.size() < 3)
    return std::nullopt;
  Layout layout{opType};
  for (unsigned input = 2; input < node.inputs.size(); input += 3)
    layout.tensors.push_back(input);
  return layout;
}

/// How many scales input `scale` holds; 0 unless they are constant floats.
static size_t countScales(const Node &node, unsigned scale) {
  const Tensor *tensor = node.getConstant(scale);
  return tensor && tensor->type == TensorProto::FLOAT &&
                 tensor->shape.size() < 2
             ? tensor->size()
             : 0;
}

static bool canExpand(const Node &node, const Layout &layout,
                      const Opsets &opsets) {
  for (auto [position, input] : enumerate(layout.tensors)) {
    size_t count = countScales(node, input + 1);
    bool isPerAxis = count > 1 && position == 1 && layout.weightAxis;
    DataType type = std::max(node[input].type, node[input + 2].type);
    if (!node.has(input) || (count != 1 && !isPerAxis) || !isInteger(type) ||
        (node.has(input + 2) && !node.getConstant(input + 2)) ||
        !opsets.findQuantizationDomain({}, isPerAxis))
      return false;
    // One zero point for all channels is not something that Q/DQ can say.
    if (node.has(input + 2) && node.getConstant(input + 2)->size() != count)
      return false;
  }
  if (layout.bias && node.has(*layout.bias) &&
      node[*layout.bias].shape.value_or(Shape()).size() != 1)
    return false;
  if (!node.has(layout.resultScale))
    return layout.opType == "Gemm";
  return countScales(node, layout.resultScale) == 1 &&
         (node.has(layout.resultScale + 1)
              ? isInteger(node[layout.resultScale + 1].type)
              : isInteger(node[layout.tensors.front()].type));
}

std::vector<NodeProto>
onnxio::expandQOperator(const Node &node, const Opsets &opsets,
                        function_ref<StringRef(const Twine &)> addName) {
  const NodeProto &proto = node.proto;
  if (!node.getOpType().starts_with("Q") || proto.output_size() != 1 ||
      proto.output(0).empty())
    return {};
  std::optional<Layout> layout = node.isStandard() ? getStandardLayout(node)
                                 : proto.domain() == microsoftDomain
                                     ? getMicrosoftLayout(node)
                                     : std::nullopt;
  if (!layout || !canExpand(node, *layout, opsets))
    return {};

  std::vector<NodeProto> nodes;
  auto input = [&](unsigned index) {
    return node.has(index) ? StringRef(proto.input(index)) : "";
  };
  auto add = [&](StringRef opType, ArrayRef<StringRef> inputs,
                 StringRef output) {
    NodeProto &part = nodes.emplace_back();
    part.set_op_type(opType.str());
    for (StringRef name : inputs)
      part.add_input(name.str());
    part.add_output(output.str());
    return output;
  };
  auto dequantize = [&](unsigned tensor, StringRef scale, StringRef zeroPoint,
                        std::optional<int64_t> axis) {
    StringRef output =
        add("DequantizeLinear", {input(tensor), scale, zeroPoint},
            addName(input(tensor) + "_dequantized"));
    if (axis)
      addAttribute(nodes.back(), "axis", *axis);
    return output;
  };

  SmallVector<StringRef> operands;
  if (layout->hasCondition)
    operands.push_back(input(0));
  for (unsigned tensor : layout->tensors)
    operands.push_back(dequantize(
        tensor, input(tensor + 1), input(tensor + 2),
        countScales(node, tensor + 1) > 1 ? layout->weightAxis : std::nullopt));
  if (layout->bias && node.has(*layout->bias)) {
    StringRef scale = add("Mul", {input(1), input(4)},
                          addName(input(*layout->bias) + "_scale"));
    operands.push_back(dequantize(
        *layout->bias, scale, "",
        countScales(node, 4) > 1 ? std::optional<int64_t>(0) : std::nullopt));
  }

  StringRef output = proto.output(0);
  bool isQuantized = node.has(layout->resultScale);
  StringRef floats = add(layout->opType, operands,
                         isQuantized ? addName(output + "_float") : output);
  NodeProto &main = nodes.back();
  main.set_name(proto.name());
  main.set_doc_string(proto.doc_string());
  *main.mutable_metadata_props() = proto.metadata_props();
  for (const AttributeProto &attribute : proto.attribute())
    if (attribute.name() != "channels_last" && attribute.name() != "opset")
      *main.add_attribute() = attribute;
  if (!isQuantized)
    return nodes;

  // Without a zero point, these ops keep the input's type.
  StringRef zeroPoint = input(layout->resultScale + 1);
  if (zeroPoint.empty()) {
    zeroPoint = add("Constant", {}, addName(output + "_zero_point"));
    AttributeProto &value = *nodes.back().add_attribute();
    value.set_name("value");
    Tensor::zeros(node[layout->tensors.front()].type, {})
        .write(*value.mutable_t());
  }
  add("QuantizeLinear", {floats, input(layout->resultScale), zeroPoint},
      output);
  return nodes;
}
