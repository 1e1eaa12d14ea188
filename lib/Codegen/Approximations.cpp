// GELU from one exponential, and MLIR's polynomials for the rest.

#include "Approximations.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"

#include <numbers>

using namespace mlir;
using matchers::m_Any;

static Value getFloat(ImplicitLocOpBuilder &builder, float value) {
  return arith::ConstantOp::create(builder, builder.getF32FloatAttr(value));
}

/// The other factor, if `value` is a product with `constant`.
static Value findScaled(Value value, float constant) {
  Value factor;
  APFloat found(0.0F);
  return matchPattern(value, m_Op<arith::MulFOp>(m_Any(&factor),
                                                 m_ConstantFloat(&found))) &&
                 found.isExactlyValue(constant)
             ? factor
             : Value();
}

/// `x/2 + |x| (1/2 - tail)`, where `tail` is the chance that a normal variable
/// exceeds `|x|`. Its logarithm is nearly a parabola. The error is below 1e-6.
static Value buildGelu(ImplicitLocOpBuilder &builder, Value x, Value halved) {
  // log2(tail) on [0, 6], from degree 5 down.
  constexpr float coefficients[] = {-4.75563083e-4, 7.10192036e-3,
                                    -5.18758492e-2, -0.459932329,
                                    -1.15082007,    -1.00003191};
  Value magnitude = math::AbsFOp::create(builder, x);
  Value limited =
      arith::MinNumFOp::create(builder, magnitude, getFloat(builder, 6));
  Value logarithm = getFloat(builder, coefficients[0]);
  for (float coefficient : llvm::drop_begin(coefficients))
    logarithm = math::FmaOp::create(builder, logarithm, limited,
                                    getFloat(builder, coefficient));
  Value tail = math::Exp2Op::create(builder, logarithm);
  Value rest = arith::SubFOp::create(builder, getFloat(builder, 0.5), tail);
  return math::FmaOp::create(builder, magnitude, rest, halved);
}

/// `x / (exp(-2u) + 1)`, which equals `x/2 (tanh(u) + 1)`.
static Value buildGate(ImplicitLocOpBuilder &builder, Value x, Value u) {
  Value one = getFloat(builder, 1);
  Value power = math::ExpOp::create(
      builder, arith::MulFOp::create(builder, u, getFloat(builder, -2)));
  Value gate = arith::DivFOp::create(
      builder, one, arith::AddFOp::create(builder, power, one));
  return arith::MulFOp::create(builder, x, gate);
}

/// Both forms of GELU are `x/2 (step + 1)`.
static LogicalResult rewriteGelu(arith::MulFOp op, PatternRewriter &rewriter) {
  Value x = findScaled(op.getLhs(), 0.5), step;
  if (!x || !matchPattern(op.getRhs(),
                          m_Op<arith::AddFOp>(m_Any(&step), m_OneFloat())))
    return failure();
  ImplicitLocOpBuilder builder(op.getLoc(), rewriter);
  auto erf = step.getDefiningOp<math::ErfOp>();
  if (erf && findScaled(erf.getOperand(),
                        static_cast<float>(1 / std::numbers::sqrt2)) == x)
    rewriter.replaceOp(op, buildGelu(builder, x, op.getLhs()));
  else if (auto tanh = step.getDefiningOp<math::TanhOp>())
    rewriter.replaceOp(op, buildGate(builder, x, tanh.getOperand()));
  else
    return failure();
  return success();
}

/// `exp(y log|x|)`, with the sign and the special cases of C's `pow`.
static LogicalResult rewritePower(math::PowFOp op, PatternRewriter &rewriter) {
  using enum arith::CmpFPredicate;
  ImplicitLocOpBuilder builder(op.getLoc(), rewriter);
  Value x = op.getLhs(), y = op.getRhs(), zero = getFloat(builder, 0),
        one = getFloat(builder, 1);
  auto select = [&](arith::CmpFPredicate how, Value a, Value b, Value yes,
                    Value no) -> Value {
    return arith::SelectOp::create(
        builder, arith::CmpFOp::create(builder, how, a, b), yes, no);
  };
  auto ifWhole = [&](Value number, Value yes, Value no) {
    return select(OEQ, math::FloorOp::create(builder, number), number, yes, no);
  };
  Value magnitude = math::ExpOp::create(
      builder,
      arith::MulFOp::create(
          builder, y,
          math::LogOp::create(builder, math::AbsFOp::create(builder, x))));
  Value ofNegative = ifWhole(
      arith::MulFOp::create(builder, y, getFloat(builder, 0.5)), magnitude,
      ifWhole(y, arith::NegFOp::create(builder, magnitude),
              getFloat(builder, NAN)));
  Value power = select(OLT, x, zero, ofNegative, magnitude);
  rewriter.replaceOp(
      op, select(OEQ, y, zero, one, select(OEQ, x, one, one, power)));
  return success();
}

/// Functions that NVIDIA's math library would compute, which is not linked.
static void expandRareFunctions(ModuleOp module) {
  SmallVector<Operation *> rare;
  module.walk([&](Operation *op) {
    if (isa<math::AcosOp, math::AcoshOp, math::AsinOp, math::AsinhOp,
            math::AtanOp, math::AtanhOp, math::CosOp, math::CoshOp, math::LogOp,
            math::PowFOp, math::SinOp, math::SinhOp, math::TanOp>(op))
      rare.push_back(op);
  });
  if (rare.empty())
    return;
  RewritePatternSet patterns(module.getContext());
  patterns.add(rewritePower);
  math::populateExpansionPatterns(
      patterns, {"acosh", "asinh", "atanh", "cosh", "sinh", "tan"});
  populateMathPolynomialApproximationPatterns(patterns, [](StringRef name) {
    name.consume_front("math.");
    return llvm::is_contained({"acos", "asin", "atan", "cos", "log", "sin"},
                              name);
  });
  std::ignore = applyOpPatternsGreedily(
      rare, std::move(patterns),
      GreedyRewriteConfig()
          .setStrictness(GreedyRewriteStrictness::ExistingAndNewOps)
          .enableFolding(false));
}

void qfuse::cuda::approximateFunctions(ModuleOp module) {
  MLIRContext *context = module.getContext();
  RewritePatternSet gelu(context), polynomials(context);
  gelu.add(rewriteGelu);
  walkAndApplyPatterns(module, std::move(gelu));
  module.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) &&
        isOpTriviallyDead(op))
      op->erase();
  });
  populatePolynomialApproximateErfPattern(polynomials);
  populatePolynomialApproximateTanhPattern(polynomials);
  walkAndApplyPatterns(module, std::move(polynomials));
  expandRareFunctions(module);
}
