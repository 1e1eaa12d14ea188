// Each method builds one op, or a few that move data.

#include "Expression.h"

#include "mlir/Dialect/Traits.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "qfuse/Dialect/Constants.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::raising;

static Shape broadcastShapes(ArrayRef<Expr> tensors) {
  Shape shape;
  for (const Expr &tensor : tensors)
    if (!OpTrait::util::getBroadcastedShape(Shape(shape), tensor.getShape(),
                                            shape))
      return tensors.front().getShape();
  return shape;
}

static SmallVector<Value> getValues(ArrayRef<Expr> tensors) {
  return llvm::map_to_vector(tensors, std::mem_fn(&Expr::get));
}

Expr Expr::number(double scalar) const {
  if (isFloat())
    return floats(static_cast<float>(scalar), {});
  auto whole = static_cast<int64_t>(scalar);
  return {*builder, createConstant(*builder, builder->getLoc(),
                                   getType().clone(Shape()), ArrayRef(whole))};
}

Expr Expr::floats(ArrayRef<float> elements, ArrayRef<int64_t> shape) const {
  Type element = isFloat() ? getElement() : builder->getF32Type();
  return {*builder,
          createConstant(*builder, builder->getLoc(),
                         RankedTensorType::get(shape, element), elements)};
}

Expr Expr::indices(ArrayRef<int64_t> elements, ArrayRef<int64_t> shape) const {
  return {*builder,
          createConstant(*builder, builder->getLoc(),
                         RankedTensorType::get(shape, builder->getI32Type()),
                         elements)};
}

static Shape getShapeAlong(int64_t extent, int64_t axis, int64_t rank) {
  Shape shape(rank, 1);
  shape[axis] = extent;
  return shape;
}

Expr Expr::iota(int64_t extent, int64_t axis, int64_t rank) const {
  return indices(llvm::to_vector(llvm::seq(extent)),
                 getShapeAlong(extent, axis, rank));
}

Expr Expr::apply(MathKind kind, ArrayRef<Term> others) const {
  SmallVector<Expr> operands{*this};
  for (const Term &other : others)
    operands.push_back(other.beside(*this));
  Type element = MathOp::givesBooleans(kind) ? builder->getI1Type()
                                             : operands.back().getElement();
  return build<MathOp>(
      RankedTensorType::get(broadcastShapes(operands), element), kind,
      getValues(operands));
}

Expr Expr::apply(MathKind kind, const Term &other) const {
  return apply(kind, ArrayRef(other));
}

Expr Expr::cast(Type element) const {
  return element == getElement()
             ? *this
             : build<MathOp>(getType().clone(element), MathKind::Cast,
                             ValueRange(value));
}

Expr Expr::select(const Term &yes, const Term &no) const {
  return apply(MathKind::Select, {yes.beside(no), no.beside(yes)});
}

Expr Expr::clamp(const Term &low, const Term &high) const {
  return apply(MathKind::Max, low).apply(MathKind::Min, high);
}

Expr Expr::reduce(ReduceKind kind, ArrayRef<int64_t> axes) const {
  Shape shape = getShape();
  for (int64_t axis : axes)
    shape[axis] = 1;
  if (kind >= ReduceKind::ArgMax)
    return build<ReduceOp>(RankedTensorType::get(shape, builder->getI64Type()),
                           kind, value, axes);
  return shape == getShape()
             ? *this
             : build<ReduceOp>(getType().clone(shape), kind, value, axes);
}

Expr Expr::reshape(ArrayRef<int64_t> shape) const {
  if (getType().getShape() == shape)
    return *this;
  // A gather is simpler if it sees that its indices are constants.
  if (auto constant = value.getDefiningOp<ConstantOp>();
      constant && !Grid::of(value) && llvm::product_of(shape) == size()) {
    SmallVector<char> scratch;
    return {*builder, ConstantOp::create(*builder, getType().clone(shape),
                                         constant.getBytes(scratch))};
  }
  return build<ReshapeOp>(getType().clone(shape), value);
}

Expr Expr::along(int64_t axis, int64_t rank) const {
  return reshape(getShapeAlong(size(), axis, rank));
}

Expr Expr::transpose(ArrayRef<int64_t> permutation) const {
  if (llvm::is_sorted(permutation))
    return *this;
  return build<TransposeOp>(
      getType().clone(applyPermutation(getShape(), permutation)), value,
      permutation);
}

Expr Expr::matmul(const Expr &other) const {
  Shape shape;
  OpTrait::util::getBroadcastedShape(getType().getShape().drop_back(2),
                                     other.getType().getShape().drop_back(2),
                                     shape);
  shape.append({getShape().end()[-2], other.getShape().back()});
  return build<MatMulOp>(getType().clone(shape),
                         SmallVector<Value>{value, other.get()});
}

Expr Expr::gather(ArrayRef<Expr> indices) const {
  return build<GatherOp>(getType().clone(broadcastShapes(indices)), value,
                         getValues(indices));
}

SmallVector<Expr> Expr::getIdentity() const {
  return llvm::map_to_vector(llvm::seq(getRank()), [&](int64_t axis) {
    return iota(getExtent(axis), axis, getRank());
  });
}

Expr Expr::take(int64_t axis, const Expr &indices) const {
  SmallVector<Expr> all = getIdentity();
  all[axis] = indices.along(axis, getRank());
  return gather(all);
}

Expr Expr::take(int64_t axis, ArrayRef<int64_t> list) const {
  return llvm::equal(list, llvm::seq(getExtent(axis)))
             ? *this
             : take(axis, indices(list, std::ssize(list)));
}

Expr Expr::slice(int64_t axis, int64_t begin, int64_t count,
                 int64_t step) const {
  return take(axis, llvm::map_to_vector(llvm::seq(count), [&](int64_t i) {
                return begin + i * step;
              }));
}

Expr Expr::broadcast(ArrayRef<int64_t> shape) const {
  Shape own(std::max<int64_t>(std::ssize(shape) - getRank(), 0), 1);
  llvm::append_range(own, getShape());
  Expr result = reshape(own);
  if (ArrayRef(own) == shape || own.size() != shape.size())
    return result;
  SmallVector<Expr> all = result.getIdentity();
  for (auto [axis, extent] : llvm::enumerate(shape))
    if (own[axis] == 1)
      all[axis] =
          indices(Shape(extent), getShapeAlong(extent, axis, shape.size()));
  return result.gather(all);
}

Expr Expr::concat(ArrayRef<Expr> parts, int64_t axis) {
  const Expr &first = parts.front();
  Shape shape = first.getShape();
  for (const Expr &part : parts.drop_front())
    shape[axis] += part.getRank() > axis ? part.getExtent(axis) : 0;
  return parts.size() == 1 ? first
                           : first.build<ConcatOp>(first.getType().clone(shape),
                                                   getValues(parts), axis);
}
