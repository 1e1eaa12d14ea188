// The nodes that compute on floats: layers, arithmetic and activations.

#include "Importer.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::onnxio;

namespace {
/// A node whose inputs are all floats of one type.
struct Layer {
  Importer &importer;
  const Node &node;
  ArrayRef<Value> inputs;
  OpBuilder &builder = importer.builder;

  Value getOptional(unsigned input) const {
    return input < inputs.size() ? inputs[input] : Value();
  }
  FloatAttr getFloat(StringRef attribute, float otherwise) const {
    return builder.getF32FloatAttr(node.getFloat(attribute, otherwise));
  }
  UnitAttr getFlag(StringRef attribute) const {
    return node.getInt(attribute, 0) ? builder.getUnitAttr() : UnitAttr();
  }
  /// The result starts with the type of the first input.
  template <typename Op, typename... Arguments>
  Operation *create(Arguments... arguments) const {
    return Op::create(builder, importer.location, inputs[0].getType(),
                      arguments...);
  }
};

struct Rule {
  Operation *(*build)(const Layer &) = nullptr;
  unsigned leastInputs = 1, mostInputs = 1;
  SmallVector<StringRef> attributes;
  int64_t since = oldestOpset;
};
} // namespace

/// The list, or an empty one if each element is `usual`.
static Shape unlessAll(Shape values, int64_t usual) {
  return llvm::count(values, usual) == std::ssize(values) ? Shape() : values;
}

static WindowAttr getWindow(Importer &importer, const Node &node,
                            ArrayRef<int64_t> kernel) {
  StringRef padding = node.getString("auto_pad", "NOTSET");
  bool isExplicit = padding == "NOTSET" || padding.empty();
  bool isCeil = node.getInt("ceil_mode", 0);
  WindowMode mode = padding == "SAME_UPPER"   ? WindowMode::SameUpper
                    : padding == "SAME_LOWER" ? WindowMode::SameLower
                    : isCeil                  ? WindowMode::Ceil
                                              : WindowMode::Floor;
  Shape strides = unlessAll(node.getInts("strides"), 1);
  Shape dilations = unlessAll(node.getInts("dilations"), 1);
  Shape pads = unlessAll(node.getInts("pads"), 0);
  // Runtimes disagree on what these mean next to `auto_pad`.
  if (!isExplicit && (isCeil || !pads.empty() || !dilations.empty()))
    return {};
  if (!isExplicit && padding != "VALID" && mode == WindowMode::Floor)
    return {};
  if (std::ssize(kernel) > maxRank - 2 ||
      llvm::any_of(pads, [](int64_t pad) { return pad < 0; }))
    return {};
  return WindowAttr::getChecked([&] { return emitError(importer.location); },
                                importer.builder.getContext(), kernel,
                                ArrayRef(strides), ArrayRef(dilations),
                                ArrayRef(pads), mode);
}

/// With `ceil_mode`, a last window that would start past the input is dropped.
/// Before opset 22 ONNX's shape inference counts it, and runtimes then refuse
/// nodes that rely on the true extent. Padding in its place gives the same
/// pool.
static WindowAttr avoidDroppedWindows(const Node &node, WindowAttr window) {
  ArrayRef<int64_t> extents = ArrayRef(*node[0].shape).drop_front(2);
  if (window.getMode() != WindowMode::Ceil || node.opset >= 22 ||
      llvm::is_contained(extents, dynamic))
    return window;
  Shape pads(2 * extents.size());
  bool drops = false, padsMore = false;
  for (auto [axis, extent] : llvm::enumerate(extents)) {
    auto [before, after] = window.getPadding(axis, extent);
    int64_t reach =
        (window.getCount(axis, extent) - 1) * window.getStride(axis) +
        window.getSpan(axis) - before - extent;
    drops |= reach < after;
    padsMore |= reach > after;
    pads[axis] = before;
    pads[extents.size() + axis] = std::max(reach, after);
  }
  if (!drops || (padsMore && (node.getInt("count_include_pad", 0) ||
                              !window.getDilations().empty())))
    return window;
  return WindowAttr::get(window.getContext(), window.getKernel(),
                         window.getStrides(), window.getDilations(),
                         unlessAll(pads, 0), WindowMode::Floor);
}

WindowAttr onnxio::getPoolWindow(Importer &importer, const Node &node) {
  WindowAttr window = getWindow(importer, node, node.getInts("kernel_shape"));
  if (!window || node.opset < getFirstOpset(node.getOpType(), window))
    return {};
  for (auto [index, pad] : llvm::enumerate(window.getPads()))
    if (pad >= window.getSpan(index % window.getRank()))
      return {};
  if (!node[0].shape || node[0].shape->size() != window.getRank() + 2)
    return window;
  // Runtimes disagree on the result when not even one window fits.
  for (auto [axis, extent] :
       llvm::enumerate(llvm::drop_begin(*node[0].shape, 2))) {
    if (extent == dynamic || window.getMode() == WindowMode::Ceil)
      continue;
    auto [before, after] = window.getPadding(axis, extent);
    if (before + extent + after < window.getSpan(axis))
      return {};
  }
  return avoidDroppedWindows(node, window);
}

/// The pads with which a transposed convolution multiplies each extent by its
/// stride. Null if it would have to add elements instead.
static WindowAttr cropToSame(WindowAttr window) {
  unsigned rank = window.getRank();
  Shape pads(2 * rank);
  for (unsigned axis : llvm::seq(rank)) {
    int64_t total = (window.getKernel()[axis] - 1) * window.getDilation(axis) +
                    1 - window.getStride(axis);
    if (total < 0)
      return {};
    pads[axis] = (total + (window.getMode() == WindowMode::SameLower)) / 2;
    pads[rank + axis] = total - pads[axis];
  }
  return WindowAttr::get(window.getContext(), window.getKernel(),
                         window.getStrides(), window.getDilations(),
                         unlessAll(pads, 0), WindowMode::Floor);
}

static Operation *buildConvolution(const Layer &layer) {
  const Node &node = layer.node;
  if (!node[1].shape)
    return nullptr;
  Shape kernel = node.getInts("kernel_shape");
  if (kernel.empty() && node[1].shape->size() > 2)
    kernel.assign(node[1].shape->begin() + 2, node[1].shape->end());
  if (llvm::is_contained(kernel, dynamic))
    return nullptr;
  int64_t groups = node.getInt("group", 1);
  if (groups < 1)
    return layer.importer.fail(node, "its group must be positive");
  WindowAttr window = getWindow(layer.importer, node, kernel);
  if (!window)
    return nullptr;
  if (node.getOpType() == "Conv")
    return layer.create<ConvOp>(layer.inputs[0], layer.inputs[1],
                                layer.getOptional(2), window, groups);
  Shape extra = unlessAll(node.getInts("output_padding"), 0);
  // Which end of a transposed convolution SAME crops changed in opset 11.
  if (window.isSame())
    window =
        node.opset >= 11 && extra.empty() ? cropToSame(window) : WindowAttr();
  if (!window)
    return nullptr;
  return layer.create<ConvTransposeOp>(
      layer.inputs[0], layer.inputs[1], layer.getOptional(2), window, groups,
      extra.empty() ? DenseI64ArrayAttr()
                    : layer.builder.getDenseI64ArrayAttr(extra));
}

static Operation *buildMatMul(const Layer &layer) {
  // From opset 29 on, Gemm's input may have any rank.
  auto input = cast<TensorType>(layer.inputs[0].getType());
  if (layer.node.opset >= 29 && layer.node.getOpType() == "Gemm" &&
      (!input.hasRank() || input.getRank() != 2))
    return nullptr;
  return layer.create<MatMulOp>(
      layer.inputs[0], layer.inputs[1], layer.getOptional(2),
      layer.getFlag("transA"), layer.getFlag("transB"),
      layer.getFloat("alpha", 1), layer.getFloat("beta", 1));
}

static Operation *buildBatchNorm(const Layer &layer) {
  if (layer.node.getInt("training_mode", 0) || !layer.node.getInt("spatial", 1))
    return nullptr;
  ArrayRef<Value> in = layer.inputs;
  return layer.create<BatchNormOp>(in[0], in[1], in[2], in[3], in[4],
                                   layer.getFloat("epsilon", 1e-5F));
}

static Operation *buildAvgPool(const Layer &layer) {
  WindowAttr window = getPoolWindow(layer.importer, layer.node);
  return window ? layer.create<AvgPoolOp>(layer.inputs[0], window,
                                          layer.getFlag("count_include_pad"))
                : nullptr;
}

static Operation *buildGelu(const Layer &layer) {
  StringRef approximation = layer.node.getString("approximate", "none");
  if (approximation != "none" && approximation != "tanh")
    return nullptr;
  return layer.create<GeluOp>(layer.inputs[0], approximation == "tanh");
}

static Operation *buildHardSigmoid(const Layer &layer) {
  return layer.create<HardSigmoidOp>(layer.inputs[0],
                                     layer.getFloat("alpha", 0.2F),
                                     layer.getFloat("beta", 0.5F));
}

static Operation *buildLeakyRelu(const Layer &layer) {
  return layer.create<LeakyReluOp>(layer.inputs[0],
                                   layer.getFloat("alpha", 0.01F));
}

template <typename Op>
static Operation *buildUnary(const Layer &layer) {
  return layer.create<Op>(layer.inputs[0]);
}

template <typename Op>
static Operation *buildBinary(const Layer &layer) {
  return layer.create<Op>(layer.inputs[0], layer.inputs[1]);
}

static llvm::StringMap<Rule> makeRules() {
  return {
      {"Conv",
       {buildConvolution,
        2,
        3,
        {"auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"}}},
      {"ConvTranspose",
       {buildConvolution,
        2,
        3,
        {"auto_pad", "dilations", "group", "kernel_shape", "output_padding",
         "pads", "strides"}}},
      {"Gemm", {buildMatMul, 2, 3, {"alpha", "beta", "transA", "transB"}}},
      {"MatMul", {buildMatMul, 2, 2}},
      {"BatchNormalization",
       {buildBatchNorm,
        5,
        5,
        {"epsilon", "momentum", "spatial", "training_mode"}}},
      {"AveragePool",
       {buildAvgPool,
        1,
        1,
        {"auto_pad", "ceil_mode", "count_include_pad", "dilations",
         "kernel_shape", "pads", "strides"}}},
      {"GlobalAveragePool", {buildUnary<GlobalAvgPoolOp>}},
      {"Add", {buildBinary<AddOp>, 2, 2}},
      {"Sum", {buildBinary<AddOp>, 2, 2}},
      {"Sub", {buildBinary<SubOp>, 2, 2}},
      {"Mul", {buildBinary<MulOp>, 2, 2}},
      {"Div", {buildBinary<DivOp>, 2, 2}},
      {"Gelu", {buildGelu, 1, 1, {"approximate"}, 20}},
      {"HardSigmoid", {buildHardSigmoid, 1, 1, {"alpha", "beta"}}},
      {"HardSwish", {buildUnary<HardSwishOp>, 1, 1, {}, 14}},
      {"LeakyRelu", {buildLeakyRelu, 1, 1, {"alpha"}}},
      {"Sigmoid", {buildUnary<SigmoidOp>}},
      {"Tanh", {buildUnary<TanhOp>}},
  };
}

Operation *onnxio::importLayer(Importer &importer, const Node &node) {
  static const llvm::StringMap<Rule> rules = makeRules();
  auto found = rules.find(node.getOpType());
  if (found == rules.end())
    return nullptr;
  const Rule &rule = found->second;
  if (node.opset < rule.since ||
      !node.matches(rule.leastInputs, rule.mostInputs, rule.attributes))
    return nullptr;

  // From opset 14 on, the statistics of a norm may have types of their own.
  SmallVector<Value> inputs;
  if (rule.build == buildBatchNorm && node.opset >= 14)
    for (unsigned input = 0; input < node.inputs.size(); ++input)
      inputs.push_back(importer.getFloats(node, input));
  else
    inputs = importer.getAllFloats(node);
  if (inputs.empty() || llvm::is_contained(inputs, Value()))
    return nullptr;
  return rule.build({importer, node, inputs});
}
