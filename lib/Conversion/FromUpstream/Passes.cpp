// The passes that raise, and the order in which idioms are then found.

#include "qfuse/Conversion/FromUpstream/Passes.h"

#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Transforms/Idioms.h"

namespace qfuse {
#define GEN_PASS_DEF_CONVERTFROMLINALGPASS
#define GEN_PASS_DEF_CONVERTFROMTOSAPASS
#include "qfuse/Conversion/FromUpstream/Passes.h.inc"
} // namespace qfuse

using namespace mlir;
using namespace qfuse;

using Populate = void (*)(RewritePatternSet &);

/// Erases what the raised ops no longer read, such as fills and broadcasts.
static void eraseUnread(Operation *root) {
  root->walk([](Block *block) {
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*block)))
      if (op.getNumResults() > 0 && isOpTriviallyDead(&op))
        op.erase();
  });
}

/// Applies the patterns to the dialect's own ops, and to no other.
static LogicalResult applyToOwnOps(Operation *root, ArrayRef<Populate> sets,
                                   bool folds) {
  RewritePatternSet patterns(root->getContext());
  for (Populate populate : sets)
    populate(patterns);
  FrozenRewritePatternSet frozen(std::move(patterns));
  GreedyRewriteConfig config;
  config.enableFolding(folds).setStrictness(
      GreedyRewriteStrictness::ExistingAndNewOps);
  eraseUnread(root);
  SmallVector<Operation *> ops;
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (isa<SupergroupOp>(op))
      return WalkResult::skip();
    if (isa_and_present<QFuseDialect>(op->getDialect()))
      ops.push_back(op);
    return WalkResult::advance();
  });
  // The driver takes the last op first.
  std::ranges::reverse(ops);
  return applyOpPatternsGreedily(ops, frozen, config);
}

LogicalResult qfuse::simplifyRaisedOps(Operation *root) {
  bool converges =
      succeeded(applyToOwnOps(root, {populateArithmeticIdiomPatterns},
                              /*folds=*/false)) &&
      succeeded(applyToOwnOps(root, {populateQuantizeIdiomPatterns},
                              /*folds=*/false)) &&
      succeeded(applyToOwnOps(root,
                              {populateArithmeticIdiomPatterns,
                               populateIdiomPatterns, populateLayoutPatterns},
                              /*folds=*/true));
  eraseUnread(root);
  return success(converges);
}

static LogicalResult raise(Operation *root, Populate populate) {
  if (failed(checkNotElided(root)))
    return failure();
  RewritePatternSet patterns(root->getContext());
  populate(patterns);
  walkAndApplyPatterns(root, std::move(patterns));
  return simplifyRaisedOps(root);
}

namespace {
struct ConvertFromLinalg final
    : qfuse::impl::ConvertFromLinalgPassBase<ConvertFromLinalg> {
  void runOnOperation() override {
    if (failed(raise(getOperation(), populateLinalgToQFusePatterns)))
      signalPassFailure();
  }
};

struct ConvertFromTosa final
    : qfuse::impl::ConvertFromTosaPassBase<ConvertFromTosa> {
  void runOnOperation() override {
    if (failed(raise(getOperation(), populateTosaToQFusePatterns)))
      signalPassFailure();
  }
};
} // namespace
