// Activations and the global average pool, as arithmetic spells them.

#include "Match.h"
#include "mlir/IR/TypeUtilities.h"

#include <numbers>

using namespace mlir;
using namespace qfuse;

namespace {
/// `coefficient` times all `factors`.
struct Product {
  SmallVector<Value, 3> factors;
  double coefficient = 1;
};

/// Matches the ops that end in `root` against formulas in one variable, `x`.
/// Each op but the root has a single reader.
class Matcher {
public:
  Matcher(OpBuilder &builder, Operation *root) : builder(builder), root(root) {}

  /// Builds the op that the root computes, or returns null.
  Operation *match();

  /// The matched ops, the root among them.
  SmallVector<Operation *> parts;

private:
  template <typename Op>
  Op take(Value value) {
    auto op = value.getDefiningOp<Op>();
    if (!op || value == x || (op != root && !value.hasOneUse()))
      return {};
    parts.push_back(op);
    return op;
  }
  MathOp takeMath(Value value, MathKind kind) {
    auto op = value.getDefiningOp<MathOp>();
    return op && op.getKind() == kind ? take<MathOp>(value) : MathOp();
  }

  std::optional<double> getScalar(Value value) const;
  bool isNear(std::optional<double> value, double wanted) const;
  Product takeProduct(Value value);
  Value takeOffset(Value value, double offset);
  bool takeMonomial(Value value, double coefficient, int power);
  bool takeTanhArgument(Value value);
  Operation *matchGate(Value gate, double coefficient);
  Operation *matchMean(ReduceOp op);

  template <typename Op, typename... Arguments>
  Operation *create(Arguments... arguments) {
    // A constant may have more axes than `x`.
    if (!std::is_same_v<Op, GlobalAvgPoolOp> &&
        root->getResult(0).getType() != x.getType())
      return nullptr;
    return Op::create(builder, root->getLoc(), root->getResult(0).getType(), x,
                      arguments...);
  }

  OpBuilder &builder;
  Operation *root;
  Value x;
};
} // namespace

std::optional<double> Matcher::getScalar(Value value) const {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (!type || !type.hasStaticShape() || type.getNumElements() != 1)
    return std::nullopt;
  bool mayAddAxes = type.getRank() > 0 &&
                    !isa<RankedTensorType>(root->getResult(0).getType());
  return mayAddAxes ? std::nullopt : readSplat(value);
}

/// Allows for constants that were rounded to the element type.
bool Matcher::isNear(std::optional<double> value, double wanted) const {
  auto type = cast<FloatType>(getElementTypeOrSelf(root->getResult(0)));
  int bits = std::min(type.getFPMantissaWidth(), 22U);
  return value && std::abs(*value / wanted - 1) <= std::ldexp(2.0, -bits);
}

Product Matcher::takeProduct(Value value) {
  constexpr size_t maxParts = 12;
  Product product;
  for (SmallVector<Value> open{value}; !open.empty();) {
    Value next = open.pop_back_val();
    auto quotient = next.getDefiningOp<DivOp>();
    std::optional<double> divisor =
        quotient ? getScalar(quotient.getRhs()) : std::nullopt;
    if (std::optional<double> scalar = getScalar(next)) {
      product.coefficient *= *scalar;
    } else if (parts.size() < maxParts && take<MulOp>(next)) {
      llvm::append_range(open, parts.back()->getOperands());
    } else if (parts.size() < maxParts && divisor && take<DivOp>(next)) {
      product.coefficient /= *divisor;
      open.push_back(quotient.getLhs());
    } else {
      product.factors.push_back(next);
    }
  }
  return product;
}

/// Returns `y` for `y + offset`.
Value Matcher::takeOffset(Value value, double offset) {
  auto sum = take<AddOp>(value);
  if (sum && getScalar(sum.getRhs()) == offset)
    return sum.getLhs();
  return sum && getScalar(sum.getLhs()) == offset ? sum.getRhs() : Value();
}

bool Matcher::takeMonomial(Value value, double coefficient, int power) {
  Product product = takeProduct(value);
  double found = 0;
  for (Value factor : product.factors) {
    MathOp pow = takeMath(factor, MathKind::Pow);
    std::optional<double> exponent = pow ? getScalar(pow.getOperand(1)) : 1;
    if ((pow ? pow.getOperand(0) : factor) != x || !exponent || *exponent < 1 ||
        *exponent != std::floor(*exponent))
      return false;
    found += *exponent;
  }
  return found == power && isNear(product.coefficient, coefficient);
}

/// `sqrt(2 / pi) * (x + 0.044715 * x^3)`
bool Matcher::takeTanhArgument(Value value) {
  Product product = takeProduct(value);
  auto sum = product.factors.size() == 1 ? take<AddOp>(product.factors.front())
                                         : AddOp();
  return sum && (sum.getLhs() == x || sum.getRhs() == x) &&
         isNear(product.coefficient, std::sqrt(2 / std::numbers::pi)) &&
         takeMonomial(sum.getLhs() == x ? sum.getRhs() : sum.getLhs(), 0.044715,
                      3);
}

/// The root is `coefficient * x * gate`.
Operation *Matcher::matchGate(Value gate, double coefficient) {
  if (auto sigmoid = take<SigmoidOp>(gate))
    return sigmoid.getInput() == x && coefficient == 1 ? create<SiluOp>()
                                                       : nullptr;
  if (auto hard = take<HardSigmoidOp>(gate))
    return hard.getInput() == x && coefficient == 1 &&
                   isNear(hard.getAlpha().convertToFloat(), 1.0 / 6) &&
                   hard.getBeta().isExactlyValue(0.5)
               ? create<HardSwishOp>()
               : nullptr;
  if (auto clamp = take<ClampOp>(gate))
    return clamp.getBounds().low == 0 && clamp.getBounds().high == 6 &&
                   isNear(coefficient, 1.0 / 6) &&
                   takeOffset(clamp.getInput(), 3) == x
               ? create<HardSwishOp>()
               : nullptr;

  Value curve = coefficient == 0.5 ? takeOffset(gate, 1) : Value();
  if (!curve)
    return nullptr;
  if (MathOp erf = takeMath(curve, MathKind::Erf))
    return takeMonomial(erf.getOperand(0), 1 / std::numbers::sqrt2, 1)
               ? create<GeluOp>(/*approximate=*/false)
               : nullptr;
  auto tanh = take<TanhOp>(curve);
  return tanh && takeTanhArgument(tanh.getInput())
             ? create<GeluOp>(/*approximate=*/true)
             : nullptr;
}

/// A mean over all spatial axes that keeps them.
Operation *Matcher::matchMean(ReduceOp op) {
  RankedTensorType type = op.getInput().getType();
  if (op.getKind() != ReduceKind::Mean || op.getDropAxes() ||
      !isa<FloatType>(type.getElementType()) || type.getRank() < 3 ||
      !llvm::equal(op.getAxes(), llvm::seq<int64_t>(2, type.getRank())))
    return nullptr;
  parts.push_back(op);
  x = op.getInput();
  return create<GlobalAvgPoolOp>();
}

Operation *Matcher::match() {
  if (auto mean = dyn_cast<ReduceOp>(root))
    return matchMean(mean);
  if (!isa<MulOp, DivOp>(root))
    return nullptr;
  Product product = takeProduct(root->getResult(0));
  size_t taken = parts.size();
  for (unsigned side = 0; side < 2 && product.factors.size() == 2; ++side) {
    x = product.factors[side];
    if (Operation *op = matchGate(product.factors[!side], product.coefficient))
      return op;
    parts.truncate(taken);
  }
  return nullptr;
}

Idiom qfuse::raiseActivation(OpBuilder &builder, Operation *root) {
  Matcher matcher(builder, root);
  Operation *raised = matcher.match();
  return {raised, matcher.parts};
}
