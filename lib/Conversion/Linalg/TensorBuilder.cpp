// Generic ops, reshapes and slices.

#include "TensorBuilder.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace qfuse;
using utils::IteratorType;

TensorBuilder::Indices TensorBuilder::getLoops(unsigned count) {
  return llvm::map_to_vector(
      llvm::seq(count), [&](unsigned loop) { return getAffineDimExpr(loop); });
}

TensorBuilder::Access TensorBuilder::broadcast(Value tensor,
                                               ArrayRef<AffineExpr> loops) {
  Shape shape = getShape(tensor);
  Access access{tensor};
  for (auto [extent, loop] :
       llvm::zip_equal(shape, loops.take_back(shape.size())))
    access.indices.push_back(extent == 1 ? getAffineConstantExpr(0) : loop);
  return access;
}

Value TensorBuilder::getScalar(Type type, double value) {
  return arith::ConstantOp::create(
      *this, isa<FloatType>(type)
                 ? TypedAttr(getFloatAttr(type, value))
                 : getIntegerAttr(type, APInt(type.getIntOrFloatBitWidth(),
                                              static_cast<int64_t>(value), true,
                                              true)));
}

TensorBuilder::Shape qfuse::getChannelsLastOrder(size_t rank) {
  auto order = llvm::to_vector(llvm::seq<int64_t>(rank));
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Value TensorBuilder::getEmpty(ArrayRef<int64_t> shape, Type element) {
  Values extents;
  if (ShapedType::isDynamicShape(shape)) {
    assert(batched && "a dynamic extent comes from an operand");
    extents.push_back(tensor::DimOp::create(*this, batched, 0));
  }
  return tensor::EmptyOp::create(*this, shape, element, extents);
}

Value TensorBuilder::getFilled(ArrayRef<int64_t> shape, Value element) {
  return linalg::FillOp::create(*this, element,
                                getEmpty(shape, element.getType()))
      .getResult(0);
}

static TensorBuilder::Values
createGeneric(TensorBuilder &builder, ArrayRef<TensorBuilder::Access> inputs,
              ValueRange outputs, unsigned innerLoops,
              function_ref<TensorBuilder::Values(ValueRange)> body) {
  unsigned rank = TensorBuilder::getShape(outputs.front()).size();
  auto getMap = [&](ArrayRef<AffineExpr> indices) {
    return AffineMap::get(rank + innerLoops, 0, indices, builder.getContext());
  };
  SmallVector<Value> tensors;
  SmallVector<AffineMap> maps;
  for (const auto &[tensor, indices] : inputs) {
    tensors.push_back(tensor);
    maps.push_back(getMap(indices));
  }
  maps.append(outputs.size(), getMap(builder.getLoops(rank)));
  SmallVector<IteratorType> kinds(rank, IteratorType::parallel);
  kinds.append(innerLoops, IteratorType::reduction);
  return linalg::GenericOp::create(
             builder, outputs.getTypes(), tensors, outputs, maps, kinds,
             [&](OpBuilder &inside, Location, ValueRange elements) {
               OpBuilder::InsertionGuard guard(builder);
               builder.setInsertionPointToEnd(inside.getBlock());
               linalg::YieldOp::create(builder, body(elements));
             })
      .getResults();
}

TensorBuilder::Values
TensorBuilder::map(ArrayRef<int64_t> shape, TypeRange elements,
                   ValueRange inputs, function_ref<Values(ValueRange)> body) {
  auto accesses = llvm::map_to_vector(inputs, [&](Value input) {
    return broadcast(input, getLoops(shape.size()));
  });
  return map(shape, elements, ArrayRef(accesses), body);
}

TensorBuilder::Values
TensorBuilder::map(ArrayRef<int64_t> shape, TypeRange elements,
                   ArrayRef<Access> inputs,
                   function_ref<Values(ValueRange)> body) {
  Values outputs = llvm::map_to_vector(
      elements, [&](Type element) { return getEmpty(shape, element); });
  return createGeneric(*this, inputs, outputs, 0, [&](ValueRange all) {
    return body(all.take_front(inputs.size()));
  });
}

Value TensorBuilder::reduce(ArrayRef<int64_t> shape, ArrayRef<int64_t> inner,
                            Value initial, ArrayRef<Access> inputs,
                            function_ref<Value(Value, ValueRange)> body) {
  // This operand is never read. It gives the inner loops their bounds.
  SmallVector<Access> all(inputs);
  all.push_back({tensor::EmptyOp::create(*this, inner, initial.getType()),
                 Indices(llvm::drop_begin(getLoops(shape.size() + inner.size()),
                                          shape.size()))});
  return createGeneric(*this, all, getFilled(shape, initial), inner.size(),
                       [&](ValueRange elements) {
                         return Values{
                             body(elements.back(), elements.drop_back(2))};
                       })
      .front();
}

Value TensorBuilder::reshape(Value value, ArrayRef<int64_t> shape) {
  auto type = cast<RankedTensorType>(value.getType());
  if (type.getShape() == shape)
    return value;
  auto join = [](size_t rank) {
    return SmallVector<ReassociationIndices>(
        rank > 0, llvm::to_vector<2>(llvm::seq<int64_t>(rank)));
  };
  RankedTensorType result = type.clone(shape);
  if (type.hasStaticShape())
    if (std::optional groups = getReassociationIndicesForReshape(type, result))
      return type.getRank() > result.getRank()
                 ? Value(tensor::CollapseShapeOp::create(*this, result, value,
                                                         *groups))
                 : Value(tensor::ExpandShapeOp::create(*this, result, value,
                                                       *groups));
  // By way of one axis, or of none for one element.
  int64_t count =
      type.hasStaticShape() ? type.getNumElements() : ShapedType::kDynamic;
  bool isScalar = count == 1;
  RankedTensorType flat = type.clone(isScalar ? Shape() : Shape{count});
  if (flat != type)
    value = tensor::CollapseShapeOp::create(
        *this, flat, value, join(isScalar ? 0 : type.getRank()));
  if (flat.getShape() != shape)
    value = tensor::ExpandShapeOp::create(*this, type.clone(shape), value,
                                          join(isScalar ? 0 : shape.size()));
  return value;
}

Value TensorBuilder::transpose(Value value, ArrayRef<int64_t> order) {
  if (llvm::is_sorted(order))
    return value;
  Value empty = getEmpty(applyPermutation(getShape(value), order),
                         getElementTypeOrSelf(value));
  return linalg::TransposeOp::create(*this, value, empty, order)->getResult(0);
}

Value TensorBuilder::pad(Value value, ArrayRef<int64_t> before,
                         ArrayRef<int64_t> after, Value fill) {
  if (llvm::sum_of(before) + llvm::sum_of(after) == 0)
    return value;
  return tensor::PadOp::create(*this, Type(), value,
                               getAsIndexOpFoldResult(context, before),
                               getAsIndexOpFoldResult(context, after), fill);
}

Value TensorBuilder::spread(Value value, ArrayRef<int64_t> shape,
                            ArrayRef<int64_t> offsets, ArrayRef<int64_t> steps,
                            Value fill) {
  if (ArrayRef(getShape(value)) == shape)
    return value;
  return tensor::InsertSliceOp::create(
      *this, value, getFilled(shape, fill),
      getAsIndexOpFoldResult(context, offsets),
      tensor::getMixedSizes(*this, getLoc(), value),
      getAsIndexOpFoldResult(context, steps));
}

Value TensorBuilder::gather(Value value, ArrayRef<Shape> indices) {
  Shape shape = getShape(value);
  Values tables;
  for (auto [extent, list] : llvm::zip_equal(shape, indices)) {
    extent = list.empty() ? extent : list.size();
    tables.push_back(list.empty() ? Value()
                                  : arith::ConstantOp::create(
                                        *this, getIndexTensorAttr(list)));
  }
  return map(shape, getElementTypeOrSelf(value), ValueRange(), [&](ValueRange) {
    Values source;
    for (auto [axis, table] : llvm::enumerate(tables)) {
      Value index = linalg::IndexOp::create(*this, axis);
      source.push_back(table ? tensor::ExtractOp::create(*this, table, index)
                             : index);
    }
    return Values{tensor::ExtractOp::create(*this, value, source)};
  })[0];
}

Value TensorBuilder::widen(Value element, Type original) {
  if (element.getType().getIntOrFloatBitWidth() >= 32)
    return element;
  if (element.getType().isF16())
    return arith::ExtFOp::create(*this, getF32Type(), element);
  if (kernel::getStorage(original).isSigned)
    return arith::ExtSIOp::create(*this, getI32Type(), element);
  return arith::ExtUIOp::create(*this, getI32Type(), element);
}
