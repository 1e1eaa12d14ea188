// Quantize and dequantize, as front ends spell them in elementwise ops.

#include "Match.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace qfuse;
using enum MathKind;
using numerics::Quantizer;
using numerics::Storage;

namespace {
/// One number for a tensor, or one for each index of an axis.
struct Parameter {
  std::vector<double> values = {0};
  std::optional<unsigned> axis;

  double operator[](size_t channel) const { return values[axis ? channel : 0]; }
  bool operator==(const Parameter &) const = default;
};

/// A tensor and the parameter that a binary op combines it with.
struct WithParameter {
  Value tensor;
  Parameter parameter;
};

/// `clamp(round(input / scale) + zeroPoint)`, in floats.
struct Rounding {
  Value input;
  Parameter scale, zeroPoint;
  numerics::Range bounds;
  /// If so, the input is multiplied by `scale`, which is the reciprocal.
  bool multiplies = false;
};
} // namespace

static std::optional<Parameter> readParameter(Value constant, int64_t rank) {
  if (!matchPattern(constant, m_Constant()))
    return std::nullopt;
  if (std::optional<double> splat = readSplat(constant))
    return Parameter{{*splat}};
  auto type = cast<ShapedType>(constant.getType());
  ArrayRef<int64_t> shape = type.getShape();
  const int64_t *extent = llvm::find(shape, type.getNumElements());
  if (extent == shape.end() || type.getNumElements() == 0)
    return std::nullopt;
  Parameter parameter{{}, rank - (shape.end() - extent)};
  if (std::optional floats = readFloats(constant))
    llvm::append_range(parameter.values, *floats);
  else if (std::optional integers = readIntegers(constant))
    llvm::append_range(parameter.values, *integers);
  else
    return std::nullopt;
  return parameter;
}

/// Gives no tensor unless `op` has a parameter as its second operand, or with
/// `commutes` as either.
static WithParameter splitParameter(Operation *op, bool commutes) {
  auto type =
      op ? dyn_cast<RankedTensorType>(op->getResult(0).getType()) : nullptr;
  for (unsigned own = 0; type && own < (commutes ? 2U : 1U); ++own)
    if (op->getOperand(own).getType() == type)
      if (std::optional parameter =
              readParameter(op->getOperand(1 - own), type.getRank()))
        return {op->getOperand(own), *parameter};
  return {};
}

/// The same for an offset, which is zero if `op` is none.
static WithParameter splitOffset(Value value, Operation *op, bool commutes) {
  WithParameter split = splitParameter(op, commutes);
  return split.tensor ? split : WithParameter{value};
}

/// Null if the parameters make no grid.
static Grid makeGrid(MLIRContext *context, Storage storage,
                     const Parameter &scale, const Parameter &zeroPoint) {
  if (scale.axis && zeroPoint.axis && scale.axis != zeroPoint.axis)
    return {};
  SmallVector<Quantizer> channels;
  for (size_t channel :
       llvm::seq(std::max(scale.values.size(), zeroPoint.values.size()))) {
    double zero = zeroPoint[channel];
    auto step = static_cast<float>(scale[channel]);
    if (!std::isnormal(step) || step < 0 || std::floor(zero) != zero ||
        zero < storage.getMin() || zero > storage.getMax())
      return {};
    channels.push_back({storage, step, static_cast<int64_t>(zero)});
  }
  std::optional<unsigned> axis = scale.axis ? scale.axis : zeroPoint.axis;
  return axis ? Grid::perAxis(context, channels, *axis)
              : Grid::perTensor(context, channels.front());
}

static std::optional<Storage> getByteStorage(Value integers) {
  auto type = dyn_cast<IntegerType>(getElementTypeOrSelf(integers));
  if (!type || type.getWidth() != 8 || type.isSigned())
    return std::nullopt;
  return Storage{8, !type.isUnsigned()};
}

/// Looks through casts that keep the value of each byte.
static Value skipWidening(Value value) {
  while (Value narrow = getArgument(value, Cast)) {
    auto from = dyn_cast<IntegerType>(getElementTypeOrSelf(narrow));
    Type to = getElementTypeOrSelf(value);
    if (!from || to.isUnsignedInteger() ||
        (!to.isF32() && to.getIntOrFloatBitWidth() <= from.getWidth()))
      break;
    value = narrow;
  }
  return value;
}

/// float(codes - zeroPoint) * scale -> dequantize(codes). The difference may be
/// taken in floats or in wider integers.
static LogicalResult raiseDequantize(MulOp op, PatternRewriter &rewriter) {
  auto [steps, scale] = splitParameter(op, /*commutes=*/true);
  if (!steps || !getElementTypeOrSelf(steps).isF32())
    return failure();
  steps = skipWidening(steps);
  Operation *difference = steps.getDefiningOp<SubOp>();
  if (!difference && getElementTypeOrSelf(steps).getIntOrFloatBitWidth() > 8 &&
      !getElementTypeOrSelf(steps).isUnsignedInteger())
    difference = getMath(steps, Sub);
  auto [widened, zeroPoint] =
      splitOffset(steps, difference, /*commutes=*/false);
  Value integers = skipWidening(widened);
  std::optional<Storage> storage = getByteStorage(integers);
  Grid grid =
      storage ? makeGrid(op.getContext(), *storage, scale, zeroPoint) : Grid();
  if (!grid)
    return failure();

  // A weight may be too large for the folders, so it gets its grid here.
  TensorType type = grid.shapedLike(integers);
  Value source =
      getArgument(integers, Cast) && getByteStorage(getArgument(integers, Cast))
          ? getArgument(integers, Cast)
          : integers;
  std::optional<std::vector<int64_t>> constant = readIntegers(source);
  Value codes =
      constant
          ? createConstant(rewriter, op.getLoc(), type, *constant).getResult()
          : Value(ReinterpretOp::create(rewriter, op.getLoc(), type, integers));
  rewriter.replaceOpWithNewOp<DequantizeOp>(op, op.getType(), codes);
  return success();
}

static std::optional<Rounding> matchRounding(Value value) {
  auto clamp = value.getDefiningOp<ClampOp>();
  if (!clamp || !getElementTypeOrSelf(value).isF32())
    return std::nullopt;
  auto [rounded, zeroPoint] =
      splitOffset(clamp.getInput(), clamp.getInput().getDefiningOp<AddOp>(),
                  /*commutes=*/true);
  Value steps = getArgument(rounded, Round);
  Operation *scaling = steps ? steps.getDefiningOp() : nullptr;
  if (!isa_and_present<DivOp, MulOp>(scaling))
    return std::nullopt;
  auto [input, scale] = splitParameter(scaling, isa<MulOp>(scaling));
  if (!input)
    return std::nullopt;
  return Rounding{input, scale, zeroPoint, clamp.getBounds(),
                  isa<MulOp>(scaling)};
}

/// Whether `rounding` divides by `scale`. A product counts if its factor is the
/// reciprocal of that scale, to a unit in the last place.
static bool dividesBy(const Rounding &rounding, const Parameter &scale) {
  if (!rounding.multiplies)
    return rounding.scale == scale;
  return rounding.scale.axis == scale.axis &&
         llvm::equal(
             rounding.scale.values, scale.values,
             [](double a, double b) { return std::abs(a * b - 1) <= 0x1p-22; });
}

/// The grid of `rounding` in `storage`, whose range it may narrow; or null.
static Grid getGrid(const Rounding &rounding, Storage storage,
                    const Parameter &scale) {
  auto [low, high] = rounding.bounds;
  if (std::floor(low) != low || std::floor(high) != high || low >= high ||
      low < storage.getMin() || high > storage.getMax())
    return {};
  storage.lowTrim = static_cast<int64_t>(low) - storage.getTypeMin();
  storage.highTrim = storage.getTypeMax() - static_cast<int64_t>(high);
  return makeGrid(rounding.input.getContext(), storage, scale,
                  rounding.zeroPoint);
}

/// One field of each channel of `grid`.
template <typename Field>
static Parameter getParameter(Grid grid, Field Quantizer::*field) {
  Parameter parameter{{}, grid.getAxis()};
  for (const Quantizer &channel : grid.getChannels())
    parameter.values.push_back(channel.*field);
  if (llvm::all_equal(parameter.values))
    return {{parameter.values.front()}};
  return parameter;
}

/// byte(clamp(round(x / scale) + zeroPoint)) -> quantize(x)
static LogicalResult raiseQuantize(MathOp op, PatternRewriter &rewriter) {
  std::optional<Storage> storage = getByteStorage(op);
  std::optional<Rounding> rounding = op.getKind() == Cast && storage
                                         ? matchRounding(op.getOperand(0))
                                         : std::nullopt;
  if (!rounding)
    return failure();
  // The dequantize ops that take these codes to be what they are.
  Parameter scale = rounding->scale;
  SmallVector<Operation *> readers;
  for (Operation *reader : op->getUsers()) {
    Grid grid =
        isa<ReinterpretOp>(reader) ? Grid::of(reader->getResult(0)) : Grid();
    if (!grid || !llvm::all_of(reader->getUsers(), llvm::IsaPred<DequantizeOp>))
      continue;
    Parameter own = getParameter(grid, &Quantizer::scale);
    if (dividesBy(*rounding, own) && (readers.empty() || own == scale) &&
        getParameter(grid, &Quantizer::zeroPoint) == rounding->zeroPoint) {
      scale = own;
      readers.push_back(reader);
    }
  }
  // Only a dequantize can tell which scale a factor is the reciprocal of.
  Grid grid = getGrid(*rounding, *storage, scale);
  if (!grid || (rounding->multiplies && readers.empty()))
    return failure();
  Value codes = QuantizeOp::create(rewriter, op.getLoc(), grid.shapedLike(op),
                                   rounding->input);
  for (Operation *reader : readers)
    rewriter.replaceOp(reader, codes);
  rewriter.replaceOpWithNewOp<ReinterpretOp>(op, op.getType(), codes);
  return success();
}

/// (clamp(round(x / scale) + zeroPoint) - zeroPoint) * scale
///   -> dequantize(quantize(x))
static LogicalResult raiseFakeQuantize(MulOp op, PatternRewriter &rewriter) {
  auto [steps, scale] = splitParameter(op, /*commutes=*/true);
  if (!steps)
    return failure();
  auto [clamped, zeroPoint] =
      splitOffset(steps, steps.getDefiningOp<SubOp>(), /*commutes=*/false);
  std::optional<Rounding> rounding = matchRounding(clamped);
  Grid grid = rounding && dividesBy(*rounding, scale) &&
                      rounding->zeroPoint == zeroPoint
                  ? getGrid(*rounding, {8, rounding->bounds.low < 0}, scale)
                  : Grid();
  if (!grid)
    return failure();
  Value codes = QuantizeOp::create(rewriter, op.getLoc(), grid.shapedLike(op),
                                   rounding->input);
  rewriter.replaceOpWithNewOp<DequantizeOp>(op, op.getType(), codes);
  return success();
}

void qfuse::populateDequantizeIdiomPatterns(RewritePatternSet &patterns) {
  patterns.add(raiseDequantize);
}

void qfuse::populateQuantizeIdiomPatterns(RewritePatternSet &patterns) {
  patterns.add(raiseQuantize).add(raiseFakeQuantize);
}
