// Elementwise functions, reductions and norms. A node that is not one op of the
// dialect as it stands stays opaque.

#include "Importer.h"
#include "Target/ONNX/Proto/Records.h"
#include "Target/ONNX/Proto/Types.h"
#include "qfuse/Target/ONNX/OpTable.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::onnxio;

static bool isNumber(DataType type) {
  return isFloat(type) || type == TensorProto::BOOL ||
         (isInteger(type) && getBits(type) >= 8);
}

/// All inputs, if they hold plain numbers and no codes. Otherwise none.
static SmallVector<Value> getNumbers(Importer &importer, const Node &node) {
  for (unsigned input = 0; input < node.inputs.size(); ++input)
    if (!isNumber(node[input].type) || importer.getGrid(node, input))
      return {};
  return llvm::map_to_vector<6>(
      llvm::seq<unsigned>(node.inputs.size()), [&](unsigned input) {
        return importer.getValue(getSymbol(node, input));
      });
}

/// Whether `node` is a Where that replaces NaNs, as attention has behind its
/// softmax. No quantizer may cross that.
static bool guardsAgainstNan(const Node &node) {
  Value condition = getSymbol(node, 0).ssa;
  auto test = condition ? condition.getDefiningOp<MathOp>() : MathOp();
  return test && test.getKind() == MathKind::IsNaN;
}

Operation *onnxio::importMath(Importer &importer, const Node &node,
                              const Inference &inference) {
  using enum MathKind;
  std::optional<MathKind> kind = findMathKind(node.getOpType());
  unsigned arity = kind ? MathOp::getArity(*kind) : 0;
  if (!kind ||
      !(kind == Cast ? node.matches(1, 1, {"round_mode", "saturate", "to"})
                     : node.matches(arity, arity)))
    return nullptr;
  DataType element = node[kind == Select].type;
  // A node that only picks floats or codes is more useful as a pick.
  if (!inference.data.empty() && (isFloat(element) || getBits(element) < 32) &&
      element != TensorProto::BOOL &&
      !(kind == Select && guardsAgainstNan(node)))
    return nullptr;
  DataType result = kind == Cast                   ? node.getInt("to", 0)
                    : MathOp::givesBooleans(*kind) ? TensorProto::BOOL
                                                   : element;
  MLIRContext *context = importer.builder.getContext();
  if (!isNumber(element) || !isNumber(result) ||
      !MathOp::accepts(*kind, toElementType(context, element)) ||
      (kind != Pow && node[arity - 1].type != element) ||
      (kind == Select && node[0].type != TensorProto::BOOL))
    return nullptr;
  SmallVector<Value> inputs = getNumbers(importer, node);
  if (inputs.empty())
    return nullptr;
  auto op = MathOp::create(importer.builder, importer.location,
                           toType(context, {result}), *kind, inputs);
  // A logical op on integers, or a bitwise one on booleans, is no valid node.
  if (getOnnxOpType(op) == node.getOpType())
    return op;
  op.erase();
  return nullptr;
}

static Operation *importReduce(Importer &importer, const Node &node,
                               ReduceKind kind) {
  std::optional<SmallVector<bool>> isReduced = getReducedAxes(node);
  if (!node.matches(1, 2, {"axes", "keepdims", "noop_with_empty_axes"}) ||
      !isReduced || !llvm::is_contained(*isReduced, true) ||
      !isNumber(node[0].type) || importer.getGrid(node, 0))
    return nullptr;
  Shape axes;
  for (auto [axis, reduces] : llvm::enumerate(*isReduced))
    if (reduces)
      axes.push_back(axis);
  Value input = importer.getValue(getSymbol(node, 0));
  Operation *op =
      ReduceOp::create(importer.builder, importer.location, input.getType(),
                       kind, input, axes, !node.getInt("keepdims", 1));
  Shape given = *node.getList("axes", 1, kind == ReduceKind::Sum ? 13 : 18);
  if (!given.empty() && given != axes)
    op->setDiscardableAttr(record::axes,
                           importer.builder.getDenseI64ArrayAttr(given));
  return op;
}

/// Whether `parameter` is known to broadcast to `input` and leave its shape.
static bool fits(const Facts &parameter, ArrayRef<int64_t> input) {
  return parameter.shape && parameter.shape->size() <= input.size() &&
         llvm::equal(*parameter.shape, input.take_back(parameter.shape->size()),
                     [](int64_t own, int64_t wanted) {
                       return own == 1 || own == wanted || wanted == dynamic;
                     });
}

static Operation *importNorm(Importer &importer, const Node &node,
                             NormKind kind) {
  bool isSoftmax = kind == NormKind::Softmax;
  bool isValid = isSoftmax
                     ? node.matches(1, 1, {"axis"})
                     : node.opset >= (kind == NormKind::RMS ? 23 : 17) &&
                           node.matches(2, kind == NormKind::RMS ? 2 : 3,
                                        {"axis", "epsilon", "stash_type"});
  if (!isValid || !node[0].shape ||
      node.getInt("stash_type", TensorProto::FLOAT) != TensorProto::FLOAT ||
      !llvm::all_of(llvm::drop_begin(node.inputs), [&](const Facts *parameter) {
        return parameter && fits(*parameter, *node[0].shape);
      }))
    return nullptr;
  // Before opset 13, a softmax takes all axes from its own on.
  bool hasOneAxis = isSoftmax && node.opset >= 13;
  int64_t axis = node.getInt("axis", isSoftmax && !hasOneAxis ? 1 : -1),
          rank = node[0].shape->size();
  std::optional<unsigned> first = normalizeAxis(axis, rank);
  SmallVector<Value> inputs =
      first ? importer.getAllFloats(node) : SmallVector<Value>();
  if (inputs.empty())
    return nullptr;
  inputs.resize(3);
  OpBuilder &builder = importer.builder;
  auto norm = builder.getAttr<NormAttr>(
      kind, *first, hasOneAxis ? *first : rank - 1,
      isSoftmax ? FloatAttr()
                : builder.getF32FloatAttr(node.getFloat("epsilon", 1e-5)));
  Operation *op =
      NormalizeOp::create(builder, importer.location, inputs[0].getType(),
                          inputs[0], norm, inputs[1], inputs[2], IntegerAttr());
  if (axis >= 0)
    op->setDiscardableAttr(record::axes, builder.getDenseI64ArrayAttr(axis));
  return op;
}

static Operation *importGroupNorm(Importer &importer, const Node &node) {
  bool isInstance = node.getOpType() == "InstanceNormalization";
  // Before opset 21, a group norm has a gain for each group.
  if (!(isInstance ? node.matches(3, 3, {"epsilon"})
                   : node.opset >= 21 &&
                         node.matches(3, 3, {"epsilon", "num_groups"})) ||
      !node[0].shape || node[0].shape->size() < 3)
    return nullptr;
  int64_t channels = (*node[0].shape)[1],
          groups = node.getInt("num_groups", channels);
  if (groups < 1 || channels < 1 || channels % groups != 0 ||
      (groups == channels) != isInstance || node[1].shape != Shape{channels} ||
      node[2].shape != Shape{channels})
    return nullptr;
  SmallVector<Value> inputs = importer.getAllFloats(node);
  if (inputs.empty())
    return nullptr;
  OpBuilder &builder = importer.builder;
  auto norm = builder.getAttr<NormAttr>(
      NormKind::Layer, 1, node[0].shape->size() - 1,
      builder.getF32FloatAttr(node.getFloat("epsilon", 1e-5)));
  return NormalizeOp::create(builder, importer.location, inputs[0].getType(),
                             inputs[0], norm, inputs[1], inputs[2],
                             builder.getI64IntegerAttr(groups));
}

Operation *onnxio::importReduction(Importer &importer, const Node &node) {
  StringRef type = node.getOpType();
  // Extremes commute with quantization, or read only order, which `pick` and
  // `opaque` can say.
  if (std::optional<ReduceKind> kind = findReduceKind(type))
    return *kind <= ReduceKind::Product ? importReduce(importer, node, *kind)
                                        : nullptr;
  if (type == "InstanceNormalization" || type == "GroupNormalization")
    return importGroupNorm(importer, node);
  std::optional<NormKind> kind =
      llvm::StringSwitch<std::optional<NormKind>>(type)
          .Case("LayerNormalization", NormKind::Layer)
          .Case("RMSNormalization", NormKind::RMS)
          .Case("Softmax", NormKind::Softmax)
          .Default(std::nullopt);
  return kind ? importNorm(importer, node, *kind) : nullptr;
}
