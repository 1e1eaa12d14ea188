// The patterns for the ops of linalg and tensor.

#include "LoopNest.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "qfuse/Conversion/FromUpstream/Passes.h"

using namespace mlir;
using namespace qfuse;

namespace {
struct RaiseLinalgOp final : OpInterfaceRewritePattern<linalg::LinalgOp> {
  using Base::Base;

  LogicalResult matchAndRewrite(linalg::LinalgOp op,
                                PatternRewriter &rewriter) const override {
    if (!hasRaisableTensors(op))
      return rewriter.notifyMatchFailure(
          op, "it has tensors that the dialect does not take");
    return op.getNumReductionLoops() == 0 ? raiseElementwise(op, rewriter)
                                          : raiseReduction(op, rewriter);
  }
};
} // namespace

template <typename Op>
static LogicalResult raiseReshape(Op op, PatternRewriter &rewriter) {
  Value input = op.getSrc();
  if (!isRaisable(input.getType()) || !isRaisable(op.getType()) ||
      getTensorType(input).hasStaticShape() != op.getType().hasStaticShape() ||
      input.getDefiningOp<tensor::EmptyOp>() ||
      input.getDefiningOp<linalg::FillOp>())
    return failure();
  rewriter.replaceOp(
      op, Raiser(rewriter, op).reshape(input, op.getType().getShape()));
  return success();
}

static LogicalResult raisePad(tensor::PadOp op, PatternRewriter &rewriter) {
  Value fill = op.getConstantPaddingValue();
  FloatAttr number;
  Shape pads(op.getStaticLow());
  llvm::append_range(pads, op.getStaticHigh());
  if (!isRaisable(op.getSourceType()) || !isRaisable(op.getType()) || !fill ||
      op.getSourceType().hasStaticShape() != op.getType().hasStaticShape() ||
      !matchPattern(fill, m_Constant(&number)) || number.getValue().isNaN() ||
      llvm::any_of(pads, [](int64_t pad) { return pad < 0; }))
    return rewriter.notifyMatchFailure(
        op, "it does not add fixed amounts of one float");
  rewriter.replaceOpWithNewOp<PadOp>(op, op.getType(), op.getSource(), pads,
                                     PadMode::Constant, number.getValue());
  return success();
}

static LogicalResult raiseConcat(tensor::ConcatOp op,
                                 PatternRewriter &rewriter) {
  auto suits = [&](Type type) {
    return isRaisable(type) && cast<ShapedType>(type).hasStaticShape() ==
                                   op.getType().hasStaticShape();
  };
  if (!suits(op.getType()) || !llvm::all_of(op->getOperandTypes(), suits))
    return failure();
  rewriter.replaceOpWithNewOp<ConcatOp>(op, op.getType(), op.getInputs(),
                                        op.getDim());
  return success();
}

void qfuse::populateLinalgToQFusePatterns(RewritePatternSet &patterns) {
  patterns.add<RaiseLinalgOp>(patterns.getContext());
  patterns.add(raiseReshape<tensor::CollapseShapeOp>)
      .add(raiseReshape<tensor::ExpandShapeOp>);
  patterns.add(raisePad).add(raiseConcat);
}
