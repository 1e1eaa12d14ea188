// Norms and softmax, as reductions and arithmetic spell them.

#include "Match.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Dialect/Names.h"

using namespace mlir;
using namespace qfuse;

namespace {
/// A reduction over adjacent axes, which it keeps.
struct Reduction {
  Value input;
  unsigned first = 0, last = 0;

  explicit operator bool() const { return !!input; }
  bool operator==(const Reduction &) const = default;
};

/// What a matcher has found.
struct Norm {
  Value input;
  NormAttr kind;
  Value gain, bias;
  IntegerAttr groups;
};
} // namespace

static Reduction findReduction(Value value, ReduceKind kind) {
  if (!value)
    return {};
  if (auto pool = value.getDefiningOp<GlobalAvgPoolOp>();
      pool && kind == ReduceKind::Mean && pool.getType().hasRank())
    return {pool.getInput(), 2,
            static_cast<unsigned>(pool.getType().getRank() - 1)};
  auto op = value.getDefiningOp<ReduceOp>();
  if (!op || op.getKind() != kind || op.getDropAxes() || op.getAxes().empty() ||
      op.getAxes().back() - op.getAxes().front() + 1 !=
          std::ssize(op.getAxes()))
    return {};
  return {op.getInput(), static_cast<unsigned>(op.getAxes().front()),
          static_cast<unsigned>(op.getAxes().back())};
}

/// `x`, if `value` is its square.
static Value getSquared(Value value) {
  if (auto product = value.getDefiningOp<MulOp>())
    return product.getLhs() == product.getRhs() ? product.getLhs() : Value();
  WithNumber power = splitNumber(getMath(value, MathKind::Pow), false);
  return power.number == 2 ? power.tensor : Value();
}

/// The dividend and divisor of `a / b` or `a * (1 / b)`.
static std::pair<Value, Value> getQuotient(Operation *op) {
  if (isa<DivOp>(op))
    return {op->getOperand(0), op->getOperand(1)};
  for (unsigned own = 0; own < 2 && isa<MulOp>(op); ++own)
    if (Value divisor = getInverted(op->getOperand(1 - own)))
      return {op->getOperand(own), divisor};
  return {};
}

/// `x`, if `value` is `x - reduce(x)` over the axes of `like`.
static Value getUncentred(Value value, ReduceKind kind, Reduction like) {
  auto difference = value ? value.getDefiningOp<SubOp>() : SubOp();
  if (!difference)
    return {};
  like.input = difference.getLhs();
  return findReduction(difference.getRhs(), kind) == like ? like.input
                                                          : Value();
}

/// `x / sqrt(mean(x * x) + epsilon)`, which is a layer norm if `x` is centred.
static Norm matchRootMeanSquare(Operation *root) {
  auto [x, divisor] = getQuotient(root);
  WithNumber sum = splitNumber<AddOp>(getArgument(divisor, MathKind::Sqrt));
  Reduction mean = findReduction(sum.tensor, ReduceKind::Mean);
  if (!mean || getSquared(mean.input) != x)
    return {};
  Value uncentred = getUncentred(x, ReduceKind::Mean, mean);
  Builder builder(root);
  return {uncentred ? uncentred : x,
          builder.getAttr<NormAttr>(uncentred ? NormKind::Layer : NormKind::RMS,
                                    mean.first, mean.last,
                                    builder.getF32FloatAttr(sum.number))};
}

/// `exp(x - max(x)) / sum(exp(x - max(x)))`
static Norm matchSoftmax(Operation *root) {
  auto [powers, divisor] = getQuotient(root);
  Reduction sum = findReduction(divisor, ReduceKind::Sum);
  if (!sum || sum.input != powers)
    return {};
  return {
      getUncentred(getArgument(powers, MathKind::Exp), ReduceKind::Max, sum),
      NormAttr::get(root->getContext(), NormKind::Softmax, sum.first, sum.last,
                    {})};
}

/// `isnan(softmax(x)) ? 0 : softmax(x)`
static Norm matchGuard(Operation *root) {
  MathOp select = getMath(root->getResult(0), MathKind::Select);
  auto softmax = select ? select.getOperand(2).getDefiningOp<NormalizeOp>()
                        : NormalizeOp();
  if (!softmax || !softmax.getNorm().isSoftmax() ||
      readSplat(select.getOperand(1)) != 0 ||
      getArgument(select.getOperand(0), MathKind::IsNaN) != softmax.getResult())
    return {};
  return {softmax.getInput(),
          NormAttr::get(root->getContext(), NormKind::SafeSoftmax,
                        softmax.getNorm().getFirst(),
                        softmax.getNorm().getLast(), {})};
}

/// An instance norm between a reshape to `[N, groups, rest]` and one back.
static Norm matchGroups(Operation *root) {
  auto inner = isa<ReshapeOp>(root)
                   ? root->getOperand(0).getDefiningOp<NormalizeOp>()
                   : NormalizeOp();
  auto grouped =
      inner ? inner.getInput().getDefiningOp<ReshapeOp>() : ReshapeOp();
  if (!grouped || !inner.getBias() || readSplat(inner.getGain()) != 1 ||
      readSplat(inner.getBias()) != 0)
    return {};
  auto type = cast<RankedTensorType>(root->getResult(0).getType());
  ArrayRef<int64_t> rows = inner.getType().getShape();
  if (!type.hasStaticShape() || type.getRank() < 3 || rows.size() < 2 ||
      rows[0] != type.getDimSize(0) ||
      inner.getGroups() != static_cast<uint64_t>(rows[1]) ||
      type.getDimSize(1) % rows[1] != 0)
    return {};
  return {.input = grouped.getInput(),
          .kind =
              NormAttr::get(root->getContext(), NormKind::Layer, 1,
                            type.getRank() - 1, inner.getNorm().getEpsilon()),
          .groups = inner.getGroupsAttr()};
}

/// A product or sum with a constant, as the gain or bias of the norm before it.
static Norm matchParameter(Operation *root) {
  for (unsigned own = 0; own < 2 && isa<MulOp, AddOp>(root); ++own) {
    auto norm = root->getOperand(own).getDefiningOp<NormalizeOp>();
    Value constant = root->getOperand(1 - own);
    if (!norm || norm.getNorm().isSoftmax() || norm.getBias() ||
        !norm.getGain() != isa<MulOp>(root) ||
        !matchPattern(constant, m_Constant()) || !readFloats(constant))
      continue;
    ArrayRef<int64_t> shape = cast<ShapedType>(constant.getType()).getShape();
    int64_t channelAxis = 1 + std::ssize(shape) - norm.getType().getRank();
    if (norm.getGroups() &&
        (channelAxis < 0 ||
         shape[channelAxis] != norm.getType().getDimSize(1) ||
         shape[channelAxis] != llvm::product_of(shape)))
      continue;
    Norm found{norm.getInput(),
               norm.getNorm(),
               norm.getGain(),
               {},
               norm.getGroupsAttr()};
    (found.gain ? found.bias : found.gain) = constant;
    return found;
  }
  return {};
}

/// The ops between `input` and `root`, if nothing else reads their results.
static SmallVector<Operation *> findParts(Operation *root, Value input) {
  llvm::SmallSetVector<Operation *, 8> parts;
  parts.insert(root);
  for (size_t next = 0; next < parts.size(); ++next)
    for (Value operand : parts[next]->getOperands())
      if (operand != input && !isConstant(operand) &&
          !(isa<NormalizeOp>(parts[next]) &&
            operand != parts[next]->getOperand(0)))
        parts.insert(operand.getDefiningOp());
  for (Operation *part : parts.getArrayRef().drop_front())
    if (!llvm::all_of(part->getUsers(),
                      [&](Operation *user) { return parts.contains(user); }))
      return {};
  return SmallVector<Operation *>(parts.getArrayRef());
}

Idiom qfuse::raiseNorm(OpBuilder &builder, Operation *root) {
  if (!isa<AddOp, DivOp, MathOp, MulOp, ReshapeOp>(root))
    return {};
  auto type = dyn_cast<RankedTensorType>(root->getResult(0).getType());
  if (!type || !isa<FloatType>(type.getElementType()))
    return {};
  for (auto match : {matchRootMeanSquare, matchSoftmax, matchGuard, matchGroups,
                     matchParameter}) {
    Norm norm = match(root);
    if (!norm.input || norm.input.getType() != type)
      continue;
    SmallVector<Operation *> parts = findParts(root, norm.input);
    if (parts.empty())
      continue;
    // The gain and the bias of groups are vectors.
    for (Value *parameter : {&norm.gain, &norm.bias})
      if (norm.groups && *parameter &&
          cast<ShapedType>(parameter->getType()).getRank() != 1) {
        auto vector = createConstant(builder, parameter->getLoc(),
                                     type.clone(type.getDimSize(1)),
                                     *readFloats(*parameter));
        setIds(vector, getId(*parameter));
        *parameter = vector;
      }
    return {NormalizeOp::create(builder, root->getLoc(), type, norm.input,
                                norm.kind, norm.gain, norm.bias, norm.groups),
            parts};
  }
  return {};
}
