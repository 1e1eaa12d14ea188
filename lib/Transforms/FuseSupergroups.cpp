// Wraps the ops of each kernel in a supergroup.

#include "Editor.h"
#include "mlir/IR/IRMapping.h"
#include "qfuse/Analysis/Plan.h"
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
    return isa<QuantizeOp>(reader) || (isa<PointwiseOpInterface>(reader) &&
                                       Grid::of(reader->getResult(0)));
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

/// Moves `ops` into a new supergroup where `last` stood.
static void outline(ArrayRef<Operation *> ops, Operation *last) {
  OpBuilder builder(last);
  Location location = builder.getFusedLoc(
      llvm::map_to_vector(ops, [](Operation *op) { return op->getLoc(); }));
  SmallPtrSet<Operation *, 8> members(llvm::from_range, ops);
  auto isOutside = [&](OpOperand &use) {
    return !members.contains(use.getOwner());
  };
  SmallVector<Value> results;
  for (Operation *op : ops)
    if (llvm::any_of(op->getUses(), isOutside))
      results.push_back(op->getResult(0));
  auto group = SupergroupOp::create(
      builder, location, ValueRange(results).getTypes(), ValueRange());
  for (auto [inner, outer] : llvm::zip_equal(results, group.getResults()))
    inner.replaceUsesWithIf(outer, isOutside);

  Block *body = builder.createBlock(&group.getRegion());
  IRMapping inside;
  SmallVector<Value> inputs;
  auto passIn = [&](Value value) {
    if (!inside.contains(value)) {
      inputs.push_back(value);
      inside.map(value, body->addArgument(value.getType(), value.getLoc()));
    }
  };
  for (Operation *op : ops) {
    for (OpOperand &operand : op->getOpOperands()) {
      Value value = operand.get();
      if (value.getParentBlock() == body)
        continue;
      // Each kernel dequantizes its own inputs as it loads them.
      if (auto source = value.getDefiningOp<DequantizeOp>();
          source && !inside.contains(value)) {
        passIn(source.getInput());
        builder.clone(*source, inside);
      }
      passIn(value);
      operand.set(inside.lookup(value));
    }
    op->moveBefore(body, body->end());
  }
  YieldOp::create(builder, location, results);
  group.getInputsMutable().assign(inputs);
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
    outline(site.ops, group.back());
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
