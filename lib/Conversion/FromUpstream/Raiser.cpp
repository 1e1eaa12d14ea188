// Building the dialect's ops for an op of another dialect.

#include "Raiser.h"

#include "mlir/Dialect/Traits.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace qfuse;

bool qfuse::isRaisableElement(Type element) {
  return element.isF32() ||
         (element.isSignlessInteger() &&
          llvm::is_contained({1U, 8U, 16U, 32U, 64U},
                             element.getIntOrFloatBitWidth()));
}

bool qfuse::isRaisable(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && !tensor.getEncoding() &&
         isRaisableElement(tensor.getElementType()) &&
         !llvm::is_contained(tensor.getShape(), 0) &&
         (tensor.getRank() == 0 ||
          ShapedType::isStaticShape(tensor.getShape().drop_front()));
}

Value Raiser::fold(Operation *op) {
  auto mayBeWeight = [](Value operand) {
    ArrayRef<int64_t> shape = getTensorType(operand).getShape();
    return matchPattern(operand, m_Constant()) &&
           std::ssize(shape) - llvm::count(shape, 1) > 1;
  };
  SmallVector<Value> folded;
  if (llvm::any_of(op->getOperands(), mayBeWeight) ||
      failed(rewriter.tryFold(op, folded)) || folded.empty())
    return op->getResult(0);
  rewriter.eraseOp(op);
  return folded.front();
}

Value Raiser::getConstant(TypedAttr scalar) {
  auto type = RankedTensorType::get({}, scalar.getType());
  if (auto real = dyn_cast<FloatAttr>(scalar))
    return createConstant(rewriter, location, type,
                          ArrayRef(real.getValue().convertToFloat()));
  int64_t whole = cast<IntegerAttr>(scalar).getValue().getZExtValue();
  return createConstant(rewriter, location, type, ArrayRef(whole));
}

Value Raiser::apply(MathKind kind, ValueRange operands, Type element) {
  Shape shape;
  for (Value operand : operands)
    OpTrait::util::getBroadcastedShape(
        Shape(shape), getTensorType(operand).getShape(), shape);
  if (!element)
    element = MathOp::givesBooleans(kind)
                  ? rewriter.getI1Type()
                  : getTensorType(operands.back()).getElementType();
  auto type = RankedTensorType::get(shape, element);
  if (element.isF32() && kind == MathKind::Add)
    return create<AddOp>(type, operands);
  if (element.isF32() && kind == MathKind::Sub)
    return create<SubOp>(type, operands);
  if (element.isF32() && kind == MathKind::Mul)
    return create<MulOp>(type, operands);
  if (element.isF32() && kind == MathKind::Div)
    return create<DivOp>(type, operands);
  return create<MathOp>(type, kind, operands);
}

Value Raiser::reshape(Value tensor, ArrayRef<int64_t> shape) {
  RankedTensorType type = getTensorType(tensor);
  return type.getShape() == shape
             ? tensor
             : create<ReshapeOp>(type.clone(shape), tensor);
}

Value Raiser::transpose(Value tensor, ArrayRef<int64_t> order) {
  RankedTensorType type = getTensorType(tensor);
  return llvm::is_sorted(order)
             ? tensor
             : create<TransposeOp>(
                   type.clone(applyPermutation(type.getShape(), order)), tensor,
                   order);
}

Value Raiser::reduce(ReduceKind kind, Value tensor, ArrayRef<int64_t> axes) {
  Shape shape(getTensorType(tensor).getShape());
  for (int64_t axis : axes)
    shape[axis] = 1;
  return create<ReduceOp>(getTensorType(tensor).clone(shape), kind, tensor,
                          axes);
}
