// Result types and shapes of the standard ops that compute new elements.

#include "Infer.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

using namespace llvm;
using namespace qfuse;
using namespace qfuse::onnxio;

std::optional<Shape> onnxio::broadcast(ArrayRef<int64_t> a,
                                       ArrayRef<int64_t> b) {
  if (a.size() < b.size())
    std::swap(a, b);
  Shape shape(a);
  for (auto [extent, other] : zip(reverse(shape), reverse(b))) {
    if (extent == 1 || (extent == dynamic && other != 1))
      extent = other;
    else if (other != extent && other != 1 && other != dynamic)
      return std::nullopt;
  }
  return shape;
}

std::optional<Shape> onnxio::broadcastInputs(const Node &node) {
  std::optional<Shape> shape = Shape();
  for (unsigned i = 0; shape && i < node.inputs.size(); ++i)
    shape = node[i].shape ? broadcast(*shape, *node[i].shape) : std::nullopt;
  return shape;
}

std::optional<SmallVector<bool>> onnxio::getReducedAxes(const Node &node) {
  std::optional<Shape> axes =
      node.getList("axes", 1, node.getOpType() == "ReduceSum" ? 13 : 18);
  if (!axes || !node[0].shape)
    return std::nullopt;
  SmallVector<bool> isReduced(node[0].shape->size(),
                              axes->empty() &&
                                  !node.getInt("noop_with_empty_axes", 0));
  for (int64_t axis : *axes) {
    std::optional<unsigned> index = normalizeAxis(axis, isReduced.size());
    if (!index)
      return std::nullopt;
    isReduced[*index] = true;
  }
  return isReduced;
}

std::optional<Shape> onnxio::getShapeSlice(const Node &node) {
  if (!node[0].shape)
    return std::nullopt;
  int64_t rank = node[0].shape->size();
  auto place = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  int64_t start = place(node.getInt("start", 0));
  int64_t end = std::max(start, place(node.getInt("end", rank)));
  return Shape(ArrayRef(*node[0].shape).slice(start, end - start));
}

/// The type of inputs `first` and later, which the op requires to be one.
static DataType getCommonType(const Node &node, unsigned first = 0) {
  for (unsigned i = first; i < node.inputs.size(); ++i)
    if (node[i].type)
      return node[i].type;
  return 0;
}

static void keepType(const Node &node, Inference &out) {
  out.results[0].type = node[0].type;
}

static void keepTypeAndShape(const Node &node, Inference &out) {
  out.results[0] = {node[0].type, node[0].shape};
}

/// For ops that take `[N, C, spatial...]` to a tensor of the same rank.
template <bool KeepsChannels>
static void inferWindowed(const Node &node, Inference &out) {
  keepType(node, out);
  if (!node[0].shape || node[0].shape->size() < 3)
    return;
  Shape &shape = out.results[0].shape.emplace(*node[0].shape);
  std::fill(shape.begin() + (KeepsChannels ? 2 : 1), shape.end(),
            node.getOpType().starts_with("Global") ? 1 : dynamic);
}

static void inferGlobalMaxPool(const Node &node, Inference &out) {
  inferWindowed<true>(node, out);
  out.data = {0};
  if (out.results[0].shape) {
    out.axes = {0, 1};
    out.axes.resize(out.results[0].shape->size(), -1);
  }
}

static void inferArithmetic(const Node &node, Inference &out) {
  out.results[0] = {getCommonType(node), broadcastInputs(node)};
}

static void inferPow(const Node &node, Inference &out) {
  out.results[0] = {node[0].type, broadcastInputs(node)};
}

static void inferPredicate(const Node &node, Inference &out) {
  out.results[0] = {TensorProto::BOOL, broadcastInputs(node)};
}

/// Max, Min and Where choose among inputs `First` and later.
template <unsigned First>
static void inferChoice(const Node &node, Inference &out) {
  Facts &result = out.results[0];
  result = {getCommonType(node, First), broadcastInputs(node)};
  append_range(out.data, seq<int64_t>(First, std::max<size_t>(
                                                 First, node.inputs.size())));
  if (!result.shape)
    return;
  for (auto [axis, extent] : enumerate(*result.shape)) {
    bool isKept = all_of(out.data, [&](int64_t input) {
      const Shape &shape = *node[input].shape;
      return shape.size() == result.shape->size() && shape[axis] == extent &&
             extent != dynamic;
    });
    out.axes.push_back(isKept ? axis : -1);
  }
}

static void reduce(const Node &node, ArrayRef<bool> isReduced, Inference &out) {
  bool keepsAxes = node.getInt("keepdims", 1);
  Shape &shape = out.results[0].shape.emplace();
  for (auto [extent, reduced] : zip_equal(*node[0].shape, isReduced)) {
    out.axes.push_back(reduced ? -1 : shape.size());
    if (!reduced || keepsAxes)
      shape.push_back(reduced ? 1 : extent);
  }
}

static void inferReduce(const Node &node, Inference &out) {
  keepType(node, out);
  if (std::optional<SmallVector<bool>> isReduced = getReducedAxes(node))
    reduce(node, *isReduced, out);
}

static void inferReduceByOrder(const Node &node, Inference &out) {
  inferReduce(node, out);
  // The largest of no elements is not one of them.
  if (!node[0].shape || !is_contained(*node[0].shape, 0))
    out.data = {0};
}

static void inferArgument(const Node &node, Inference &out) {
  out.results[0].type = TensorProto::INT64;
  SmallVector<bool> isReduced(node[0].shape ? node[0].shape->size() : 0);
  if (auto axis = normalizeAxis(node.getInt("axis", 0), isReduced.size())) {
    isReduced[*axis] = true;
    reduce(node, isReduced, out);
  }
}

static void inferTopK(const Node &node, Inference &out) {
  std::optional<Shape> shape = node[0].shape;
  std::optional<Shape> k = node.opset < 10 ? Shape{node.getInt("k", dynamic)}
                                           : node.getList("k", 1, 10);
  auto axis = normalizeAxis(node.getInt("axis", -1), shape ? shape->size() : 0);
  if (axis)
    (*shape)[*axis] = k && k->size() == 1 ? k->front() : dynamic;
  out.results.assign({{node[0].type, shape}, {TensorProto::INT64, shape}});
}

static void inferCast(const Node &node, Inference &out) {
  out.results[0] = {node.has(1) ? node[1].type
                                : static_cast<DataType>(node.getInt("to", 0)),
                    node[0].shape};
}

static void inferShape(const Node &node, Inference &out) {
  std::optional<Shape> extents = getShapeSlice(node);
  out.results[0] = {TensorProto::INT64,
                    Shape{extents ? std::ssize(*extents) : dynamic}};
}

static void inferSize(const Node &, Inference &out) {
  out.results[0] = {TensorProto::INT64, Shape()};
}

static void inferIndices(const Node &, Inference &out) {
  out.results[0] = {TensorProto::INT64, Shape(2, dynamic)};
}

static void inferConstantOfShape(const Node &node, Inference &out) {
  const AttributeProto *value = node.find("value");
  out.results[0] = {value ? value->t().data_type() : TensorProto::FLOAT,
                    node.getExtents(0)};
}

static void inferRange(const Node &node, Inference &out) {
  out.results[0] = {getCommonType(node), Shape{dynamic}};
  int64_t terms[3];
  for (auto [input, term] : enumerate(terms)) {
    std::optional<Shape> list = node.getList("", input, 0);
    if (!list || list->size() != 1 || !isInt<48>(list->front()))
      return;
    term = list->front();
  }
  auto [start, limit, step] = terms;
  if (step != 0)
    out.results[0].shape->front() =
        std::max<int64_t>(divideCeilSigned(limit - start, step), 0);
}

static void inferQuantize(const Node &node, Inference &out) {
  auto stated = static_cast<DataType>(node.getInt("output_dtype", 0));
  out.results[0] = {node.has(2) ? node[2].type
                    : stated    ? stated
                                : TensorProto::UINT8,
                    node[0].shape};
}

static void inferDequantize(const Node &node, Inference &out) {
  auto stated = static_cast<DataType>(node.getInt("output_dtype", 0));
  out.results[0] = {stated                  ? stated
                    : isFloat(node[1].type) ? node[1].type
                                            : 0,
                    node[0].shape};
}

static void inferDynamicQuantize(const Node &node, Inference &out) {
  out.results.assign({{TensorProto::UINT8, node[0].shape},
                      {TensorProto::FLOAT, Shape()},
                      {TensorProto::UINT8, Shape()}});
}

static void inferIntegerSum(const Node &node, Inference &out) {
  if (node.getOpType() == "ConvInteger")
    inferWindowed<false>(node, out);
  else if (const std::optional<Shape> &a = node[0].shape, &b = node[1].shape;
           a && b && !a->empty() && b->size() == 2) {
    out.results[0].shape = a;
    out.results[0].shape->back() = b->back();
  }
  out.results[0].type = TensorProto::INT32;
}

static void inferRecurrent(const Node &node, Inference &out) {
  for (Facts &result : out.results)
    result.type = node[0].type;
  const std::optional<Shape> &x = node[0].shape, &r = node[2].shape;
  if (!x || !r || x->size() != 3 || r->size() != 3)
    return;
  bool isBatchFirst = node.getInt("layout", 0);
  int64_t steps = (*x)[isBatchFirst], batch = (*x)[!isBatchFirst],
          directions = r->front(), hidden = r->back();
  for (Facts &result : out.results)
    result.shape = isBatchFirst ? Shape{batch, directions, hidden}
                                : Shape{directions, batch, hidden};
  out.results[0].shape->insert(out.results[0].shape->begin() + isBatchFirst,
                               steps);
}

static void inferLayerNorm(const Node &node, Inference &out) {
  keepTypeAndShape(node, out);
  std::optional<Shape> shape = node[0].shape;
  auto axis = normalizeAxis(node.getInt("axis", -1), shape ? shape->size() : 0);
  if (!axis)
    return;
  std::fill(shape->begin() + *axis, shape->end(), 1);
  for (Facts &statistic : drop_begin(out.results))
    statistic = {
        static_cast<DataType>(node.getInt("stash_type", TensorProto::FLOAT)),
        shape};
}

static void inferRmsNorm(const Node &node, Inference &out) {
  out.results[0] = {node[1].type, node[0].shape};
}

static void inferGridSample(const Node &node, Inference &out) {
  inferWindowed<true>(node, out);
  std::optional<Shape> &shape = out.results[0].shape;
  if (shape && node[1].shape && node[1].shape->size() == shape->size())
    copy(ArrayRef(*node[1].shape).drop_front().drop_back(), shape->begin() + 2);
}

static void inferEyeLike(const Node &node, Inference &out) {
  out.results[0] = {static_cast<DataType>(node.getInt("dtype", node[0].type)),
                    node[0].shape};
}

static void inferOneHot(const Node &node, Inference &out) {
  out.results[0].type = node[2].type;
  const Tensor *depth = node.getConstant(1);
  std::optional<Shape> shape = node[0].shape;
  auto axis =
      normalizeAxis(node.getInt("axis", -1), shape ? shape->size() + 1 : 0);
  if (!axis || !depth || depth->size() != 1 ||
      !(isInteger(depth->type) || isFloat(depth->type)))
    return;
  double extent =
      isFloat(depth->type) ? depth->getFloat(0) : depth->getInteger(0);
  shape->insert(shape->begin() + *axis, extent > 0 && extent <= maxExtent
                                            ? static_cast<int64_t>(extent)
                                            : dynamic);
  out.results[0].shape = shape;
}

/// The results of If, Loop and Scan are the last outputs of their subgraph.
static void inferControlFlow(const Node &node, Inference &out) {
  const AttributeProto *body =
      node.find(node.getOpType() == "If" ? "then_branch" : "body");
  if (body && body->g().output_size() >= node.proto.output_size() &&
      body->g().output_size() - node.proto.output_size() ==
          (node.getOpType() == "Loop"))
    for (auto [result, info] :
         zip(reverse(out.results), reverse(body->g().output())))
      result.type = info.type().tensor_type().elem_type();
}

static StringMap<InferenceRule> makeRules() {
  const std::pair<InferenceRule, StringRef> families[] = {
      {keepTypeAndShape,
       "Abs Acos Acosh Asin Asinh Atan Atanh BatchNormalization BitwiseNot "
       "Ceil Celu Clip Cos Cosh CumSum Elu Erf Exp Floor Gelu "
       "GroupNormalization HardSigmoid HardSwish Hardmax InstanceNormalization "
       "LRN LeakyRelu Log LogSoftmax LpNormalization "
       "MeanVarianceNormalization Mish Neg PRelu Reciprocal Relu "
       "ReverseSequence RotaryEmbedding Round Scatter ScatterElements "
       "ScatterND Selu Shrink Sigmoid Sign Sin Sinh Softmax Softplus Softsign "
       "Sqrt Swish Tan Tanh ThresholdedRelu Trilu"},
      {keepType, "Attention CenterCropPad Col2Im Compress Det Einsum Gemm "
                 "MatMul MaxRoiPool MaxUnpool RoiAlign"},
      {inferWindowed<false>, "Conv ConvTranspose DeformConv"},
      {inferWindowed<true>, "AveragePool GlobalAveragePool GlobalLpPool "
                            "LpPool MaxPool"},
      {inferGridSample, "GridSample"},
      {inferLayerNorm, "LayerNormalization"},
      {inferRmsNorm, "RMSNormalization"},
      {inferEyeLike, "EyeLike"},
      {inferOneHot, "OneHot"},
      {inferGlobalMaxPool, "GlobalMaxPool"},
      {inferArithmetic,
       "Add BitShift BitwiseAnd BitwiseOr BitwiseXor Div Mean Mod Mul Sub Sum"},
      {inferPow, "Pow"},
      {inferPredicate, "And Equal Greater GreaterOrEqual IsInf IsNaN Less "
                       "LessOrEqual Not Or Xor"},
      {inferChoice<0>, "Max Min"},
      {inferChoice<1>, "Where"},
      {inferReduce, "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMean "
                    "ReduceProd ReduceSum ReduceSumSquare"},
      {inferReduceByOrder, "ReduceMax ReduceMin"},
      {inferArgument, "ArgMax ArgMin"},
      {inferTopK, "TopK"},
      {inferCast, "Cast CastLike"},
      {inferShape, "Shape"},
      {inferSize, "Size"},
      {inferIndices, "NonMaxSuppression NonZero"},
      {inferConstantOfShape, "ConstantOfShape"},
      {inferRange, "Range"},
      {inferQuantize, "QuantizeLinear"},
      {inferDequantize, "DequantizeLinear"},
      {inferDynamicQuantize, "DynamicQuantizeLinear"},
      {inferIntegerSum, "ConvInteger MatMulInteger"},
      {inferRecurrent, "GRU LSTM RNN"},
      {inferControlFlow, "If Loop Scan"},
  };
  StringMap<InferenceRule> rules;
  for (auto [rule, names] : families)
    for (StringRef name : split(names, ' '))
      rules[name] = rule;
  return rules;
}

static InferenceRule findRule(StringRef opType) {
  static const StringMap<InferenceRule> rules = makeRules();
  InferenceRule rule = rules.lookup(opType);
  return rule ? rule : findMovementRule(opType);
}

bool onnxio::hasInferenceRule(StringRef opType) { return findRule(opType); }

Inference onnxio::infer(const Node &node) {
  size_t count = std::max(node.proto.output_size(), 1);
  Inference out;
  out.results.resize(count);
  if (InferenceRule rule = findRule(node.getOpType()))
    rule(node, out);

  out.results.resize(count);
  for (Facts &result : out.results) {
    if (!getBits(result.type) ||
        (result.shape && std::ssize(*result.shape) > maxRank))
      result = {getBits(result.type) ? result.type : 0};
    if (result.shape)
      for (int64_t &extent : *result.shape)
        if (extent < 0 || extent > maxExtent)
          extent = dynamic;
  }
  return out;
}
