// Clamps, sigmoids, means and rounding, as front ends spell them in elementwise
// ops. Each pattern keeps what its spelling makes of a NaN.

#include "Match.h"

using namespace mlir;
using namespace qfuse;
using enum MathKind;
using numerics::Range;

static bool holdsFloats(Value value) {
  return isa<FloatType>(cast<ShapedType>(value.getType()).getElementType());
}

static LogicalResult replaceByClamp(PatternRewriter &rewriter, Operation *op,
                                    Value input, double bound, bool isLow) {
  if (std::isnan(bound) || static_cast<float>(bound) != bound ||
      !holdsFloats(input) || input.getType() != op->getResult(0).getType())
    return failure();
  Range bounds;
  (isLow ? bounds.low : bounds.high) = bound;
  rewriter.replaceOpWithNewOp<ClampOp>(op, input, bounds);
  return success();
}

/// max(x, number) -> clamp(x)
static LogicalResult raiseExtreme(MathOp op, PatternRewriter &rewriter) {
  WithNumber bounded = op.getKind() == Max || op.getKind() == Min
                           ? splitNumber(op)
                           : WithNumber();
  return bounded ? replaceByClamp(rewriter, op, bounded.tensor, bounded.number,
                                  op.getKind() == Max)
                 : failure();
}

/// x < number ? number : x -> clamp(x). A NaN fails the test, and so stays.
static LogicalResult raiseSelect(MathOp op, PatternRewriter &rewriter) {
  if (op.getKind() != Select)
    return failure();
  Value condition = op.getOperand(0), bound = op.getOperand(1),
        x = op.getOperand(2);
  if (Value negated = getArgument(condition, Not)) {
    condition = negated;
    std::swap(bound, x);
  }
  auto test = condition.getDefiningOp<MathOp>();
  if (!test || !llvm::is_contained({Greater, GreaterEqual, Less, LessEqual},
                                   test.getKind()))
    return failure();
  bool isFirst = test.getOperand(0) == x;
  std::optional<double> number = readSplat(bound);
  if (test.getOperand(!isFirst) != x || !number ||
      readSplat(test.getOperand(isFirst)) != number)
    return failure();
  bool testsLess = test.getKind() == Less || test.getKind() == LessEqual;
  return replaceByClamp(rewriter, op, x, *number, testsLess == isFirst);
}

/// clamp(clamp(x)) -> clamp(x).
static LogicalResult mergeClamps(ClampOp op, PatternRewriter &rewriter) {
  auto inner = op.getInput().getDefiningOp<ClampOp>();
  if (!inner)
    return failure();
  Range first = inner.getBounds(), second = op.getBounds();
  rewriter.replaceOpWithNewOp<ClampOp>(
      op, inner.getInput(),
      Range{std::clamp(first.low, second.low, second.high),
            std::clamp(first.high, second.low, second.high)});
  return success();
}

/// 1 / (1 + exp(-x)) -> sigmoid(x)
template <typename Op>
static LogicalResult raiseSigmoid(Op op, PatternRewriter &rewriter) {
  WithNumber sum = splitNumber<AddOp>(getInverted(op));
  Value x = getArgument(getArgument(sum.tensor, Exp), Neg);
  if (!x || sum.number != 1)
    return failure();
  rewriter.replaceOpWithNewOp<SigmoidOp>(op, x);
  return success();
}

/// sum(x) / count -> mean(x), also across a reshape.
static LogicalResult raiseMean(DivOp op, PatternRewriter &rewriter) {
  WithNumber quotient = splitNumber<DivOp>(op);
  if (!quotient)
    return failure();
  // A windowed sum comes in as its mean times the count.
  if (WithNumber scaled = splitNumber<MulOp>(quotient.tensor);
      scaled && scaled.number == quotient.number && scaled.number >= 1 &&
      scaled.tensor.getDefiningOp<AvgPoolOp>()) {
    rewriter.replaceOp(op, scaled.tensor);
    return success();
  }
  auto view = quotient.tensor.getDefiningOp<ReshapeOp>();
  auto sum =
      (view ? view.getInput() : quotient.tensor).getDefiningOp<ReduceOp>();
  if (!sum || sum.getKind() != ReduceKind::Sum)
    return failure();
  double count = 1;
  for (int64_t axis : sum.getAxes())
    count *= sum.getInput().getType().getDimSize(axis);
  if (count != quotient.number)
    return failure();
  Value mean =
      ReduceOp::create(rewriter, op.getLoc(), sum.getType(), ReduceKind::Mean,
                       sum.getInput(), sum.getAxes(), sum.getDropAxes());
  rewriter.replaceOp(
      op, view ? ReshapeOp::create(rewriter, op.getLoc(), op.getType(), mean)
               : mean);
  return success();
}

/// Whether `test(a, b)` holds for the operands of `op`, in either order.
static bool holdsEitherWay(MathOp op, function_ref<bool(Value, Value)> test) {
  return op && (test(op.getOperand(0), op.getOperand(1)) ||
                test(op.getOperand(1), op.getOperand(0)));
}

/// TOSA has no op that rounds. Its front ends write
/// `rest < 0.5 || (rest == 0.5 && isEven(floor(x))) ? floor(x) : ceil(x)`.
static LogicalResult raiseRound(MathOp op, PatternRewriter &rewriter) {
  if (op.getKind() != Select)
    return failure();
  Value floor = op.getOperand(1), x = getArgument(floor, Floor);
  if (!x || getArgument(op.getOperand(2), Ceil) != x ||
      x.getType() != op.getType())
    return failure();
  auto isHalfAndRest = [&](Value half, Value rest) {
    auto difference = rest.getDefiningOp<SubOp>();
    return readSplat(half) == 0.5 && difference && difference.getLhs() == x &&
           difference.getRhs() == floor;
  };
  auto isFloorAndEvened = [&](Value own, Value evened) {
    WithNumber doubled = splitNumber<MulOp>(evened),
               halved = splitNumber<MulOp>(getArgument(doubled.tensor, Floor));
    return own == floor && doubled.number == 2 && halved.number == 0.5 &&
           halved.tensor == floor;
  };
  auto isTieAndEven = [&](Value tie, Value even) {
    return holdsEitherWay(getMath(tie, Equal), isHalfAndRest) &&
           holdsEitherWay(getMath(even, Equal), isFloorAndEvened);
  };
  auto roundsDown = [&](Value below, Value tie) {
    MathOp test = getMath(below, Greater);
    return test && isHalfAndRest(test.getOperand(0), test.getOperand(1)) &&
           holdsEitherWay(getMath(tie, And), isTieAndEven);
  };
  if (!holdsEitherWay(getMath(op.getOperand(0), Or), roundsDown))
    return failure();
  rewriter.replaceOpWithNewOp<MathOp>(op, op.getType(), Round, x);
  return success();
}

static bool isWhole(float number) { return std::floor(number) == number; }

/// round(clamp(round(x) + whole)) -> clamp(round(x) + whole)
static LogicalResult dropSecondRound(MathOp op, PatternRewriter &rewriter) {
  if (op.getKind() != Round)
    return failure();
  Value value = op.getOperand(0);
  if (auto clamp = value.getDefiningOp<ClampOp>();
      clamp && isWhole(clamp.getBounds().low) &&
      isWhole(clamp.getBounds().high))
    value = clamp.getInput();
  if (auto sum = value.getDefiningOp<AddOp>())
    if (std::optional offsets = readFloats(sum.getRhs());
        offsets && llvm::all_of(*offsets, isWhole))
      value = sum.getLhs();
  if (!getMath(value, Round))
    return failure();
  rewriter.replaceOp(op, op.getOperand(0));
  return success();
}

void qfuse::populateArithmeticIdiomPatterns(RewritePatternSet &patterns) {
  patterns.add(raiseExtreme).add(raiseSelect).add(mergeClamps);
  patterns.add(raiseSigmoid<DivOp>).add(raiseSigmoid<MathOp>).add(raiseMean);
  patterns.add(raiseRound).add(dropSecondRound);
  populateDequantizeIdiomPatterns(patterns);
}
