// The nodes that commute with quantization, on floats or on codes.

#include "Importer.h"
#include "Target/ONNX/Proto/Records.h"
#include "Target/ONNX/Proto/Types.h"
#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Dialect/Constants.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::onnxio;

/// A real number that every channel of `grid` quantizes to `code`.
static std::optional<float> findReal(Grid grid, int64_t code) {
  // The reals that round to the code, and those that stand for it in a channel.
  numerics::Range common, values{INFINITY, -INFINITY};
  for (numerics::Quantizer channel : grid.getChannels()) {
    float value = channel.dequantize(code);
    values = values.join({value, value});
    common = {std::max(common.low, value - channel.scale / 2),
              std::min(common.high, value + channel.scale / 2)};
  }
  for (float real : {values.low, values.high, (common.low + common.high) / 2})
    if (std::isfinite(real) && grid.hasOneCodeFor(real) &&
        grid.getChannel().quantize(real) == code)
      return real;
  return std::nullopt;
}

namespace {
/// A node whose data inputs are all floats of one type, or all codes.
struct Movement {
  Importer &importer;
  const Node &node;
  const Inference &inference;
  SmallVector<Value> data;
  OpBuilder &builder = importer.builder;

  /// The results' types, with the data's element type.
  SmallVector<Type> getTypes() const {
    return llvm::map_to_vector<6>(
        inference.results, [&](const Facts &result) -> Type {
          Type element = getElementTypeOrSelf(data.front());
          if (result.shape)
            return RankedTensorType::get(*result.shape, element);
          return UnrankedTensorType::get(element);
        });
  }

  template <typename Op, typename... Arguments>
  Operation *create(const Arguments &...arguments) const {
    return Op::create(builder, importer.location, getTypes(), arguments...);
  }

  /// A real number that acts on the data as `element` does in the node.
  std::optional<float> toReal(const Tensor &element) const {
    if (element.size() != 1 || element.type != node[0].type)
      return std::nullopt;
    Grid grid = Grid::of(data.front());
    if (!grid) {
      auto real = static_cast<float>(element.getFloat(0));
      return real == element.getFloat(0) ? std::optional(real) : std::nullopt;
    }
    return findReal(grid, element.getInteger(0));
  }

  /// ONNX Runtime's quantizer puts even the value of a Pad behind Q and DQ.
  std::optional<Tensor> getScalar(unsigned input) const {
    const Symbol &symbol = getSymbol(node, input);
    if (symbol.isConstant())
      return symbol.value;
    if (!symbol.shape || multiply(*symbol.shape) != 1)
      return std::nullopt;
    if (std::optional<std::vector<int32_t>> codes = readCodes(symbol.ssa))
      return Tensor::ofIntegers(symbol.type, {}, codes->front());
    std::optional<std::vector<float>> floats = readFloats(symbol.ssa);
    if (floats && symbol.type == TensorProto::FLOAT)
      return Tensor::ofFloats(symbol.type, {}, *floats);
    return std::nullopt;
  }

  /// A number that is an attribute before opset 11 and an input from then on.
  std::optional<float> getReal(StringRef attribute, unsigned input,
                               std::optional<float> otherwise) const {
    if (node.find(attribute))
      return node.opset < 11 ? std::optional(node.getFloat(attribute, 0))
                             : std::nullopt;
    if (!node.has(input))
      return otherwise;
    std::optional<Tensor> scalar = getScalar(input);
    return scalar ? toReal(*scalar) : std::nullopt;
  }

  std::optional<float> getZero() const {
    return toReal(Tensor::zeros(node[0].type, {}));
  }
};

using Build = Operation *(*)(const Movement &);
} // namespace

static Operation *buildClamp(const Movement &movement) {
  const Node &node = movement.node;
  bool isRelu = node.getOpType() == "Relu";
  if (!(isRelu ? node.matches(1, 1) : node.matches(1, 3, {"max", "min"})))
    return nullptr;
  numerics::Range open;
  std::optional<float> low =
      isRelu ? movement.getZero() : movement.getReal("min", 1, open.low);
  std::optional<float> high = movement.getReal("max", 2, open.high);
  if (!low || !high || !(*low <= *high))
    return nullptr;
  return ClampOp::create(movement.builder, movement.importer.location,
                         movement.data.front(), numerics::Range{*low, *high});
}

static Operation *buildMaxPool(const Movement &movement) {
  if (!movement.node.matches(1, 1,
                             {"auto_pad", "ceil_mode", "dilations",
                              "kernel_shape", "pads", "storage_order",
                              "strides"}))
    return nullptr;
  WindowAttr window = getPoolWindow(movement.importer, movement.node);
  return window ? movement.create<MaxPoolOp>(movement.data.front(), window)
                : nullptr;
}

static Operation *buildPad(const Movement &movement) {
  const Node &node = movement.node;
  std::optional<Shape> pads = getPads(node);
  std::optional<PadMode> mode =
      symbolizePadMode(node.getString("mode", "constant"));
  if (!node.matches(1, 4, {"mode", "pads", "value"}) || !mode || !pads ||
      pads->empty() || llvm::any_of(*pads, [](int64_t pad) { return pad < 0; }))
    return nullptr;
  std::optional<float> value =
      mode == PadMode::Constant
          ? movement.getReal("value", 2, movement.getZero())
          : 0;
  if (!value || std::isnan(*value))
    return nullptr;
  return movement.create<PadOp>(movement.data.front(), ArrayRef(*pads), *mode,
                                APFloat(*value));
}

static std::optional<unsigned> getAxis(const Movement &movement) {
  int64_t axis = movement.node.getInt("axis", 0);
  const std::optional<Shape> &shape = movement.inference.results[0].shape;
  return shape || axis >= 0
             ? normalizeAxis(axis, shape ? shape->size() : maxRank)
             : std::nullopt;
}

static Operation *buildConcat(const Movement &movement) {
  std::optional<unsigned> axis = getAxis(movement);
  if (!axis || !movement.node.find("axis") ||
      !movement.node.matches(1, UINT_MAX, {"axis"}))
    return nullptr;
  // ONNX Runtime passes over an empty input of any shape.
  if (!movement.inference.results[0].shape &&
      llvm::any_of(movement.node.inputs, [](const Facts *input) {
        return input->shape && llvm::is_contained(*input->shape, 0);
      }))
    return nullptr;
  return movement.create<ConcatOp>(ValueRange(movement.data), *axis);
}

static Operation *buildSplit(const Movement &movement) {
  std::optional<unsigned> axis = getAxis(movement);
  if (!axis || !movement.node.matches(1, 2, {"axis", "num_outputs", "split"}))
    return nullptr;
  Shape sizes;
  for (const Facts &result : movement.inference.results)
    sizes.push_back(result.shape ? (*result.shape)[*axis] : dynamic);
  if (llvm::is_contained(sizes, dynamic))
    return nullptr;
  return movement.create<SplitOp>(movement.data.front(), *axis,
                                  ArrayRef(sizes));
}

static Operation *buildTranspose(const Movement &movement) {
  std::optional<Shape> permutation = getPermutation(movement.node);
  if (!permutation || permutation->empty() ||
      !movement.node.matches(1, 1, {"perm"}))
    return nullptr;
  return movement.create<TransposeOp>(movement.data.front(),
                                      ArrayRef(*permutation));
}

/// A shape that is computed at run time stays so, even if much of it is known.
static Operation *buildReshape(const Movement &movement) {
  const Node &node = movement.node;
  const std::optional<Shape> &shape = movement.inference.results[0].shape;
  if (!node.matches(1, 2, {"allowzero", "axes", "axis"}) || !shape ||
      (node.has(1) && !node.getConstant(1)) ||
      llvm::count(*shape, dynamic) > 1 || llvm::is_contained(*shape, 0))
    return nullptr;
  // Inference reads an invalid extent as an unknown one.
  if (llvm::any_of(node.getExtents(1).value_or(Shape()), [&](int64_t extent) {
        return node.getOpType() == "Reshape" &&
               (extent < -1 || extent > maxExtent);
      }))
    return nullptr;
  Operation *op = movement.create<ReshapeOp>(movement.data.front());
  if (node.getOpType() == "Flatten")
    op->setDiscardableAttr(record::flatten, movement.builder.getUnitAttr());
  return op;
}

static Operation *buildPick(const Movement &movement) {
  const Node &node = movement.node;
  const Inference &inference = movement.inference;
  if (inference.data.empty())
    return nullptr;
  SmallVector<Value> operands;
  Shape data;
  for (int64_t input = 0; input < std::ssize(node.inputs); ++input) {
    if (data.size() < inference.data.size() &&
        inference.data[data.size()] == input) {
      data.push_back(operands.size());
      operands.push_back(movement.data[data.size() - 1]);
    } else if (node.has(input)) {
      operands.push_back(movement.importer.getValue(getSymbol(node, input)));
    }
  }
  OpBuilder &builder = movement.builder;
  auto indices = llvm::map_to_vector(
      inference.indices, [&](const Shape &list) -> Attribute {
        return builder.getDenseI64ArrayAttr(list);
      });
  return movement.create<PickOp>(
      node.getOpType(), ValueRange(operands), ArrayRef(data),
      inference.axes.empty() ? DenseI64ArrayAttr()
                             : builder.getDenseI64ArrayAttr(inference.axes),
      inference.all, Attribute(movement.importer.makeRecord(node)),
      indices.empty() ? ArrayAttr() : builder.getArrayAttr(indices));
}

/// The data as codes. Those that an op made stay on their grid, and the rest
/// join the first such grid. Integers that have no grid at all get the unit
/// one.
static SmallVector<Value> getCodes(Importer &importer, const Node &node,
                                   ArrayRef<int64_t> inputs, DataType type) {
  numerics::Storage storage{getBits(type), isSignedInteger(type)};
  StringRef opType = node.getOpType() == "Relu" ? "Clip" : node.getOpType();
  if (!importer.opsets.hasIntegerForm(opType, storage))
    return {};
  Grid first;
  for (int64_t input : inputs)
    first = first ? first : importer.getGrid(node, input);
  if (!first && storage.bits == 8 && node.opset >= 10)
    first = Grid::perTensor(importer.builder.getContext(), {storage});
  if (!first)
    return {};

  SmallVector<Value> codes;
  for (int64_t input : inputs) {
    Grid own = importer.getGrid(node, input);
    if (first.getAxis() && !own)
      return {};
    codes.push_back(
        importer.getCodes(node, input, first.getAxis() ? own : first));
  }
  return codes;
}

static SmallVector<Value> getData(Importer &importer, const Node &node,
                                  ArrayRef<int64_t> inputs, DataType type) {
  if (!isFloat(type) && !isInteger(type))
    return {};
  for (int64_t input : inputs) {
    if (node.has(input))
      importer.settle(node, input, type);
    if (node[input].type != type)
      return {};
  }
  if (isInteger(type))
    return getCodes(importer, node, inputs, type);
  return llvm::map_to_vector<6>(
      inputs, [&](int64_t input) { return importer.getFloats(node, input); });
}

/// Per-axis scales may land on another axis, or have none to land on.
static LogicalResult placeResults(Operation *op, ArrayRef<Value> data) {
  Grids grids =
      llvm::map_to_vector<6>(data, [](Value value) { return Grid::of(value); });
  if (!grids.front() || grids.front().isPerTensor())
    return success();
  if (failed(inferResultShapes(op)))
    return failure();
  FailureOr<Grids> results =
      getResultGrids(cast<CommutingOpInterface>(op), grids);
  if (failed(results))
    return failure();
  for (auto [result, grid] : llvm::zip_equal(op->getResults(), *results))
    result.setType(grid.shapedLike(result));
  return success();
}

Operation *onnxio::importMovement(Importer &importer, const Node &node,
                                  const Inference &inference) {
  Build build =
      llvm::StringSwitch<Build>(node.getOpType())
          .Cases({"Clip", "Relu"}, buildClamp)
          .Case("Concat", buildConcat)
          .Cases({"Flatten", "Reshape", "Squeeze", "Unsqueeze"}, buildReshape)
          .Case("MaxPool", buildMaxPool)
          .Case("Pad", buildPad)
          .Case("Split", buildSplit)
          .Case("Transpose", buildTranspose)
          .Default(nullptr);
  if ((!build && inference.data.empty()) ||
      (build != buildSplit && node.proto.output_size() != 1))
    return nullptr;
  Movement movement{importer, node, inference,
                    getData(importer, node,
                            inference.data.empty() ? Shape{0} : inference.data,
                            inference.results[0].type)};
  if (movement.data.empty())
    return nullptr;

  Operation *op = build ? build(movement) : nullptr;
  if (!op)
    op = buildPick(movement);
  if (op && failed(placeResults(op, movement.data))) {
    op->erase();
    return nullptr;
  }
  return op;
}
