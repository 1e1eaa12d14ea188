// Raises the idioms of a block, with an entry in the ledger for each.

#include "Editor.h"
#include "qfuse/Dialect/Names.h"
#include "qfuse/Transforms/Idioms.h"

namespace qfuse {
#define GEN_PASS_DEF_RAISEIDIOMSPASS
#include "qfuse/Transforms/Passes.h.inc"
} // namespace qfuse

using namespace mlir;
using namespace qfuse;

static void raiseIdiom(Editor editor, Operation *root) {
  RewriterBase &rewriter = editor.rewriter;
  rewriter.setInsertionPoint(root);
  Idiom idiom = raiseActivation(rewriter, root);
  if (!idiom.raised)
    idiom = raiseNorm(rewriter, root);
  if (!idiom.raised)
    return;
  Site site{"raise-idiom", root->getResult(0)};
  site.ops.append(idiom.parts);
  if (!editor.ledger.propose(EditKind::Rounding, site,
                             "these ops are now one " +
                                 idiom.raised->getName().stripDialect()))
    return rewriter.eraseOp(idiom.raised);
  rewriter.modifyOpInPlace(idiom.raised, [&] {
    idiom.raised->setLoc(rewriter.getFusedLoc(llvm::map_to_vector(
        idiom.parts, [](Operation *part) { return part->getLoc(); })));
    setIds(idiom.raised, getId(root->getResult(0)));
  });
  rewriter.replaceAllOpUsesWith(root, idiom.raised);
  // A part may be the last reader of another.
  while (llvm::any_of(idiom.parts, std::identity()))
    for (Operation *&part : idiom.parts)
      if (part && part->use_empty())
        rewriter.eraseOp(std::exchange(part, nullptr));
}

namespace {
struct RaiseIdioms final
    : EditingPass<qfuse::impl::RaiseIdiomsPassBase<RaiseIdioms>> {
  using Base::Base;

  LogicalResult edit(Editor editor) override {
    for (Operation &op : llvm::make_early_inc_range(editor.block))
      raiseIdiom(editor, &op);
    return success();
  }
};
} // namespace
