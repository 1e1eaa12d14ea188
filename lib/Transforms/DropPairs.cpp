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

static Operation *getOnlyReader(Operation *op) {
  return op && op->hasOneUse() ? *op->user_begin() : nullptr;
}

/// clamp(quantize(x)) -> quantize(clamp(x)), if it then joins `group`.
static void clampFirst(Editor editor, const Plan::Group &group) {
  auto quantize = dyn_cast_if_present<QuantizeOp>(getOnlyReader(group.back()));
  auto clamp = dyn_cast_if_present<ClampOp>(getOnlyReader(quantize));
  if (!clamp)
    return;
  auto chain = llvm::map_to_vector(group, std::mem_fn(&Operation::getName));
  chain.push_back(clamp->getName());
  if (!editor.target.fuses(chain) ||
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

/// A runtime that merged them itself would change the scale that the next
/// layer's bias is stored for.
static void mergeDoublePairs(Editor editor) {
  for (auto second : editor.block.getOps<QuantizeOp>())
    if (std::optional<DoublePair> pair = findDoublePair(second);
        pair && pair->first.getType() != second.getType() &&
        pair->first.getInput().getType() == second.getInput().getType() &&
        editor.ledger.propose(
            EditKind::Requantizing,
            {"merge-pairs", second.getInput(), {pair->first, second}},
            "two pairs in a row are one, over the range of both"))
      pair->merge();
}

namespace {
struct DropPairs final
    : EditingPass<qfuse::impl::DropPairsPassBase<DropPairs>> {
  using Base::Base;

  bool concerns(const Target &target) const override {
    return target.allows("drop-pair") || target.allows("merge-pairs");
  }
  LogicalResult edit(Editor editor) override {
    if (editor.target.allows("merge-pairs"))
      mergeDoublePairs(editor);
    if (!editor.target.allows("drop-pair"))
      return success();
    if (!editor.target.allows("absorb-clamp")) {
      Plan plan(editor.block, editor.target);
      for (const Plan::Group &group : plan.getGroups())
        clampFirst(editor, group);
    }
    for (InnerPair pair : findInnerPairs(Plan(editor.block, editor.target)))
      drop(editor, pair);
    return success();
  }
};
} // namespace
