// This runs before import, since the types of all that follows such a node
// depend on it. What a rewrite leaves unread, import drops.

#include "StandardForms.h"

#include "Target/ONNX/Proto/Subgraphs.h"
#include "Target/ONNX/Proto/UniqueNames.h"
#include "llvm/ADT/StringMap.h"

using namespace llvm;
using namespace qfuse;
using namespace qfuse::onnxio;

static bool isVendorFloat8(const NodeProto &node) {
  return node.domain() == "trt" && node.input_size() == 2 &&
         node.attribute().empty() &&
         (node.op_type() == "TRT_FP8QuantizeLinear" ||
          node.op_type() == "TRT_FP8DequantizeLinear");
}

static bool isNBits(const NodeProto &node) {
  return node.domain() == microsoftDomain && node.op_type() == "MatMulNBits" &&
         node.input_size() >= 3 && node.output_size() == 1;
}

static bool isQuantizedLstm(const NodeProto &node) {
  return node.domain() == microsoftDomain &&
         node.op_type() == "DynamicQuantizeLSTM" && node.input_size() == 12;
}

static int64_t getNeededOpset(const NodeProto &node,
                              const ImportOptions &options) {
  if (isVendorFloat8(node))
    return 19;
  if (options.expandsMicrosoft && isNBits(node))
    return 21;
  if (options.expandsMicrosoft && isQuantizedLstm(node))
    return 7;
  return options.dropsDynamic && node.op_type() == "MatMulInteger" ? 13 : 0;
}

int64_t onnxio::findStandardOpset(const ModelProto &model,
                                  const ImportOptions &options) {
  int64_t opset = 0;
  for (const NodeProto &node : model.graph().node())
    opset = std::max(opset, getNeededOpset(node, options));
  return opset;
}

namespace {
class Standardizer {
public:
  explicit Standardizer(ModelProto &model);

  void rewriteFloat8(NodeProto &node);
  void expandNBits(NodeProto &node);
  void expandLstm(NodeProto &node);
  /// `node` may be the last of a dynamically quantized product.
  void dropDynamic(NodeProto &node);

  std::vector<std::string> layers;

private:
  /// A copy of the constant `name`, if there is one of numbers.
  std::optional<Tensor> getConstant(StringRef name) const;
  /// The floats of an LSTM's weight, from the node's inputs at these positions.
  std::optional<Tensor> readGates(const NodeProto &node, int codesAt,
                                  int scalesAt) const;
  /// The node with so many inputs that computes `name`, or null.
  const NodeProto *getSource(StringRef name, StringRef opType,
                             int inputs) const;
  std::string addConstant(const Twine &base, const Tensor &tensor);
  /// Import puts the nodes in order.
  NodeProto &addNode(StringRef opType, ArrayRef<std::string> inputs,
                     const Twine &output);

  GraphProto &graph;
  StringMap<const TensorProto *> constants;
  StringMap<const NodeProto *> sources;
  UniqueNames names;
};
} // namespace

Standardizer::Standardizer(ModelProto &model) : graph(*model.mutable_graph()) {
  for (const TensorProto &tensor : graph.initializer()) {
    constants[tensor.name()] = &tensor;
    names.claim(tensor.name());
  }
  for (const onnx::SparseTensorProto &sparse : graph.sparse_initializer())
    names.claim(sparse.values().name());
  for (const ValueInfoProto &input : graph.input()) {
    if (model.ir_version() >= 4)
      constants.erase(input.name());
    names.claim(input.name());
  }
  for (NodeProto &node : *graph.mutable_node()) {
    for (const std::string &output : node.output()) {
      sources[output] = &node;
      names.claim(output);
    }
    visitSubgraphNames(
        node, [&](const std::string &name, NameRole) { names.claim(name); });
  }
}

std::optional<Tensor> Standardizer::getConstant(StringRef name) const {
  const TensorProto *stored = constants.lookup(name);
  if (!stored || !getBits(stored->data_type()))
    return std::nullopt;
  TensorProto copy = *stored;
  return expectedToOptional(Tensor::take(copy));
}

const NodeProto *Standardizer::getSource(StringRef name, StringRef opType,
                                         int inputs) const {
  const NodeProto *node = name.empty() ? nullptr : sources.lookup(name);
  return node && isStandardDomain(node->domain()) &&
                 node->op_type() == opType && node->input_size() == inputs
             ? node
             : nullptr;
}

std::string Standardizer::addConstant(const Twine &base, const Tensor &tensor) {
  TensorProto &stored = *graph.add_initializer();
  tensor.write(stored);
  stored.set_name(names.make(base).str());
  return stored.name();
}

NodeProto &Standardizer::addNode(StringRef opType, ArrayRef<std::string> inputs,
                                 const Twine &output) {
  NodeProto &node = *graph.add_node();
  node.set_op_type(opType.str());
  node.mutable_input()->Assign(inputs.begin(), inputs.end());
  node.add_output(names.make(output).str());
  return node;
}

/// Keeps the name and the outputs of `node`.
static void become(NodeProto &node, StringRef opType,
                   ArrayRef<std::string> inputs) {
  node.clear_domain();
  node.clear_attribute();
  node.set_op_type(opType.str());
  node.mutable_input()->Assign(inputs.begin(), inputs.end());
}

void Standardizer::rewriteFloat8(NodeProto &node) {
  std::string opType = node.op_type().substr(std::strlen("TRT_FP8"));
  become(node, opType,
         {node.input(0), node.input(1),
          addConstant(node.input(1) + "_zero_point",
                      Tensor::zeros(TensorProto::FLOAT8E4M3FN, {}))});
}

/// Takes `columns` padded rows of packed unsigned codes to signed codes of
/// `[count, columns]`.
static Tensor unpack(const Tensor &packed, int64_t bits, int64_t count,
                     int64_t columns) {
  Tensor codes = Tensor::zeros(getIntegerType(bits, true), {count, columns});
  int64_t rowBytes = packed.size() / columns, mask = (1 << bits) - 1;
  for (int64_t column : seq(columns))
    for (int64_t index : seq(count)) {
      auto byte = static_cast<uint8_t>(
          (*packed.data)[column * rowBytes + index * bits / 8]);
      (*codes.data)[index * columns + column] =
          ((byte >> (index * bits % 8) & mask) - (1 << (bits - 1))) & mask;
    }
  return codes;
}

void Standardizer::expandNBits(NodeProto &proto) {
  auto getInput = [&](int index) {
    return index < proto.input_size() ? proto.input(index) : std::string();
  };
  Node node(proto, /*opset=*/0);
  int64_t depth = node.getInt("K", 0), width = node.getInt("N", 0),
          bits = node.getInt("bits", 4), block = node.getInt("block_size", 0);
  if ((bits != 4 && bits != 8) || block < 16 || !isPowerOf2_64(block) ||
      std::min(depth, width) <= 0 ||
      std::max({depth, width, block}) > INT32_MAX || node.getMistyped() ||
      !getInput(4).empty() ||
      any_of(proto.attribute(), [](const AttributeProto &attribute) {
        return !is_contained({"K", "N", "accuracy_level", "bits", "block_size"},
                             StringRef(attribute.name()));
      }))
    return;
  int64_t blocks = divideCeil(depth, block);
  std::optional packed = getConstant(getInput(1)),
                stored = getConstant(getInput(2)),
                zeros = getConstant(getInput(3));
  auto holdsBytes = [&](const std::optional<Tensor> &tensor, int64_t perRow) {
    return tensor && tensor->type == TensorProto::UINT8 &&
           std::cmp_equal(tensor->size(), multiply({width, perRow}));
  };
  if (!holdsBytes(packed, blocks * block * bits / 8) || !stored ||
      !isFloat(stored->type) ||
      std::cmp_not_equal(stored->size(), width * blocks) ||
      (!getInput(3).empty() &&
       !holdsBytes(zeros, divideCeil(blocks * bits, 8))))
    return;

  Tensor scales = Tensor::zeros(stored->type, {blocks, width});
  for (int64_t index : seq(width * blocks))
    scales.setFloat(index % blocks * width + index / blocks,
                    stored->getFloat(index));
  SmallVector<std::string> parts{
      addConstant(getInput(1), unpack(*packed, bits, depth, width)),
      addConstant(getInput(2), scales)};
  if (zeros)
    parts.push_back(
        addConstant(getInput(3), unpack(*zeros, bits, blocks, width)));
  NodeProto &weight =
      addNode("DequantizeLinear", parts, getInput(1) + "_dequantized");
  addAttribute(weight, "axis", int64_t{0});
  addAttribute(weight, "block_size", block);
  layers.push_back(proto.name().empty() ? proto.output(0) : proto.name());
  if (getInput(5).empty())
    return become(proto, "MatMul", {getInput(0), weight.output(0)});
  NodeProto &product = addNode("MatMul", {getInput(0), weight.output(0)},
                               proto.output(0) + "_product");
  product.mutable_name()->swap(*proto.mutable_name());
  become(proto, "Add", {product.output(0), getInput(5)});
}

std::optional<Tensor> Standardizer::readGates(const NodeProto &node,
                                              int codesAt, int scalesAt) const {
  std::optional codes = getConstant(node.input(codesAt)),
                scales = getConstant(node.input(scalesAt)),
                zeros = getConstant(node.input(scalesAt + 1));
  if (!codes || !scales || !zeros || codes->shape.size() != 3 ||
      !isInteger(codes->type) || zeros->type != codes->type ||
      scales->type != TensorProto::FLOAT || zeros->shape != scales->shape)
    return std::nullopt;
  int64_t directions = codes->shape[0], depth = codes->shape[1],
          gates = codes->shape[2];
  bool isPerChannel = scales->shape == Shape{directions, gates};
  if (!isPerChannel && scales->shape != Shape{directions})
    return std::nullopt;
  Tensor floats = Tensor::zeros(TensorProto::FLOAT, {directions, gates, depth});
  for (int64_t index : seq<int64_t>(floats.size())) {
    int64_t channel = index / depth, direction = channel / gates;
    int64_t code = codes->getInteger(
                (direction * depth + index % depth) * gates + channel % gates),
            entry = isPerChannel ? channel : direction;
    floats.setFloat(index, (code - zeros->getInteger(entry)) *
                               scales->getFloat(entry));
  }
  return floats;
}

void Standardizer::expandLstm(NodeProto &node) {
  constexpr int numInputs = 8;
  std::optional weight = readGates(node, 1, numInputs),
                recurrence = readGates(node, 2, numInputs + 2);
  if (!weight || !recurrence)
    return;
  node.clear_domain();
  node.set_op_type("LSTM");
  node.set_input(1, addConstant(node.input(1) + "_dequantized", *weight));
  node.set_input(2, addConstant(node.input(2) + "_dequantized", *recurrence));
  while (node.input_size() > numInputs || node.input().rbegin()->empty())
    node.mutable_input()->RemoveLast();
  layers.push_back(node.name());
}

void Standardizer::dropDynamic(NodeProto &node) {
  if (node.output_size() != 1 || getSource(node.output(0), "Mul", 2) != &node)
    return;
  const NodeProto *cast = getSource(node.input(0), "Cast", 1),
                  *step = getSource(node.input(1), "Mul", 2);
  const NodeProto *sums =
      cast && step ? getSource(cast->input(0), "MatMulInteger", 4) : nullptr;
  const NodeProto *quantizer =
      sums ? getSource(sums->input(0), "DynamicQuantizeLinear", 1) : nullptr;
  if (!quantizer || quantizer->output_size() != 3 ||
      sums->input(0) != quantizer->output(0) ||
      step->input(0) != quantizer->output(1) ||
      sums->input(2) != quantizer->output(2))
    return;
  std::optional codes = getConstant(sums->input(1)),
                scales = getConstant(step->input(1)),
                zeros = getConstant(sums->input(3));
  if (!codes || !scales || !zeros || codes->shape.size() != 2 ||
      scales->type != TensorProto::FLOAT || zeros->shape != scales->shape ||
      !(scales->shape.empty() || scales->shape == Shape{codes->shape[1]}))
    return;
  NodeProto &weight = addNode("DequantizeLinear",
                              {sums->input(1), step->input(1), sums->input(3)},
                              sums->input(1) + "_dequantized");
  become(node, "MatMul", {quantizer->input(0), weight.output(0)});
  node.set_name(sums->name());
  layers.push_back(node.name().empty() ? node.output(0) : node.name());
}

std::vector<std::string> onnxio::standardize(ModelProto &model,
                                             const ImportOptions &options) {
  Standardizer standardizer(model);
  for (int index : seq(model.graph().node_size())) {
    NodeProto &node = *model.mutable_graph()->mutable_node(index);
    if (isVendorFloat8(node))
      standardizer.rewriteFloat8(node);
    else if (options.expandsMicrosoft && isNBits(node))
      standardizer.expandNBits(node);
    else if (options.expandsMicrosoft && isQuantizedLstm(node))
      standardizer.expandLstm(node);
    else if (options.dropsDynamic)
      standardizer.dropDynamic(node);
  }
  return std::move(standardizer.layers);
}
