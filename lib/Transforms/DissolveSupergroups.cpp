// Puts the ops of each supergroup back in its place.

#include "qfuse/Transforms/Passes.h"
#include "qfuse/Transforms/Supergroups.h"

namespace qfuse {
#define GEN_PASS_DEF_DISSOLVESUPERGROUPSPASS
#include "qfuse/Transforms/Passes.h.inc"
} // namespace qfuse

using namespace mlir;
using namespace qfuse;

namespace {
struct DissolveSupergroups final
    : qfuse::impl::DissolveSupergroupsPassBase<DissolveSupergroups> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    getOperation()->walk(
        [&](SupergroupOp group) { dissolve(rewriter, group); });
  }
};
} // namespace
