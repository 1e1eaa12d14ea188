// Puts each scale class on one grid.

#include "Editor.h"
#include "Weights.h"
#include "qfuse/Analysis/Ranges.h"
#include "qfuse/Analysis/ScaleClasses.h"
#include "llvm/Support/FormatVariadic.h"

namespace qfuse {
#define GEN_PASS_DEF_UNIFYCONCATSCALESPASS
#include "qfuse/Transforms/Passes.h.inc"
} // namespace qfuse

using namespace mlir;
using namespace qfuse;

static void unify(Editor editor, const ScaleClass &scaleClass,
                  const Ranges &ranges) {
  Site site{"unify-scales", scaleClass.codes.front()};
  site.ops.append(scaleClass.joins);
  for (Value codes : scaleClass.codes)
    if (auto quantize = codes.getDefiningOp<QuantizeOp>())
      site.ops.push_back(quantize);
  if (!scaleClass.joins.empty())
    site.subject = scaleClass.joins.front()->getResult(0);

  Grid grid = scaleClass.grid;
  if (!grid)
    return editor.ledger.refuse(site, scaleClass.refusal);
  if (!editor.ledger.propose(
          EditKind::Requantizing, site,
          llvm::formatv("its tensors now share the scale {0:e3}, which costs "
                        "the finest {1:f1} bits",
                        grid.getChannel().scale, scaleClass.lostBits)))
    return;
  for (Value codes : scaleClass.codes) {
    if (auto quantize = codes.getDefiningOp<QuantizeOp>())
      keepImpliedClamp(quantize, grid, ranges);
    retype(editor.rewriter, codes, grid.shapedLike(codes));
  }
}

static void unifyScales(Editor editor) {
  Plan plan(editor.block, editor.target);
  Ranges before(plan);
  SmallVector<ScaleClass> classes = findScaleClasses(plan);
  for (const ScaleClass &scaleClass : classes)
    unify(editor, scaleClass, before);

  // ONNX Runtime takes an int32 bias to be at the scale of the sum, whatever
  // scale the file gives it.
  std::optional<Ranges> after;
  const Ranges &ranges = classes.empty() ? before : after.emplace(plan);
  for (auto layer : editor.block.getOps<WeightedOpInterface>())
    if (rescaleBias(layer, ranges.getGrid(layer.getInputMutable().get())))
      editor.ledger.record(EditKind::Rounding,
                           {"rescale-bias", layer->getResult(0), {layer}},
                           "the int32 bias was not at the scale of the sum");
}

namespace {
struct UnifyConcatScales final
    : EditingPass<qfuse::impl::UnifyConcatScalesPassBase<UnifyConcatScales>> {
  using Base::Base;

  LogicalResult edit(Editor editor) override {
    unifyScales(editor);
    return success();
  }
};
} // namespace
