// Wraps the ops of each kernel in a supergroup.

#include "Editor.h"
#include "qfuse/Analysis/Plan.h"
#include "qfuse/Transforms/Supergroups.h"
#include "llvm/ADT/StringExtras.h"

namespace qfuse {
#define GEN_PASS_DEF_FUSESUPERGROUPSPASS
#include "qfuse/Transforms/Passes.h.inc"
} // namespace qfuse

using namespace mlir;
using namespace qfuse;

using Positions = DenseMap<Operation *, size_t>;

/// The ops that a kernel can apply as it stores `result`: quantizers, and the
/// clamps and requantizations of their codes. In program order.
static SmallVector<Operation *> findEpilogue(Value result,
                                             const Positions &positions) {
  auto belongs = [](Operation *reader) {
    if (isa<DequantizeOp>(reader))
      return llvm::all_of(reader->getUsers(), llvm::IsaPred<QuantizeOp>);
    return isa<QuantizeOp>(reader) ||
           (isa<PointwiseOpInterface>(reader) &&
            reader->getNumOperands() == 1 && Grid::of(reader->getResult(0)));
  };
  SmallVector<Operation *> ops;
  for (SmallVector<Value> values{result}; !values.empty();)
    for (Operation *reader : values.pop_back_val().getUsers())
      if (reader->getBlock() == result.getParentBlock() && belongs(reader)) {
        ops.push_back(reader);
        values.push_back(reader->getResult(0));
      }
  llvm::sort(ops, [&](Operation *a, Operation *b) {
    return positions.lookup(a) < positions.lookup(b);
  });
  return ops;
}

static void fuseSupergroups(Editor editor) {
  Plan plan(editor.block, editor.target);
  for (auto [producer, reader, other] : plan.getBlockers())
    editor.ledger.refuse(
        {"fuse", reader->getResult(0), {reader, producer, other}},
        describe(other) + " also needs the result of " + describe(producer));

  Positions positions;
  for (auto [position, op] : llvm::enumerate(editor.block))
    positions[&op] = position;
  // Found first, because outlining hides the readers of a dequantize.
  SmallVector<SmallVector<Operation *>> epilogues;
  for (const Plan::Group &group : plan.getGroups())
    epilogues.push_back(findEpilogue(group.back()->getResult(0), positions));

  for (auto [group, epilogue] : llvm::zip_equal(plan.getGroups(), epilogues)) {
    Site site{"fuse", group.back()->getResult(0), group};
    auto kinds = llvm::map_range(
        group, [](Operation *op) { return op->getName().stripDialect(); });
    if (!editor.ledger.propose(EditKind::Exact, site, llvm::join(kinds, " + ")))
      continue;
    site.ops.append(epilogue);
    outline(editor.rewriter, site.ops, group.back());
  }
}

namespace {
struct FuseSupergroups final
    : EditingPass<qfuse::impl::FuseSupergroupsPassBase<FuseSupergroups>> {
  using Base::Base;

  LogicalResult edit(Editor editor) override {
    fuseSupergroups(editor);
    return success();
  }
};
} // namespace
