// What each kernel asks of the operands that it reduces.

#include "mlir/Dialect/Traits.h"
#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Kernel/IR/Ops.h"

using namespace mlir;
using namespace qfuse;

using Shape = SmallVector<int64_t>;

static ArrayRef<int64_t> getShape(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getShape();
}

static LogicalResult expectShape(Operation *op, ArrayRef<int64_t> shape) {
  if (op->getNumResults() > 0 && getShape(op->getResult(0)) == shape)
    return success();
  return op->emitOpError("(C5) must give the shape ")
         << RankedTensorType::get(shape, Float32Type::get(op->getContext()));
}

static LogicalResult verifyFactors(Operation *op) {
  Value input = op->getOperand(0), weight = op->getOperand(1);
  Grid grid = Grid::of(input);
  if (grid ? grid.isPerTensor() && grid.getStorage().bits == 8 &&
                 Grid::of(weight)
           : getElementTypeOrSelf(input).isF32() &&
                 getElementTypeOrSelf(weight).isF32())
    return success();
  return op->emitOpError("(C6) needs two tensors of f32, or 8-bit codes with "
                         "one scale and a weight of codes");
}

/// The shape of the input, with the number of windows on each spatial axis.
static FailureOr<Shape> countWindows(Operation *op, WindowAttr window) {
  Shape shape(getShape(op->getOperand(0)));
  if (shape.size() != window.getRank() + 2 ||
      ShapedType::isDynamicShape(ArrayRef(shape).drop_front()))
    return op->emitOpError(
        "(C5) needs an input with two axes more than its window");
  for (auto [axis, extent] : llvm::enumerate(llvm::drop_begin(shape, 2)))
    extent = std::max<int64_t>(window.getCount(axis, extent), 0);
  return shape;
}

template <typename Op>
static LogicalResult verifyConvolution(Op op) {
  constexpr bool isTransposed = std::is_same_v<Op, kernel::ConvTransposeOp>;
  WindowAttr window = op.getWindow();
  FailureOr<Shape> shape = countWindows(op, window);
  if (failed(shape) || failed(verifyFactors(op)))
    return failure();
  ArrayRef<int64_t> weight = getShape(op.getWeight());
  int64_t groups = op.getGroups();
  if (weight.size() != shape->size() || ShapedType::isDynamicShape(weight) ||
      weight.drop_front(2) != window.getKernel() || weight[0] % groups != 0 ||
      (*shape)[1] != (isTransposed ? weight[0] : weight[1] * groups))
    return op.emitOpError(
        "(C5) has a weight that does not fit its input, window and groups");
  (*shape)[1] = isTransposed ? weight[1] * groups : weight[0];
  // The result's extents say how far a transposed convolution is padded.
  if (isTransposed && op->getNumResults() > 0)
    for (auto [extent, own] :
         llvm::drop_begin(llvm::zip(*shape, getShape(op->getResult(0))), 2))
      extent = own;
  return expectShape(op, *shape);
}

LogicalResult kernel::ConvOp::verify() { return verifyConvolution(*this); }

LogicalResult kernel::ConvTransposeOp::verify() {
  return verifyConvolution(*this);
}

LogicalResult kernel::MatMulOp::verify() {
  Shape lhs(getShape(getInput())), rhs(getShape(getWeight())), matrix, shape;
  if (lhs.empty() || rhs.size() < 1U + getTransposeWeight())
    return emitOpError("(C5) needs an axis to sum over");
  if (getTransposeWeight())
    std::swap(rhs.end()[-1], rhs.end()[-2]);
  int64_t depth = lhs.pop_back_val();
  if (!lhs.empty())
    matrix.push_back(lhs.pop_back_val());
  if (rhs.size() > 1)
    matrix.push_back(rhs.pop_back_val());
  if (rhs.pop_back_val() != depth ||
      !OpTrait::util::getBroadcastedShape(lhs, rhs, shape))
    return emitOpError("(C5) has a weight that does not fit its input");
  shape.append(matrix);
  return success(succeeded(verifyFactors(*this)) &&
                 succeeded(expectShape(*this, shape)));
}

LogicalResult kernel::NormalizeOp::verify() {
  Grid grid = Grid::of(getInput());
  if (getNorm().getFirst() != getNorm().getLast() ||
      getNorm().getLast() >= getInput().getType().getRank())
    return emitOpError("(C5) needs a norm along one of its input's axes");
  if (grid ? !grid.isPerTensor() : !getElementTypeOrSelf(getInput()).isF32())
    return emitOpError("(C6) needs f32, or codes with one scale");
  return expectShape(*this, getShape(getInput()));
}

static LogicalResult verifyPool(Operation *op, WindowAttr window) {
  FailureOr<Shape> shape = countWindows(op, window);
  return failed(shape) ? failure() : expectShape(op, *shape);
}

LogicalResult kernel::MaxPoolOp::verify() {
  return verifyPool(*this, getWindow());
}
LogicalResult kernel::SumPoolOp::verify() {
  return verifyPool(*this, getWindow());
}

LogicalResult kernel::GatherOp::verify() {
  Shape shape(getShape(getInput()));
  if (getIndices().size() != shape.size())
    return emitOpError("needs a list of indices for each axis");
  for (auto [axis, extent] : llvm::enumerate(shape)) {
    ArrayRef<int64_t> list = getIndicesAlong(axis);
    for (int64_t index : list)
      if (index < 0 || index >= extent)
        return emitOpError("has the index ")
               << index << " on an axis of extent " << extent;
    extent = list.empty() ? extent : list.size();
  }
  if (getType() != getInput().getType().clone(shape))
    return emitOpError("must give ") << getInput().getType().clone(shape);
  return success();
}

LogicalResult kernel::RoundOp::verify() {
  return getMin() <= getMax() ? success() : emitOpError("needs min <= max");
}
