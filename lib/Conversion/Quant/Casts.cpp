// Swaps casts in a plain walk. A pattern driver would fold upstream's away.

#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Conversion/Quant/Passes.h"
#include "qfuse/Dialect/Ops.h"

namespace qfuse {
#define GEN_PASS_DEF_CONVERTFROMQUANTPASS
#define GEN_PASS_DEF_CONVERTTOQUANTPASS
#include "qfuse/Conversion/Quant/Passes.h.inc"
} // namespace qfuse

using namespace mlir;
using namespace qfuse;

/// Whether the casts of both dialects take `type`.
static bool isCommon(Type type) {
  Grid grid = Grid::of(type);
  if (!grid)
    return getElementTypeOrSelf(type).isF32();
  return isa<TensorType>(type) && grid.getType().getStorageType().isInteger();
}

template <typename From, typename To>
static void replaceCasts(ModuleOp module) {
  IRRewriter rewriter(module.getContext());
  module.walk([&](From op) {
    Value input = op.getInput();
    if (!isCommon(input.getType()) || !isCommon(op.getType()) ||
        !Grid::of(input) == !Grid::of(op.getType()))
      return;
    rewriter.setInsertionPoint(op);
    auto cast = To::create(rewriter, op.getLoc(), op.getType(), input);
    cast->setDiscardableAttrs(op->getDiscardableAttrDictionary());
    rewriter.replaceOp(op, cast);
  });
}

namespace {
struct ConvertFromQuant final
    : qfuse::impl::ConvertFromQuantPassBase<ConvertFromQuant> {
  void runOnOperation() override {
    replaceCasts<quant::QuantizeCastOp, QuantizeOp>(getOperation());
    replaceCasts<quant::DequantizeCastOp, DequantizeOp>(getOperation());
  }
};

struct ConvertToQuant final
    : qfuse::impl::ConvertToQuantPassBase<ConvertToQuant> {
  void runOnOperation() override {
    replaceCasts<QuantizeOp, quant::QuantizeCastOp>(getOperation());
    replaceCasts<DequantizeOp, quant::DequantizeCastOp>(getOperation());
  }
};
} // namespace
