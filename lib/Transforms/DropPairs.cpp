// Removes quantizers from the middle of what the target would fuse.

#include "Editor.h"
#include "qfuse/Analysis/InnerPairs.h"
#include "qfuse/Dialect/Names.h"

namespace qfuse {
#define GEN_PASS_DEF_DROPPAIRSPASS
#include "qfuse/Transforms/Passes.h.inc"
} // namespace qfuse

using namespace mlir;
using namespace qfuse;

/// clamp(quantize(x)) -> quantize(clamp(x))
static void clampFirst(Editor editor, ClampOp clamp) {
  auto quantize = clamp.getInput().getDefiningOp<QuantizeOp>();
  if (!quantize || !quantize->hasOneUse() ||
      !editor.ledger.propose(EditKind::Exact,
                             {"drop-pair", clamp, {clamp, quantize}},
                             "the clamp now comes before the quantizer"))
    return;
  StringAttr codes = getId(clamp);
  Value floats = quantize.getInput();
  clamp->replaceAllUsesWith(quantize);
  clamp->moveBefore(quantize);
  clamp.getInputMutable().assign(floats);
  clamp.getResult().setType(cast<TensorType>(floats.getType()));
  quantize.getInputMutable().assign(clamp);
  setIds(clamp, deriveId(floats, "_clamped"));
  setIds(quantize, codes);
}

static void drop(Editor editor, InnerPair pair) {
  Value floats = pair.quantize.getInput();
  Site site{"drop-pair", floats, {pair.quantize, pair.reader}};
  if (!editor.ledger.propose(EditKind::Requantizing, site,
                             "the quantizer kept " + describe(pair.reader) +
                                 " out of the layer's kernel"))
    return;
  if (!pair.sigmoid) {
    for (Operation *dequantize : pair.quantize->getUsers())
      dequantize->getResult(0).replaceAllUsesWith(floats);
    return;
  }
  OpBuilder builder(pair.reader);
  auto silu = SiluOp::create(
      builder,
      builder.getFusedLoc({pair.reader->getLoc(), pair.sigmoid.getLoc()}),
      floats);
  setIds(silu, getId(pair.reader->getResult(0)));
  pair.reader->replaceAllUsesWith(silu);
}

namespace {
struct DropPairs final
    : EditingPass<qfuse::impl::DropPairsPassBase<DropPairs>> {
  using Base::Base;

  bool concerns(const Target &target) const override {
    return target.allows("drop-pair");
  }
  LogicalResult edit(Editor editor) override {
    if (!editor.target.allows("absorb-clamp"))
      for (ClampOp clamp : llvm::to_vector(editor.block.getOps<ClampOp>()))
        clampFirst(editor, clamp);
    for (InnerPair pair : findInnerPairs(Plan(editor.block, editor.target)))
      drop(editor, pair);
    return success();
  }
};
} // namespace
