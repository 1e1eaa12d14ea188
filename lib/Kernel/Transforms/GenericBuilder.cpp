// Reads, loops and scalar functions inside a generic kernel.

#include "GenericBuilder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::kernel;

GenericBuilder::GenericBuilder(GenericOp op)
    : ImplicitLocOpBuilder(op.getLoc(), op.getContext()), op(op) {
  Block *body = op.getBody();
  setInsertionPoint(body, body->mightHaveTerminator() ? std::prev(body->end())
                                                      : body->end());
}

Value GenericBuilder::build(Operation *before, RankedTensorType result,
                            function_ref<Value(GenericBuilder &)> body) {
  OpBuilder outside(before);
  auto op = GenericOp::create(outside, before->getLoc(), result, ValueRange());
  Block &block = op.getRegion().emplaceBlock();
  for (int64_t axis = 0; axis < result.getRank(); ++axis)
    block.addArgument(outside.getI32Type(), op.getLoc());
  GenericBuilder builder(op);
  kernel::YieldOp::create(builder, body(builder));
  return op;
}

Value GenericBuilder::getInt(int64_t value) {
  return arith::ConstantIntOp::create(*this, value, 32);
}

Value GenericBuilder::read(Value tensor, ValueRange index) {
  size_t number = llvm::find(op.getInputs(), tensor) - op.getInputs().begin();
  if (number == op.getInputs().size()) {
    op.getInputsMutable().append(tensor);
    op.getBody()->addArgument(tensor.getType(), tensor.getLoc());
  }
  ArrayRef<int64_t> shape = cast<ShapedType>(tensor.getType()).getShape();
  Values own;
  for (auto [extent, at] :
       llvm::zip_equal(shape, index.take_back(shape.size())))
    own.push_back(extent == 1 ? getInt(0) : at);
  return ReadOp::create(*this, getScalarType(tensor.getType()),
                        op.getTensors()[number], own);
}

Value GenericBuilder::apply(MathKind kind, ValueRange scalars, Type element) {
  element = element ? element : getI32Type();
  return MathOp::buildScalar(*this, kind, scalars, element, element);
}

GenericBuilder::Values
GenericBuilder::loop(ArrayRef<int64_t> extents, ValueRange carried,
                     function_ref<Values(ValueRange, ValueRange)> body) {
  if (extents.empty())
    return body({}, carried);
  Value begin = getInt(0), end = getInt(extents.front()), step = getInt(1);
  auto outer = scf::ForOp::create(*this, begin, end, step, carried);
  InsertionGuard guard(*this);
  setInsertionPointToStart(outer.getBody());
  scf::YieldOp::create(*this,
                       loop(extents.drop_front(), outer.getRegionIterArgs(),
                            [&](ValueRange inner, ValueRange values) {
                              Values index{outer.getInductionVar()};
                              llvm::append_range(index, inner);
                              return body(index, values);
                            }));
  return outer.getResults();
}
