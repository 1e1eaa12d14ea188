// Every quantizer starts off, asymmetric and per-tensor. Each section of the
// recipe then overrides those before it.

#include "qfuse/Analysis/RecipeDecisions.h"

#include "OpTypes.h"
#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Analysis/Ledger.h"
#include "qfuse/Dialect/Constants.h"

using namespace mlir;
using namespace qfuse;

namespace {
class Resolver {
public:
  Resolver(Block &block, const Recipe &recipe) : block(block), recipe(recipe) {}
  FailureOr<RecipeDecisions> resolve();

private:
  /// What the section `op_type` has said of one tensor.
  struct Settings {
    Recipe::Flag isQuantized, isSymmetric;
    numerics::Range constraint;
  };

  const Recipe::OpRule &getRule(Operation *op) const;
  bool hasKernel(Operation *op) const;
  LogicalResult applyOpRule(Operation *op);
  bool isQuantized(Value value) const;
  void addActivation(Value value);
  void addConstant(OpOperand &operand);

  Block &block;
  const Recipe &recipe;
  DenseMap<Value, Settings> settings;
  /// Results inside a supergroup, and constants that belong to one.
  DenseSet<Value> inner;
  DenseMap<OpOperand *, StringRef> ownedConstants;
  RecipeDecisions decisions;
};
} // namespace

static bool holdsFloats(Value value) {
  auto type = dyn_cast<FloatType>(getElementTypeOrSelf(value));
  return type && type.getWidth() <= 32;
}

/// Whether `op` has one input, whose elements it only selects or moves.
static bool keepsGrid(Operation *op) {
  auto commuting = dyn_cast<CommutingOpInterface>(op);
  return commuting && !isa<ClampOp, ConcatOp>(op) &&
         commuting.getDataOperands().size() == 1;
}

const Recipe::OpRule &Resolver::getRule(Operation *op) const {
  static const Recipe::OpRule none;
  auto found = recipe.ops.find(getOpType(op));
  return found == recipe.ops.end() ? none : found->second;
}

bool Resolver::hasKernel(Operation *op) const {
  return getRule(op).hasKernel.value_or(
      recipe.defaults.hasKernel.value_or(true));
}

LogicalResult Resolver::applyOpRule(Operation *op) {
  const Recipe::OpRule &rule = getRule(op);
  bool agrees = true;
  auto apply = [&](Value value, Recipe::Flag isQuantized) {
    if (!holdsFloats(value) || isConstant(value))
      return;
    auto set = [&](Recipe::Flag &setting, Recipe::Flag wanted) {
      agrees &= !wanted || setting.value_or(*wanted) == *wanted;
      setting = wanted ? wanted : setting;
    };
    set(settings[value].isQuantized, isQuantized);
    set(settings[value].isSymmetric, rule.isSymmetric);
  };
  for (Value operand : op->getOperands())
    apply(operand, hasKernel(op) ? rule.isInputQuantized : std::nullopt);
  for (Value result : op->getResults()) {
    apply(result, rule.isOutputQuantized);
    settings[result].constraint = rule.constraint;
  }
  if (!agrees)
    return emitError(op->getLoc())
           << "the config's rule for " << describe(op)
           << " contradicts that of another op about the tensor between them";
  return success();
}

bool Resolver::isQuantized(Value value) const {
  Recipe::Flag set = settings.lookup(value).isQuantized;
  if (recipe.isModelOutputQuantized &&
      llvm::is_contained(value.getUsers(), block.getTerminator()))
    return true;
  Operation *op = value.getDefiningOp();
  if (!op)
    return recipe.isModelInputQuantized || set.value_or(false);
  return !inner.contains(value) &&
         set.value_or(recipe.defaults.isOutputQuantized && hasKernel(op) &&
                      !keepsGrid(op));
}

void Resolver::addActivation(Value value) {
  if (!holdsFloats(value) || isConstant(value) || !isQuantized(value))
    return;
  auto [unused, isSymmetric, constraint] = settings.lookup(value);
  decisions.activations[value] = {
      (constraint.isFinite() && constraint.low == -constraint.high) ||
          isSymmetric.value_or(recipe.defaults.isSymmetric.value_or(false)),
      constraint};
}

void Resolver::addConstant(OpOperand &operand) {
  Operation *op = operand.getOwner();
  if (!holdsFloats(operand.get()) ||
      !operand.get().getDefiningOp<ConstantOp>() || !hasKernel(op))
    return;
  const Recipe::OpRule &rule = getRule(op);
  StringRef name = getParameterName(operand);
  if (name.empty() && ownedConstants.contains(&operand)) {
    name = ownedConstants.at(&operand);
    if (name.empty())
      return;
  }

  // Other constants count as inputs of the model, unless they are settings such
  // as the scales of a Resize.
  if (name.empty()) {
    auto commuting = dyn_cast<CommutingOpInterface>(op);
    bool isData =
        commuting ? llvm::is_contained(commuting.getDataOperands(), &operand)
                  : isa<PointwiseOpInterface, WeightedOpInterface>(op) &&
                        !isa<MathOp>(op);
    if (isData && (recipe.isModelInputQuantized || rule.isInputQuantized))
      decisions.constants[&operand] = {rule.isSymmetric.value_or(
          recipe.defaults.isSymmetric.value_or(false))};
    return;
  }

  Recipe::ParameterRule own = rule.parameters.lookup(name),
                        typical = recipe.defaults.parameters.lookup(name);
  auto get = [&](Recipe::Flag Recipe::ParameterRule::*flag) {
    return (own.*flag).value_or(
        (typical.*flag)
            .value_or((recipe.defaultParameter.*flag).value_or(false)));
  };
  if (get(&Recipe::ParameterRule::isQuantized))
    decisions.constants[&operand] = {
        get(&Recipe::ParameterRule::isSymmetric),
        rule.isPerChannel.value_or(
            recipe.defaults.isPerChannel.value_or(false))};
}

FailureOr<RecipeDecisions> Resolver::resolve() {
  for (Operation &op : block.without_terminator())
    if (failed(applyOpRule(&op)))
      return failure();
  for (const Fused &fused : findFused(block, recipe))
    for (Operation *op : fused.ops) {
      if (op != fused.ops.back())
        inner.insert_range(op->getResults());
      if (fused.ownsConstants)
        for (OpOperand &operand : op->getOpOperands())
          ownedConstants[&operand] = &operand == fused.weight ? "weight" : "";
    }

  for (Value input : block.getArguments())
    addActivation(input);
  for (Operation &op : block.without_terminator()) {
    for (OpOperand &operand : op.getOpOperands())
      addConstant(operand);
    for (Value result : op.getResults())
      addActivation(result);
  }
  return std::move(decisions);
}

FailureOr<RecipeDecisions> qfuse::findRecipeDecisions(Block &block,
                                                      const Recipe &recipe) {
  return Resolver(block, recipe).resolve();
}
