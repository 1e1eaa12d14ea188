// A linalg op without reductions becomes one op of the dialect for each scalar
// op of its body.

#include "LoopNest.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/SmallBitVector.h"

using namespace mlir;
using namespace qfuse;
using enum MathKind;

/// Builds a scalar op on whole tensors.
using Rule = std::function<Value(Raiser &, ValueRange)>;

/// The functions that take integers as signed, or floats.
static std::optional<MathKind> findFunction(StringRef name) {
  static const llvm::StringMap<MathKind> functions = {
      {"arith.addf", Add},       {"arith.addi", Add},     {"arith.andi", And},
      {"arith.divf", Div},       {"arith.divsi", Div},    {"arith.extsi", Cast},
      {"arith.fptosi", Cast},    {"arith.maximumf", Max}, {"arith.maxsi", Max},
      {"arith.minimumf", Min},   {"arith.minsi", Min},    {"arith.mulf", Mul},
      {"arith.muli", Mul},       {"arith.negf", Neg},     {"arith.ori", Or},
      {"arith.select", Select},  {"arith.sitofp", Cast},  {"arith.subf", Sub},
      {"arith.subi", Sub},       {"arith.trunci", Cast},  {"arith.xori", Xor},
      {"math.absf", Abs},        {"math.ceil", Ceil},     {"math.cos", Cos},
      {"math.erf", Erf},         {"math.exp", Exp},       {"math.floor", Floor},
      {"math.fpowi", Pow},       {"math.log", Log},       {"math.powf", Pow},
      {"math.roundeven", Round}, {"math.sin", Sin},       {"math.sqrt", Sqrt},
  };
  auto found = functions.find(name);
  return found == functions.end() ? std::nullopt : std::optional(found->second);
}

static Rule compare(MathKind kind, bool negates = false) {
  return [=](Raiser &raiser, ValueRange operands) {
    Value holds = raiser.apply(kind, operands);
    return negates ? raiser.apply(Not, holds) : holds;
  };
}

/// An unordered comparison is the negation of the opposite ordered one.
static Rule findComparison(StringRef predicate) {
  static const llvm::StringMap<Rule> comparisons = {
      {"eq", compare(Equal)},         {"ne", compare(Equal, true)},
      {"oeq", compare(Equal)},        {"une", compare(Equal, true)},
      {"ogt", compare(Greater)},      {"ule", compare(Greater, true)},
      {"oge", compare(GreaterEqual)}, {"ult", compare(GreaterEqual, true)},
      {"olt", compare(Less)},         {"uge", compare(Less, true)},
      {"ole", compare(LessEqual)},    {"ugt", compare(LessEqual, true)},
      {"sgt", compare(Greater)},      {"sge", compare(GreaterEqual)},
      {"slt", compare(Less)},         {"sle", compare(LessEqual)},
  };
  return comparisons.lookup(predicate);
}

static Type getUnsigned(Type type) {
  return type.isInteger(1)
             ? type
             : IntegerType::get(type.getContext(), type.getIntOrFloatBitWidth(),
                                IntegerType::Unsigned);
}

/// Null if the dialect has nothing that equals `op`.
static Rule findRule(Operation *op) {
  if (op->getNumResults() != 1 || op->getNumOperands() == 0 ||
      !isRaisableElement(op->getResult(0).getType()) ||
      !llvm::all_of(op->getOperandTypes(), isRaisableElement))
    return {};
  StringRef name = op->getName().getStringRef();
  Type from = op->getOperand(0).getType(), to = op->getResult(0).getType();
  if (auto test = dyn_cast<arith::CmpFOp>(op))
    return findComparison(stringifyEnum(test.getPredicate()));
  if (isa<arith::ExtUIOp, arith::UIToFPOp>(op))
    return [=](Raiser &raiser, ValueRange x) {
      return raiser.convert(raiser.convert(x[0], getUnsigned(from)), to);
    };
  // Upstream's booleans are -1 where they count as signed, and wrap around.
  if ((from.isInteger(1) || to.isInteger(1)) &&
      !isa<arith::AndIOp, arith::OrIOp, arith::SelectOp, arith::XOrIOp>(op) &&
      (!isa<arith::CmpIOp>(op) || from.isInteger(1)))
    return {};
  if (auto test = dyn_cast<arith::CmpIOp>(op)) {
    StringRef predicate = stringifyEnum(test.getPredicate());
    return predicate.starts_with("u") ? Rule() : findComparison(predicate);
  }
  if (isa<arith::FPToUIOp>(op))
    return [=](Raiser &raiser, ValueRange x) {
      return raiser.convert(raiser.convert(x[0], getUnsigned(to)), to);
    };
  if (name == "math.rsqrt")
    return [](Raiser &raiser, ValueRange x) {
      return raiser.apply(Reciprocal, raiser.apply(Sqrt, x));
    };
  if (name == "math.tanh")
    return [](Raiser &raiser, ValueRange x) {
      return raiser.create<TanhOp>(x[0].getType(), x[0]);
    };
  if (std::optional<MathKind> kind = findFunction(name))
    return [=](Raiser &raiser, ValueRange x) {
      return raiser.apply(*kind, x, to);
    };
  return {};
}

/// The value of a scalar that depends on constants alone; or null.
static TypedAttr evaluate(Value scalar, unsigned depth = 0) {
  constexpr unsigned maxDepth = 4;
  Operation *op = scalar.getDefiningOp();
  if (!op || depth > maxDepth || op->getNumResults() != 1 ||
      !isa_and_present<arith::ArithDialect>(op->getDialect()))
    return {};
  SmallVector<Attribute> operands;
  for (Value operand : op->getOperands())
    if (!operands.emplace_back(evaluate(operand, depth + 1)))
      return {};
  // Upstream folds this only where it loses nothing.
  if (auto narrow = dyn_cast<arith::TruncFOp>(op);
      narrow && !narrow.getRoundingmode() && isa<FloatAttr>(operands[0]))
    return FloatAttr::get(scalar.getType(),
                          cast<FloatAttr>(operands[0]).getValueAsDouble());
  // A folder may change its op, so it gets a copy.
  OwningOpRef<Operation *> copy = op->clone();
  SmallVector<OpFoldResult, 1> results;
  if (failed(copy.get()->fold(operands, results)) || results.empty())
    return {};
  auto value = dyn_cast<Attribute>(results.front());
  return isa_and_present<FloatAttr, IntegerAttr>(value) ? cast<TypedAttr>(value)
                                                        : nullptr;
}

/// Whether `check` compares the elements of a constant with a number, and
/// passes for each. torch-mlir checks the divisors of a batch norm in this way.
static bool alwaysHolds(cf::AssertOp check, linalg::LinalgOp op) {
  auto test = check.getArg().getDefiningOp<arith::CmpFOp>();
  auto element = test ? dyn_cast<BlockArgument>(test.getLhs()) : nullptr;
  if (!element || element.getOwner() != op.getBlock())
    return false;
  auto number = dyn_cast_if_present<FloatAttr>(evaluate(test.getRhs()));
  std::optional values = readFloats(op.getMatchingOpOperand(element)->get());
  return number && values && llvm::all_of(*values, [&](float value) {
           return arith::applyCmpPredicate(test.getPredicate(), APFloat(value),
                                           number.getValue());
         });
}

namespace {
/// What each scalar of the body will be as a tensor.
class Translation {
public:
  /// With `skipsBroadcasts`, an input that is a fill or a broadcast is read
  /// from its source.
  Translation(linalg::LinalgOp op, bool skipsBroadcasts)
      : op(op), skipsBroadcasts(skipsBroadcasts) {}

  /// Whether the body can be translated, into results that vary along every
  /// loop.
  bool check();
  SmallVector<Value> build(Raiser &raiser);

private:
  TypedAttr getConstant(Value scalar);
  Access getAccess(BlockArgument element);
  /// The loops along which `scalar` varies; nothing if it has no translation.
  std::optional<llvm::SmallBitVector> findLoops(Value scalar);
  Value build(Raiser &raiser, Value scalar);

  linalg::LinalgOp op;
  bool skipsBroadcasts;
  /// One loop for each axis of the results.
  SmallVector<Shape> axes;
  DenseMap<Value, std::optional<llvm::SmallBitVector>> loops;
  DenseMap<Value, Value> tensors;
};
} // namespace

TypedAttr Translation::getConstant(Value scalar) {
  auto element = dyn_cast<BlockArgument>(scalar);
  if (element && element.getOwner() == op.getBlock())
    return skipsBroadcasts ? getFill(op.getMatchingOpOperand(element)->get())
                           : nullptr;
  return isRaisableElement(scalar.getType()) ? evaluate(scalar) : nullptr;
}

Access Translation::getAccess(BlockArgument element) {
  OpOperand &operand = *op.getMatchingOpOperand(element);
  return skipsBroadcasts ? Access::withoutBroadcast(op, operand)
                         : Access::of(op, operand);
}

std::optional<llvm::SmallBitVector> Translation::findLoops(Value scalar) {
  if (auto known = loops.find(scalar); known != loops.end())
    return known->second;
  std::optional<llvm::SmallBitVector> found(op.getNumLoops());
  if (getConstant(scalar))
    return found;
  if (scalar.getParentBlock() != op.getBlock())
    return std::nullopt;
  if (auto element = dyn_cast<BlockArgument>(scalar)) {
    Access access = getAccess(element);
    if (!access.isPlain() || op.isDpsInit(op.getMatchingOpOperand(element)))
      return std::nullopt;
    for (unsigned loop : llvm::seq(op.getNumLoops()))
      (*found)[loop] = access.uses(loop);
    return found;
  }
  if (!findRule(scalar.getDefiningOp()))
    return std::nullopt;
  for (Value operand : scalar.getDefiningOp()->getOperands()) {
    std::optional<llvm::SmallBitVector> own = findLoops(operand);
    if (!own)
      return std::nullopt;
    *found |= *own;
  }
  return loops[scalar] = found;
}

bool Translation::check() {
  AffineMap output = op.getMatchingIndexingMap(op.getDpsInitOperand(0));
  if (!output.isPermutation() ||
      !llvm::all_of(op.getDpsInitsMutable(), [&](OpOperand &init) {
        return op.getMatchingIndexingMap(&init) == output;
      }))
    return false;
  for (unsigned axis : llvm::seq(output.getNumResults()))
    axes.push_back({output.getDimPosition(axis)});
  for (Operation &each : op.getBlock()->without_terminator())
    if (auto assertion = dyn_cast<cf::AssertOp>(each);
        assertion ? !alwaysHolds(assertion, op) : !isMemoryEffectFree(&each))
      return false;
  ArrayRef<int64_t> shape = getTensorType(op->getResult(0)).getShape();
  return llvm::all_of(
      op.getBlock()->getTerminator()->getOperands(), [&](Value result) {
        std::optional<llvm::SmallBitVector> varies = findLoops(result);
        return varies &&
               llvm::all_of_zip(axes, shape,
                                [&](const Shape &loop, int64_t extent) {
                                  return (*varies)[loop.front()] || extent == 1;
                                });
      });
}

Value Translation::build(Raiser &raiser, Value scalar) {
  if (Value known = tensors.lookup(scalar))
    return known;
  Value tensor;
  if (TypedAttr constant = getConstant(scalar))
    tensor = raiser.getConstant(constant);
  else if (auto element = dyn_cast<BlockArgument>(scalar))
    tensor = getAccess(element).arrange(raiser, axes);
  else
    tensor = findRule(scalar.getDefiningOp())(
        raiser, llvm::map_to_vector(
                    scalar.getDefiningOp()->getOperands(),
                    [&](Value operand) { return build(raiser, operand); }));
  return tensors[scalar] = tensor;
}

SmallVector<Value> Translation::build(Raiser &raiser) {
  return llvm::map_to_vector(
      op.getBlock()->getTerminator()->getOperands(), [&](Value result) {
        return raiser.reshape(build(raiser, result),
                              getTensorType(op->getResult(0)).getShape());
      });
}

LogicalResult qfuse::raiseElementwise(linalg::LinalgOp op,
                                      PatternRewriter &rewriter) {
  for (bool skipsBroadcasts : {true, false})
    if (Translation translation(op, skipsBroadcasts); translation.check()) {
      Raiser raiser(rewriter, op);
      rewriter.replaceOp(op, translation.build(raiser));
      return success();
    }
  return rewriter.notifyMatchFailure(
      op, "its body or its maps have no equal in the dialect");
}
