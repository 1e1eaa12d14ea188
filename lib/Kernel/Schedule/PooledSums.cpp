// max_pool(epilogue(sums)) -> epilogue(max_pool(sums)).

#include "PooledSums.h"

#include "Destinations.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/PatternMatch.h"
#include "qfuse/Dialect/Constants.h"

using namespace mlir;
using namespace qfuse;

/// Whether `scalar`, in the epilogue of `conv`, is a constant that is nowhere
/// below zero.
static bool isNeverNegative(kernel::ConvOp conv, Value scalar) {
  if (APFloat constant(0.F); matchPattern(scalar, m_ConstantFloat(&constant)))
    return !constant.isNegative();
  auto argument = dyn_cast<BlockArgument>(scalar);
  return argument &&
         llvm::all_of(
             *readFloats(conv.getExtraInputs()[argument.getArgNumber() - 1]),
             [](float each) { return each >= 0; });
}

bool cuda::hasRisingEpilogue(kernel::ConvOp conv) {
  if (!llvm::all_of(conv.getExtraInputs(), [&](Value extra) {
        return isColumnConstant(extra, conv, 1);
      }))
    return false;
  // With one use at each step, no other operand depends on the sum.
  Value value = conv.getBody()->getArgument(0);
  while (value.hasOneUse() && value.use_begin()->getOperandNumber() == 0) {
    Operation *op = *value.user_begin();
    if (isa<kernel::YieldOp>(op))
      return true;
    if (isa<arith::MulFOp, math::FmaOp>(op)
            ? !isNeverNegative(conv, op->getOperand(1))
            : !isa<arith::AddFOp, arith::MaxNumFOp, arith::MinNumFOp,
                   arith::SIToFPOp, kernel::RoundOp>(op))
      return false;
    value = op->getResult(0);
  }
  return false;
}

void cuda::poolSums(kernel::ConvOp conv, kernel::MaxPoolOp pool) {
  Block *from = conv.getBody(), *to = pool.getBody();
  Operation *yield = from->getTerminator();
  to->getArgument(0).replaceAllUsesWith(yield->getOperand(0));
  to->getOperations().splice(to->begin(), from->getOperations(), from->begin(),
                             yield->getIterator());
  Value sum = from->getArgument(0);
  to->getArgument(0).setType(sum.getType());
  sum.replaceAllUsesWith(to->getArgument(0));
  yield->setOperands(sum);
  for (BlockArgument extra : from->getArguments().drop_front())
    extra.replaceAllUsesWith(to->addArgument(extra.getType(), extra.getLoc()));
  from->eraseArguments(1, from->getNumArguments() - 1);
  pool.getExtraInputsMutable().append(conv.getExtraInputs());
  conv.getExtraInputsMutable().clear();
  Value result = conv.getResult(0);
  result.setType(cast<ShapedType>(result.getType()).clone(sum.getType()));
}
