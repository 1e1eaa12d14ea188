// The bodies of kernels, in upstream's scalar ops.

#include "TensorBuilder.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace qfuse;
using Values = TensorBuilder::Values;

static Value lowerRound(TensorBuilder &builder, kernel::RoundOp op,
                        const IRMapping &scalars) {
  Type real = builder.getF32Type();
  Value zeroPoint = scalars.lookup(op.getZeroPoint());
  Value code = arith::AddFOp::create(
      builder,
      math::RoundEvenOp::create(builder, scalars.lookup(op.getInput())),
      arith::SIToFPOp::create(builder, real, zeroPoint));
  code = arith::MaxNumFOp::create(builder, code,
                                  builder.getScalar(real, op.getMin()));
  code = arith::MinNumFOp::create(builder, code,
                                  builder.getScalar(real, op.getMax()));
  return arith::FPToSIOp::create(builder, zeroPoint.getType(), code);
}

/// Copies the ops of a kernel's region, given its arguments in `scalars`.
static void lowerScalars(TensorBuilder &builder, Block &body,
                         IRMapping &scalars) {
  auto lookUp = [&](ValueRange values) -> Values {
    return llvm::map_to_vector(
        values, [&](Value value) { return scalars.lookup(value); });
  };
  for (Operation &op : body.without_terminator()) {
    if (auto round = dyn_cast<kernel::RoundOp>(op)) {
      scalars.map(round.getResult(), lowerRound(builder, round, scalars));
    } else if (auto narrow = dyn_cast<kernel::RoundFloat8Op>(op)) {
      scalars.map(
          narrow.getResult(),
          kernel::RoundFloat8Op::expand(
              builder, scalars.lookup(narrow.getInput()), narrow.getFormat()));
    } else if (auto read = dyn_cast<kernel::ReadOp>(op)) {
      Values index = lookUp(read.getIndices());
      for (Value &at : index)
        at = arith::IndexCastOp::create(builder, builder.getIndexType(), at);
      Value element = tensor::ExtractOp::create(
          builder, scalars.lookup(read.getTensor()), index);
      scalars.map(read.getResult(),
                  builder.widen(element, read.getTensor().getType()));
    } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
      Values given = lookUp(loop.getOperands());
      auto own = scf::ForOp::create(builder, given[0], given[1], given[2],
                                    ArrayRef(given).drop_front(3));
      OpBuilder::InsertionGuard guard(builder);
      builder.setInsertionPointToStart(own.getBody());
      scalars.map(loop.getBody()->getArguments(),
                  own.getBody()->getArguments());
      lowerScalars(builder, *loop.getBody(), scalars);
      scf::YieldOp::create(builder, lookUp(loop.getYieldedValues()));
      scalars.map(loop.getResults(), own.getResults());
    } else if (isa<arith::MaxNumFOp, arith::MinNumFOp>(op)) {
      // These are the bounds of a clamp, which keeps a NaN.
      Values pair = lookUp(op.getOperands());
      scalars.map(op.getResult(0),
                  isa<arith::MaxNumFOp>(op)
                      ? Value(arith::MaximumFOp::create(builder, pair))
                      : Value(arith::MinimumFOp::create(builder, pair)));
    } else {
      builder.clone(op, scalars);
    }
  }
}

Values qfuse::lowerBody(TensorBuilder &builder, Block &body, IRMapping &scalars,
                        TypeRange stored) {
  lowerScalars(builder, body, scalars);
  Values results;
  for (auto [value, type] :
       llvm::zip_equal(body.getTerminator()->getOperands(), stored)) {
    Value &element = results.emplace_back(scalars.lookup(value));
    if (element.getType() != type && type.isF16())
      element = arith::TruncFOp::create(builder, type, element);
    else if (element.getType() != type)
      element = arith::TruncIOp::create(builder, type, element);
  }
  return results;
}
