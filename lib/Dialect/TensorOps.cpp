// The shapes and constraints of reductions and indexing.

#include "Shapes.h"
#include "mlir/Dialect/Traits.h"
#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Dialect/Ops.h"

using namespace mlir;
using namespace qfuse;

static ArrayRef<int64_t> getShape(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getShape();
}

static std::optional<Shape> broadcast(ValueRange tensors) {
  Shape shape;
  for (Value tensor : tensors)
    if (!OpTrait::util::getBroadcastedShape(Shape(shape), getShape(tensor),
                                            shape))
      return std::nullopt;
  return shape;
}

static LogicalResult
inferBroadcast(std::optional<Location> location, ValueRange tensors,
               SmallVectorImpl<ShapedTypeComponents> &shapes) {
  std::optional<Shape> shape = broadcast(tensors);
  if (!shape)
    return emitOptionalError(location, "its operands do not broadcast");
  shapes.emplace_back(*shape);
  return success();
}

LogicalResult MathOp::inferReturnTypeComponents(
    MLIRContext *, std::optional<Location> location, Adaptor adaptor,
    SmallVectorImpl<ShapedTypeComponents> &shapes) {
  if (!llvm::all_of(adaptor.getInputs(), hasRank)) {
    shapes.emplace_back();
    return success();
  }
  return inferBroadcast(location, adaptor.getInputs(), shapes);
}

LogicalResult ReduceOp::inferReturnTypeComponents(
    MLIRContext *, std::optional<Location> location, Adaptor adaptor,
    SmallVectorImpl<ShapedTypeComponents> &shapes) {
  Shape shape(getShape(adaptor.getInput()));
  int64_t last = -1;
  for (int64_t axis : adaptor.getAxes()) {
    if (axis <= std::exchange(last, axis) || axis >= std::ssize(shape))
      return emitOptionalError(location, "(C1) needs axes that exist and rise");
    shape[axis] = 1;
  }
  if (adaptor.getDropAxes())
    for (int64_t axis : llvm::reverse(adaptor.getAxes()))
      shape.erase(shape.begin() + axis);
  shapes.emplace_back(shape);
  return success();
}

LogicalResult ReduceOp::verify() {
  if (givesIndex() && getAxes().size() != 1)
    return emitOpError("(C1) needs one axis");
  Type wanted = givesIndex() ? IntegerType::get(getContext(), 64)
                             : getElementTypeOrSelf(getInput());
  if (getType().getElementType() != wanted)
    return emitOpError("(C2) must give ") << wanted;
  return success();
}

LogicalResult CumSumOp::verify() {
  if (getAxis() >= getShape(getInput()).size())
    return emitOpError("(C1) has no axis ") << getAxis();
  return success();
}

LogicalResult qfuse::NormalizeOp::verify() {
  NormAttr norm = getNorm();
  ArrayRef<int64_t> shape = getShape(getInput());
  if (norm.getFirst() > norm.getLast() || norm.getLast() >= shape.size())
    return emitOpError("(C1) needs axes that exist");
  int64_t groups = getGroups().value_or(0);
  if (groups && (norm.getKind() != NormKind::Layer || norm.getFirst() != 1 ||
                 norm.getLast() + 1 != shape.size() || shape[1] <= 0 ||
                 shape[1] % groups != 0))
    return emitOpError("(C3) needs a layer norm from axis 1 to the last, and "
                       "groups that divide axis 1");
  auto fits = [&](Value parameter) {
    ArrayRef<int64_t> own = getShape(parameter);
    if (groups)
      return own == shape.slice(1, 1);
    return own.size() <= shape.size() &&
           llvm::equal(
               own, shape.take_back(own.size()),
               [](int64_t a, int64_t b) { return a == 1 || agree(a, b); });
  };
  if ((getBias() && !getGain()) || (getGain() && norm.isSoftmax()) ||
      !llvm::all_of(getOperands().drop_front(), fits))
    return emitOpError("(C2) cannot take this gain and bias");
  return success();
}

LogicalResult TopKOp::verify() {
  Shape from(getShape(getInput())), to(getType().getShape());
  if (getAxis() >= from.size() || from.size() != to.size() ||
      std::exchange(to[getAxis()], from[getAxis()]) > from[getAxis()] ||
      from != to)
    return emitOpError(
        "(C1) needs a result like its input, or shorter along its axis");
  return success();
}

LogicalResult GatherOp::inferReturnTypeComponents(
    MLIRContext *, std::optional<Location> location, Adaptor adaptor,
    SmallVectorImpl<ShapedTypeComponents> &shapes) {
  return inferBroadcast(location, adaptor.getIndices(), shapes);
}

LogicalResult GatherOp::verify() {
  if (getIndices().empty() ||
      getIndices().size() != getShape(getInput()).size())
    return emitOpError("(C1) needs indices for each axis");
  Grid grid = Grid::of(getType());
  if (getElementTypeOrSelf(getInput()) != getType().getElementType() ||
      (grid && !grid.isPerTensor()))
    return emitOpError(
        "(C2) must keep its input's elements, with at most one scale");
  return success();
}

LogicalResult ScatterOp::verify() {
  if (getIndices().size() != getShape(getInput()).size() ||
      broadcast(getOperands().drop_front()) != Shape(getShape(getUpdates())))
    return emitOpError(
        "(C1) needs indices for each axis, which broadcast to the updates");
  if (getElementTypeOrSelf(getUpdates()) != getType().getElementType())
    return emitOpError("(C2) needs updates of the input's type");
  using enum MathKind;
  if (!llvm::is_contained({Add, Max, Min, Mul}, getCombine().value_or(Add)))
    return emitOpError("(C3) cannot combine by that function");
  return success();
}
