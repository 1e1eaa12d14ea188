// Ops that kernels compute as several simpler ones.

#include "Steps.h"
#include "qfuse/Dialect/Constants.h"

using namespace mlir;
using namespace qfuse;
using kernel::reshape;

static Value expandNorm(ImplicitLocOpBuilder &builder, NormalizeOp op) {
  RankedTensorType type = op.getType();
  Value input = op.getInput();
  NormAttr norm = op.getNorm();
  if (std::optional<uint64_t> groups = op.getGroups()) {
    int64_t count = *groups;
    input = reshape(builder, input,
                    {type.getDimSize(0), count,
                     llvm::product_of(type.getShape().drop_front()) / count});
    norm = builder.getAttr<NormAttr>(norm.getKind(), 2, 2, norm.getEpsilon());
  }
  Value result = reshape(
      builder, NormalizeOp::create(builder, input.getType(), input, norm),
      type.getShape());
  SmallVector<int64_t> along(type.getRank() - 1, 1);
  for (auto [parameter, kind] :
       {std::pair<Value, MathKind>(op.getGain(), MathKind::Mul),
        {op.getBias(), MathKind::Add}}) {
    if (!parameter || readSplat(parameter) == (kind == MathKind::Mul ? 1 : 0))
      continue;
    if (op.getGroups()) {
      along.front() = type.getDimSize(1);
      parameter = reshape(builder, parameter, along);
    }
    result = MathOp::create(builder, type, kind, ValueRange{result, parameter});
  }
  return result;
}

/// Products round less than a general power does. Null for other exponents.
static Value expandPower(ImplicitLocOpBuilder &builder, MathOp op) {
  constexpr double maxFactors = 8;
  Value x = op.getOperand(0), product = x;
  double power = readSplat(op.getOperand(1)).value_or(0);
  if (x.getType() != op.getType())
    return {};
  if (power == 0.5)
    return MathOp::create(builder, op.getType(), MathKind::Sqrt, x);
  if (power < 1 || power > maxFactors || power != std::floor(power))
    return {};
  for (int factors = 1; factors < static_cast<int>(power); ++factors)
    product = MathOp::create(builder, op.getType(), MathKind::Mul,
                             ValueRange{product, x});
  return product;
}

static Value expandReduction(ImplicitLocOpBuilder &builder, ReduceOp op) {
  SmallVector<int64_t> shape(op.getInput().getType().getShape());
  for (int64_t axis : op.getAxes())
    shape[axis] = 1;
  return reshape(builder,
                 ReduceOp::create(builder, op.getType().clone(shape),
                                  op.getKind(), op.getInput(), op.getAxes()),
                 op.getType().getShape());
}

void kernel::expand(Operation *op) {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  Value result;
  if (auto norm = dyn_cast<qfuse::NormalizeOp>(op);
      norm && (norm.getGain() || norm.getGroups()))
    result = expandNorm(builder, norm);
  else if (auto math = dyn_cast<MathOp>(op);
           math && math.getKind() == MathKind::Pow)
    result = expandPower(builder, math);
  else if (auto reduce = dyn_cast<ReduceOp>(op); reduce && reduce.getDropAxes())
    result = expandReduction(builder, reduce);
  if (!result)
    return;
  op->getResult(0).replaceAllUsesWith(result);
  op->erase();
}
