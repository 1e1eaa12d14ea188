// The elementwise functions: what each takes, and its scalar ops.

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Dialect/Ops.h"

using namespace mlir;
using namespace qfuse;
using arith::CmpFPredicate;
using arith::CmpIPredicate;

namespace {
/// The operands of one element.
struct Scalars {
  ImplicitLocOpBuilder &builder;
  ValueRange operands;
  /// The element types of the tensors.
  Type from, to;
  Value a = operands.front(), b = operands.back();

  bool isFloat() const { return isa<FloatType>(from); }
  bool isSigned() const {
    return !from.isUnsignedInteger() && !from.isInteger(1);
  }

  template <typename Op, typename... Arguments>
  Value make(Arguments... arguments) const {
    return Op::create(builder, arguments...);
  }
  /// A constant of the type of `like`.
  Value number(int64_t value, Value like) const {
    Type type = like.getType();
    return isa<FloatType>(type)
               ? make<arith::ConstantOp>(builder.getFloatAttr(type, value))
               : make<arith::ConstantOp>(builder.getIntegerAttr(type, value));
  }
  Value compare(CmpFPredicate real, CmpIPredicate withSign,
                CmpIPredicate without, Value x, Value y) const {
    return isFloat()
               ? make<arith::CmpFOp>(real, x, y)
               : make<arith::CmpIOp>(isSigned() ? withSign : without, x, y);
  }
  Value isEqual(Value x, Value y) const {
    return compare(CmpFPredicate::OEQ, CmpIPredicate::eq, CmpIPredicate::eq, x,
                   y);
  }
  Value isLess(Value x, Value y) const {
    return compare(CmpFPredicate::OLT, CmpIPredicate::slt, CmpIPredicate::ult,
                   x, y);
  }
  Value isNonzero(Value x) const {
    return compare(CmpFPredicate::UNE, CmpIPredicate::ne, CmpIPredicate::ne, x,
                   number(0, x));
  }
  Value select(Value condition, Value yes, Value no) const {
    return make<arith::SelectOp>(condition, yes, no);
  }
  Value toBoolean(Value condition) const {
    return make<arith::ExtUIOp>(builder.getI32Type(), condition);
  }
};

enum Domain : uint8_t { Floats = 1, Integers = 2, Any = Floats | Integers };

struct Function {
  unsigned arity;
  Domain domain;
  Value (*build)(const Scalars &);
};
} // namespace

template <typename Op>
static Value unary(const Scalars &s) {
  return s.make<Op>(s.a);
}

template <typename Real, typename Whole = Real>
static Value binary(const Scalars &s) {
  return s.isFloat() ? s.make<Real>(s.a, s.b) : s.make<Whole>(s.a, s.b);
}

static Value negate(const Scalars &s) {
  return s.isFloat() ? s.make<arith::NegFOp>(s.a)
                     : s.make<arith::SubIOp>(s.number(0, s.a), s.a);
}

static Value magnitude(const Scalars &s) {
  return s.isFloat()
             ? s.make<math::AbsFOp>(s.a)
             : s.select(s.isLess(s.a, s.number(0, s.a)), negate(s), s.a);
}

/// A processor may trap on a divisor of 0 or -1.
static Value divide(const Scalars &s) {
  if (s.isFloat())
    return s.make<arith::DivFOp>(s.a, s.b);
  Value one = s.number(1, s.b), divisor = s.select(s.isNonzero(s.b), s.b, one);
  if (!s.isSigned())
    return s.make<arith::DivUIOp>(s.a, divisor);
  Value negates = s.isEqual(s.b, s.number(-1, s.b));
  return s.select(negates, negate(s),
                  s.make<arith::DivSIOp>(s.a, s.select(negates, one, divisor)));
}

static Value truncatedRest(const Scalars &s) {
  if (!s.isFloat())
    return s.make<arith::SubIOp>(s.a, s.make<arith::MulIOp>(divide(s), s.b));
  // A quotient that has rounded up to an integer leaves a negative rest.
  Value x = s.make<math::AbsFOp>(s.a), y = s.make<math::AbsFOp>(s.b);
  Value times = s.make<math::FloorOp>(s.make<arith::DivFOp>(x, y));
  Value rest = s.make<math::FmaOp>(s.make<arith::NegFOp>(times), y, x);
  rest = s.select(s.isLess(rest, s.number(0, rest)),
                  s.make<arith::AddFOp>(rest, y), rest);
  return s.make<math::CopySignOp>(s.select(s.isLess(x, y), x, rest), s.a);
}

static Value modulo(const Scalars &s) {
  Value rest = truncatedRest(s), zero = s.number(0, rest);
  Value crosses = s.make<arith::AndIOp>(
      s.isNonzero(rest),
      s.make<arith::XOrIOp>(s.isLess(rest, zero), s.isLess(s.b, zero)));
  Value moved = s.isFloat() ? s.make<arith::AddFOp>(rest, s.b)
                            : s.make<arith::AddIOp>(rest, s.b);
  return s.select(crosses, moved, rest);
}

template <bool IsMax>
static Value extreme(const Scalars &s) {
  Value winner =
      s.select(IsMax ? s.isLess(s.b, s.a) : s.isLess(s.a, s.b), s.a, s.b);
  return s.isFloat() ? s.select(s.isEqual(s.a, s.a), winner, s.a) : winner;
}

template <typename Op>
static Value shift(const Scalars &s) {
  Value fits = s.make<arith::CmpIOp>(
      CmpIPredicate::ult, s.b, s.number(s.from.getIntOrFloatBitWidth(), s.b));
  return s.select(fits, s.make<Op>(s.a, s.b), s.number(0, s.a));
}

template <bool Swaps>
static Value less(const Scalars &s) {
  return s.toBoolean(Swaps ? s.isLess(s.b, s.a) : s.isLess(s.a, s.b));
}

template <bool Swaps>
static Value lessOrEqual(const Scalars &s) {
  return s.toBoolean(s.compare(CmpFPredicate::OLE, CmpIPredicate::sle,
                               CmpIPredicate::ule, Swaps ? s.b : s.a,
                               Swaps ? s.a : s.b));
}

static Value isNan(const Scalars &s) {
  return s.toBoolean(s.make<arith::CmpFOp>(CmpFPredicate::UNO, s.a, s.a));
}

static Value reciprocal(const Scalars &s) {
  return s.make<arith::DivFOp>(s.number(1, s.a), s.a);
}

static Value convert(const Scalars &s) {
  if (s.to.isInteger(1))
    return s.toBoolean(s.isNonzero(s.a));
  unsigned bits = std::max(s.to.getIntOrFloatBitWidth(), 32U),
           own = s.a.getType().getIntOrFloatBitWidth();
  if (isa<FloatType>(s.to)) {
    Type real = bits == 32 ? s.builder.getF32Type() : s.to;
    if (s.isFloat())
      return own == bits  ? s.a
             : own < bits ? s.make<arith::ExtFOp>(real, s.a)
                          : s.make<arith::TruncFOp>(real, s.a);
    return s.isSigned() ? s.make<arith::SIToFPOp>(real, s.a)
                        : s.make<arith::UIToFPOp>(real, s.a);
  }
  Type whole = s.builder.getIntegerType(bits);
  if (s.isFloat())
    return s.to.isUnsignedInteger(bits) ? s.make<arith::FPToUIOp>(whole, s.a)
                                        : s.make<arith::FPToSIOp>(whole, s.a);
  if (own >= bits)
    return own == bits ? s.a : s.make<arith::TruncIOp>(whole, s.a);
  return s.isSigned() ? s.make<arith::ExtSIOp>(whole, s.a)
                      : s.make<arith::ExtUIOp>(whole, s.a);
}

/// Here `from` is the type of the exponent.
static Value power(const Scalars &s) {
  return s.make<math::PowFOp>(s.a, convert({s.builder, s.b, s.from, s.to}));
}

static Function getFunction(MathKind kind) {
  using enum MathKind;
  // clang-format off
  switch (kind) {
  case Abs:        return {1, Any,      magnitude};
  case Acos:       return {1, Floats,   unary<math::AcosOp>};
  case Acosh:      return {1, Floats,   unary<math::AcoshOp>};
  case Add:        return {2, Any,      binary<arith::AddFOp, arith::AddIOp>};
  case And:        return {2, Integers, binary<arith::AndIOp>};
  case Asin:       return {1, Floats,   unary<math::AsinOp>};
  case Asinh:      return {1, Floats,   unary<math::AsinhOp>};
  case Atan:       return {1, Floats,   unary<math::AtanOp>};
  case Atanh:      return {1, Floats,   unary<math::AtanhOp>};
  case Cast:       return {1, Any,      convert};
  case Ceil:       return {1, Floats,   unary<math::CeilOp>};
  case Cos:        return {1, Floats,   unary<math::CosOp>};
  case Cosh:       return {1, Floats,   unary<math::CoshOp>};
  case Div:        return {2, Any,      divide};
  case Erf:        return {1, Floats,   unary<math::ErfOp>};
  case Exp:        return {1, Floats,   unary<math::ExpOp>};
  case Floor:      return {1, Floats,   unary<math::FloorOp>};
  case Greater:    return {2, Any,      less</*Swaps=*/true>};
  case IsNaN:      return {1, Floats,   isNan};
  case Less:       return {2, Any,      less</*Swaps=*/false>};
  case Log:        return {1, Floats,   unary<math::LogOp>};
  case Max:        return {2, Any,      extreme<true>};
  case Min:        return {2, Any,      extreme<false>};
  case Mod:        return {2, Any,      modulo};
  case Mul:        return {2, Any,      binary<arith::MulFOp, arith::MulIOp>};
  case Neg:        return {1, Any,      negate};
  case Or:         return {2, Integers, binary<arith::OrIOp>};
  case Pow:        return {2, Floats,   power};
  case Reciprocal: return {1, Floats,   reciprocal};
  case Rem:        return {2, Any,      truncatedRest};
  case Round:      return {1, Floats,   unary<math::RoundEvenOp>};
  case ShiftLeft:  return {2, Integers, shift<arith::ShLIOp>};
  case ShiftRight: return {2, Integers, shift<arith::ShRUIOp>};
  case Sin:        return {1, Floats,   unary<math::SinOp>};
  case Sinh:       return {1, Floats,   unary<math::SinhOp>};
  case Sqrt:       return {1, Floats,   unary<math::SqrtOp>};
  case Sub:        return {2, Any,      binary<arith::SubFOp, arith::SubIOp>};
  case Tan:        return {1, Floats,   unary<math::TanOp>};
  case Xor:        return {2, Integers, binary<arith::XOrIOp>};
  // clang-format on
  case Equal:
    return {2, Any,
            [](const Scalars &s) { return s.toBoolean(s.isEqual(s.a, s.b)); }};
  case GreaterEqual:
    return {2, Any, lessOrEqual</*Swaps=*/true>};
  case LessEqual:
    return {2, Any, lessOrEqual</*Swaps=*/false>};
  case Not:
    return {1, Integers, [](const Scalars &s) {
              return s.make<arith::XOrIOp>(s.a, s.number(-1, s.a));
            }};
  case Select:
    return {3, Any, [](const Scalars &s) {
              return s.select(s.make<arith::CmpIOp>(CmpIPredicate::ne, s.a,
                                                    s.number(0, s.a)),
                              s.operands[1], s.b);
            }};
  }
  llvm_unreachable("every kind has a function");
}

unsigned MathOp::getArity(MathKind kind) { return getFunction(kind).arity; }

bool MathOp::accepts(MathKind kind, Type element) {
  return getFunction(kind).domain &
         (isa<FloatType>(element) ? Floats : Integers);
}

bool MathOp::givesBooleans(MathKind kind) {
  using enum MathKind;
  return llvm::is_contained(
      {Equal, Greater, GreaterEqual, IsNaN, Less, LessEqual}, kind);
}

Value MathOp::buildScalar(ImplicitLocOpBuilder &builder, MathKind kind,
                          ValueRange scalars, Type from, Type to) {
  Scalars s{builder, scalars, from, to};
  Value result = getFunction(kind).build(s);
  unsigned bits = to.getIntOrFloatBitWidth();
  if (isa<FloatType>(to) || bits >= 32 || givesBooleans(kind) ||
      kind == MathKind::Select)
    return result;
  if (to.isUnsignedInteger() || bits == 1)
    return s.make<arith::AndIOp>(result, s.number((1 << bits) - 1, result));
  Value spare = s.number(32 - bits, result);
  return s.make<arith::ShRSIOp>(s.make<arith::ShLIOp>(result, spare), spare);
}

Value MathOp::buildElement(OpBuilder &builder, ValueRange elements) {
  ImplicitLocOpBuilder located(getLoc(), builder);
  return buildScalar(located, getKind(), elements,
                     getElementTypeOrSelf(getInputs().back()),
                     getType().getElementType());
}

LogicalResult MathOp::verify() {
  Function function = getFunction(getKind());
  if (getInputs().size() != function.arity)
    return emitOpError("(C1) needs ") << function.arity << " operands";
  SmallVector<Type> types;
  for (Value input : getInputs())
    types.push_back(getElementTypeOrSelf(input));
  if (getKind() == MathKind::Pow)
    types.pop_back();
  Type element = types.back(), result = getType().getElementType();
  if (getKind() == MathKind::Select && std::exchange(types.front(), element) !=
                                           IntegerType::get(getContext(), 1))
    return emitOpError("(C2) needs a boolean condition");
  if (!llvm::all_equal(types) || !accepts(getKind(), element))
    return emitOpError("(C2) cannot take ") << types;
  if (givesBooleans(getKind())
          ? !result.isInteger(1)
          : result != element && getKind() != MathKind::Cast)
    return emitOpError("(C2) cannot give ") << result;
  return success();
}
