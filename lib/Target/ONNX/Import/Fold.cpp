// Computes the nodes that exporters leave around constants and shapes. Only ops
// whose result is the same in every runtime are here.

#include "Infer.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringMap.h"

#include <cmath>
#include <cstring>

using namespace llvm;
using namespace qfuse;
using namespace qfuse::onnxio;

/// A result may take this many bytes, or else twice as many as the inputs.
constexpr uint64_t smallBytes = 1 << 18;

namespace {
/// A node whose inputs all have values, and whose result has a static shape.
struct Job {
  const Node &node;
  SmallVector<Tensor, 2> inputs;
  DataType type;
  const Shape &shape;
  /// Whether `dynamic` elements of int64 inputs stand for unknown ones.
  bool isPartial;
};

using Result = std::optional<Tensor>;

struct Rule {
  Result (*compute)(const Job &) = nullptr;
  /// How many inputs there are at least.
  unsigned arity = 1;
  /// How many leading inputs may have unknown elements.
  unsigned partialInputs = 0;
};
} // namespace

//===----------------------------------------------------------------------===//
// Moving elements
//===----------------------------------------------------------------------===//

static Shape getStrides(ArrayRef<int64_t> shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis)
    strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  return strides;
}

/// Copies the elements at `offset + index * strides` for each index of `shape`.
static Tensor copyStrided(const Tensor &input, ArrayRef<int64_t> shape,
                          ArrayRef<int64_t> strides, int64_t offset = 0) {
  Tensor result = Tensor::zeros(input.type, shape);
  size_t bytes = input.getElementBytes();
  Shape index(shape.size(), 0);
  for (size_t at = 0; at < result.data->size(); at += bytes) {
    std::memcpy(&(*result.data)[at], &(*input.data)[offset * bytes], bytes);
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (++index[axis] < shape[axis]) {
        offset += strides[axis];
        break;
      }
      offset -= strides[axis] * (shape[axis] - 1);
      index[axis] = 0;
    }
  }
  return result;
}

static Tensor expand(const Tensor &input, const Shape &shape) {
  if (input.shape == shape)
    return input;
  Shape strides(shape.size() - input.shape.size(), 0);
  for (auto [extent, stride] : zip_equal(input.shape, getStrides(input.shape)))
    strides.push_back(extent == 1 ? 0 : stride);
  return copyStrided(input, shape, strides);
}

static Result foldReshape(const Job &job) {
  if (multiply(job.shape) != std::ssize(job.inputs[0]))
    return std::nullopt;
  return Tensor{job.type, job.shape, job.inputs[0].data};
}

static Result foldExpand(const Job &job) {
  return expand(job.inputs[0], job.shape);
}

static Result foldTile(const Job &job) {
  const Tensor &input = job.inputs[0];
  Shape shape, strides;
  for (auto [total, extent, stride] :
       zip_equal(job.shape, input.shape, getStrides(input.shape))) {
    shape.append({total / extent, extent});
    strides.append({0, stride});
  }
  return Tensor{job.type, job.shape, copyStrided(input, shape, strides).data};
}

static Result foldTranspose(const Job &job) {
  Shape from = getStrides(job.inputs[0].shape), strides;
  Shape permutation = *getPermutation(job.node);
  for (int64_t axis : permutation)
    strides.push_back(from[axis]);
  return copyStrided(job.inputs[0], job.shape, strides);
}

static Result foldSlice(const Job &job) {
  std::optional<SmallVector<SliceAxis>> slices = getSliceAxes(job.node);
  if (!slices)
    return std::nullopt;
  Shape strides = getStrides(job.inputs[0].shape);
  int64_t offset = 0;
  for (auto [stride, slice] : zip_equal(strides, *slices)) {
    offset += slice.start * stride;
    stride *= slice.count > 1 ? slice.step : 0;
  }
  return copyStrided(job.inputs[0], job.shape, strides, offset);
}

/// The bytes of `tensor` that belong to one index of the axes before `axis`.
static size_t getBlockBytes(const Tensor &tensor, unsigned axis) {
  return multiply(ArrayRef(tensor.shape).drop_front(axis)) *
         tensor.getElementBytes();
}

static Result foldGather(const Job &job) {
  const Tensor &input = job.inputs[0], &indices = job.inputs[1];
  if (!isSignedInteger(indices.type) || input.data->empty())
    return std::nullopt;
  unsigned axis =
      *normalizeAxis(job.node.getInt("axis", 0), input.shape.size());
  size_t block = getBlockBytes(input, axis),
         row = getBlockBytes(input, axis + 1);
  auto data = std::make_shared<std::string>();
  for (size_t at = 0; at < input.data->size(); at += block) {
    for (size_t i = 0; i < indices.size(); ++i) {
      int64_t index = indices.getInteger(i), extent = input.shape[axis];
      if (index < -extent || index >= extent)
        return std::nullopt;
      data->append(*input.data, at + (index + extent) % extent * row, row);
    }
  }
  return Tensor{job.type, job.shape, data};
}

static Result foldConcat(const Job &job) {
  unsigned axis = *normalizeAxis(job.node.getInt("axis", 0), job.shape.size());
  SmallVector<std::pair<const Tensor *, size_t>> parts;
  for (const Tensor &input : job.inputs) {
    if (input.type != job.type)
      return std::nullopt;
    if (!input.data->empty())
      parts.emplace_back(&input, getBlockBytes(input, axis));
  }
  auto data = std::make_shared<std::string>();
  for (int64_t i : seq(multiply(ArrayRef(job.shape).take_front(axis))))
    for (auto [input, block] : parts)
      data->append(*input->data, i * block, block);
  return Tensor{job.type, job.shape, data};
}

static Result foldWhere(const Job &job) {
  if (job.inputs[0].type != TensorProto::BOOL ||
      job.inputs[1].type != job.inputs[2].type)
    return std::nullopt;
  Tensor condition = expand(job.inputs[0], job.shape);
  Tensor sides[] = {expand(job.inputs[1], job.shape),
                    expand(job.inputs[2], job.shape)};
  size_t bytes = sides[0].getElementBytes();
  auto data = std::make_shared<std::string>();
  for (size_t i = 0; i < condition.size(); ++i)
    data->append(*sides[!condition.getInteger(i)].data, i * bytes, bytes);
  return Tensor{job.type, job.shape, data};
}

//===----------------------------------------------------------------------===//
// Making elements
//===----------------------------------------------------------------------===//

static Result foldConstantOfShape(const Job &job) {
  const AttributeProto *attribute = job.node.find("value");
  if (!attribute)
    return Tensor::zeros(job.type, job.shape);
  TensorProto copy = attribute->t();
  Result value = expectedToOptional(Tensor::take(copy));
  if (!value || value->size() != 1)
    return std::nullopt;
  value->shape.clear();
  return expand(*value, job.shape);
}

static Result foldRange(const Job &job) {
  Tensor result = Tensor::zeros(job.type, job.shape);
  for (int64_t i : seq(std::ssize(result)))
    result.setInteger(i, job.inputs[0].getInteger(0) +
                             i * job.inputs[2].getInteger(0));
  return result;
}

/// Whether `getInteger` gives the true value of every element.
static bool fitsInt64(DataType type) {
  return type == TensorProto::BOOL ||
         (isInteger(type) && type != TensorProto::UINT64);
}

static Result foldCast(const Job &job) {
  const Tensor &input = job.inputs[0];
  if (input.type == job.type)
    return input;
  auto isNumber = [](DataType type) {
    return isFloat(type) || fitsInt64(type);
  };
  if (job.isPartial || !isNumber(input.type) || !isNumber(job.type))
    return std::nullopt;

  Tensor result = Tensor::zeros(job.type, job.shape);
  bool fromFloat = isFloat(input.type), toFloat = isFloat(job.type);
  for (size_t i = 0, size = result.size(); i < size; ++i) {
    double value = fromFloat ? input.getFloat(i) : input.getInteger(i);
    bool isExact = std::abs(value) < 0x1p53;
    if (toFloat && (fromFloat || isExact)) {
      result.setFloat(i, value);
    } else if (job.type == TensorProto::BOOL) {
      result.setInteger(i, value != 0);
    } else if (!isExact) {
      return std::nullopt;
    } else {
      // Runtimes differ out of range, and on rounding to fewer than 8 bits.
      auto whole = static_cast<int64_t>(value);
      result.setInteger(i, whole);
      if (result.getInteger(i) != whole ||
          (getBits(job.type) < 8 && whole != value))
        return std::nullopt;
    }
  }
  return result;
}

/// Brevitas narrows the range of a weight's codes this way.
static Result foldClip(const Job &job) {
  if (!fitsInt64(job.type) ||
      llvm::any_of(drop_begin(job.inputs), [&](const Tensor &bound) {
        return bound.type != job.type || bound.size() != 1;
      }))
    return std::nullopt;
  int64_t low = job.inputs[1].getInteger(0), high = job.inputs[2].getInteger(0);
  Tensor result = Tensor::zeros(job.type, job.shape);
  for (size_t i = 0, size = result.size(); i < size; ++i)
    result.setInteger(
        i, std::min(std::max(job.inputs[0].getInteger(i), low), high));
  return result;
}

namespace {
/// An elementwise op on floats and on integers. A unary op ignores `b`. No
/// integer result leaves the node as it is.
struct Formula {
  unsigned arity = 0;
  double (*onFloats)(double a, double b) = nullptr;
  std::optional<int64_t> (*onIntegers)(int64_t a, int64_t b) = nullptr;
};
} // namespace

/// Doubles are wide enough that rounding these again to a narrower float gives
/// the correctly rounded result.
static Formula findFormula(StringRef opType) {
  using Whole = std::optional<int64_t>;
  static const StringMap<Formula> formulas = {
      {"Add",
       {2, [](double a, double b) { return a + b; },
        [](int64_t a, int64_t b) {
          return AddOverflow(a, b, a) ? Whole() : a;
        }}},
      {"Sub",
       {2, [](double a, double b) { return a - b; },
        [](int64_t a, int64_t b) {
          return SubOverflow(a, b, a) ? Whole() : a;
        }}},
      {"Mul",
       {2, [](double a, double b) { return a * b; },
        [](int64_t a, int64_t b) {
          return MulOverflow(a, b, a) ? Whole() : a;
        }}},
      {"Div",
       {2, [](double a, double b) { return a / b; },
        [](int64_t a, int64_t b) {
          return a >= 0 && b > 0 ? a / b : Whole();
        }}},
      {"Mod",
       {2, nullptr,
        [](int64_t a, int64_t b) {
          return a >= 0 && b > 0 ? a % b : Whole();
        }}},
      {"Max",
       {2, [](double a, double b) { return a > b || std::isnan(a) ? a : b; },
        [](int64_t a, int64_t b) -> Whole { return std::max(a, b); }}},
      {"Min",
       {2, [](double a, double b) { return a < b || std::isnan(a) ? a : b; },
        [](int64_t a, int64_t b) -> Whole { return std::min(a, b); }}},
      {"Equal",
       {2, [](double a, double b) -> double { return a == b; },
        [](int64_t a, int64_t b) -> Whole { return a == b; }}},
      {"Less",
       {2, [](double a, double b) -> double { return a < b; },
        [](int64_t a, int64_t b) -> Whole { return a < b; }}},
      {"Greater",
       {2, [](double a, double b) -> double { return a > b; },
        [](int64_t a, int64_t b) -> Whole { return a > b; }}},
      {"Not", {1, nullptr, [](int64_t a, int64_t) -> Whole { return !a; }}},
      {"Neg",
       {1, [](double a, double) { return -a; },
        [](int64_t a, int64_t) { return a == INT64_MIN ? Whole() : -a; }}},
      {"Abs", {1, [](double a, double) { return std::abs(a); }}},
      {"Ceil", {1, [](double a, double) { return std::ceil(a); }}},
      {"Floor", {1, [](double a, double) { return std::floor(a); }}},
      {"Round", {1, [](double a, double) { return std::nearbyint(a); }}},
      {"Reciprocal", {1, [](double a, double) { return 1 / a; }}},
      {"Sqrt", {1, [](double a, double) { return std::sqrt(a); }}},
  };
  return formulas.lookup(opType == "Sum" ? "Add" : opType);
}

static Result foldFormula(const Job &job) {
  Formula formula = findFormula(job.node.getOpType());
  if (job.inputs.size() != formula.arity)
    return std::nullopt;
  Tensor a = expand(job.inputs.front(), job.shape);
  Tensor b = expand(job.inputs.back(), job.shape);
  bool onFloats = isFloat(a.type) && formula.onFloats;
  if (a.type != b.type ||
      !(onFloats || (fitsInt64(a.type) && formula.onIntegers)) ||
      (job.isPartial && job.type != TensorProto::INT64))
    return std::nullopt;

  Tensor result = Tensor::zeros(job.type, job.shape);
  for (size_t i = 0, size = result.size(); i < size; ++i) {
    if (onFloats) {
      double value = formula.onFloats(a.getFloat(i), b.getFloat(i));
      if (job.type == TensorProto::BOOL)
        result.setInteger(i, value != 0);
      else
        result.setFloat(i, value);
      continue;
    }
    int64_t x = a.getInteger(i), y = b.getInteger(i);
    bool isUnknown = job.isPartial && (x == dynamic || y == dynamic);
    std::optional<int64_t> value =
        isUnknown ? dynamic : formula.onIntegers(x, y);
    if (!value)
      return std::nullopt;
    result.setInteger(i, *value);
  }
  return result;
}

//===----------------------------------------------------------------------===//
// Deciding what to fold
//===----------------------------------------------------------------------===//

static Rule findRule(StringRef opType) {
  static const StringMap<Rule> rules = {
      {"Cast", {foldCast, 1, 1}},
      {"CastLike", {foldCast, 1, 1}},
      {"Clip", {foldClip, 3}},
      {"Concat", {foldConcat, 1, UINT_MAX}},
      {"ConstantOfShape", {foldConstantOfShape}},
      {"Expand", {foldExpand, 2}},
      {"Flatten", {foldReshape, 1, 1}},
      {"Gather", {foldGather, 2, 1}},
      {"Identity", {foldReshape, 1, 1}},
      {"Range", {foldRange, 3}},
      {"Reshape", {foldReshape, 2, 1}},
      {"Slice", {foldSlice, 1, 1}},
      {"Squeeze", {foldReshape, 1, 1}},
      {"Tile", {foldTile, 2}},
      {"Transpose", {foldTranspose}},
      {"Unsqueeze", {foldReshape, 1, 1}},
      {"Where", {foldWhere, 3}},
  };
  if (Rule rule = rules.lookup(opType); rule.compute)
    return rule;
  unsigned arity = findFormula(opType).arity;
  return arity ? Rule{foldFormula, arity, arity} : Rule();
}

/// The value of an input, where a short int64 tensor always has a partial one.
static Result getValue(const Facts &facts) {
  if (facts.value || facts.type != TensorProto::INT64 || !facts.isStatic() ||
      multiply(*facts.shape) > maxRank)
    return facts.value;
  return Tensor::ofIntegers(facts.type, *facts.shape,
                            Shape(multiply(*facts.shape), dynamic));
}

static Result compute(const Node &node, const Facts &result, bool isWeight,
                      bool &isPartial, uint64_t &budget) {
  StringRef opType = node.getOpType();
  if (opType == "Shape" || opType == "Size") {
    std::optional<Shape> extents = getShapeSlice(node);
    if (!extents)
      return std::nullopt;
    isPartial = true;
    return Tensor::ofIntegers(result.type, *result.shape,
                              opType == "Size" ? Shape{multiply(*extents)}
                                               : *extents);
  }

  if (opType == "Identity" && node[0].isConstant())
    return node[0].value;

  Rule rule = findRule(opType);
  size_t count = opType == "CastLike" ? 1 : node.inputs.size();
  if (!rule.compute || count < rule.arity)
    return std::nullopt;
  Job job{node, {}, result.type, *result.shape};
  uint64_t inputBytes = 0;
  for (unsigned i = 0; i < count; ++i) {
    if (!node.has(i) && i >= rule.arity && opType == "Slice")
      continue;
    Result value = getValue(node[i]);
    if (!value || (!node[i].isConstant() && i >= rule.partialInputs))
      return std::nullopt;
    isPartial |= !node[i].isConstant();
    inputBytes += value->data->size();
    job.inputs.push_back(std::move(*value));
  }
  job.isPartial = isPartial;

  int64_t size = multiply(job.shape);
  if (size == 0 || size > (isPartial ? maxRank : maxExtent))
    return std::nullopt;
  if (rule.compute != foldReshape) {
    uint64_t bytes = size * divideCeil(getBits(job.type), 8);
    if (bytes > budget ||
        (!isWeight && bytes > std::max(smallBytes, 2 * inputBytes)))
      return std::nullopt;
    budget -= bytes;
  }
  return rule.compute(job);
}

void onnxio::fold(const Node &node, Facts &result, bool isWeight,
                  uint64_t &budget) {
  if (!result.type || !result.isStatic())
    return;
  bool isPartial = false;
  result.value = compute(node, result, isWeight, isPartial, budget);
  if (result.value && isPartial)
    result.isPartial = any_of(seq(result.value->size()), [&](size_t i) {
      return result.value->getInteger(i) == dynamic;
    });
}
