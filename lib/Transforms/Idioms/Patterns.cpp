// The idioms as rewrite patterns.

#include "qfuse/Dialect/Names.h"
#include "qfuse/Dialect/Ops.h"
#include "qfuse/Transforms/Idioms.h"

using namespace mlir;
using namespace qfuse;

template <typename Root>
static LogicalResult raise(Root root, PatternRewriter &rewriter) {
  for (auto match : {raiseActivation, raiseNorm})
    if (Operation *raised = match(rewriter, root).raised) {
      setIds(raised, getId(root));
      rewriter.replaceOp(root, raised);
      return success();
    }
  return failure();
}

void qfuse::populateIdiomPatterns(RewritePatternSet &patterns) {
  patterns.add(raise<AddOp>).add(raise<DivOp>).add(raise<MathOp>);
  patterns.add(raise<MulOp>).add(raise<ReduceOp>).add(raise<ReshapeOp>);
}
