// What every pass does around its own rewrites.

#include "Editor.h"

#include "mlir/IR/RegionKindInterface.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Dialect/Names.h"

using namespace mlir;
using namespace qfuse;

static bool makesTensor(Operation &op) {
  return llvm::any_of(op.getResultTypes(), llvm::IsaPred<TensorType>);
}

static void eraseUnusedOps(Editor editor) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(editor.block)))
    if (makesTensor(op) && isOpTriviallyDead(&op))
      editor.rewriter.eraseOp(&op);
}

/// In a graph region an op may come after its readers, which the sweeps do not
/// expect.
static bool refuseIfUnordered(Editor editor) {
  if (mayHaveSSADominance(*editor.block.getParent()))
    return false;
  for (Operation &op : editor.block)
    if (isa_and_present<QFuseDialect>(op.getDialect()) && makesTensor(op)) {
      editor.ledger.refuse({"visit-region", op.getResult(0), {&op}},
                           "the passes do not edit a graph region; put these "
                           "ops in a function");
      break;
    }
  return true;
}

static LogicalResult editInside(Operation *parent, const Target &target,
                                Ledger &ledger, RewriterBase &rewriter,
                                function_ref<LogicalResult(Editor)> edit) {
  for (Region &region : parent->getRegions())
    for (Block &block : region) {
      Editor editor{block, target, ledger, rewriter};
      bool isEdited =
          llvm::any_of(block, makesTensor) && !refuseIfUnordered(editor);
      if (isEdited) {
        // An unused op would count as a second reader.
        eraseUnusedOps(editor);
        if (failed(edit(editor)))
          return failure();
      }
      for (Operation &op : block)
        if (!isa<SupergroupOp>(op) &&
            failed(editInside(&op, target, ledger, rewriter, edit)))
          return failure();
      if (isEdited)
        eraseUnusedOps(editor);
    }
  return success();
}

LogicalResult qfuse::editBlocks(Operation *root, const Target &target,
                                Ledger &ledger,
                                function_ref<LogicalResult(Editor)> edit) {
  if (failed(checkNotElided(root)))
    return failure();
  IRRewriter rewriter(root->getContext());
  return editInside(root, target, ledger, rewriter, edit);
}

void qfuse::retype(RewriterBase &rewriter, Value value, Type type) {
  Operation *owner = value.getDefiningOp();
  rewriter.modifyOpInPlace(owner ? owner
                                 : value.getParentBlock()->getParentOp(),
                           [&] { value.setType(type); });
}

template <typename CastOp>
static Value getOrCreate(Location location, Value input, Type type,
                         StringRef suffix) {
  OpBuilder builder(input.getContext());
  builder.setInsertionPointAfterValue(input);
  for (Operation *reader : input.getUsers()) {
    if (!isa<CastOp>(reader) || reader->getResult(0).getType() != type ||
        reader->getBlock() != builder.getBlock())
      continue;
    if (reader != &*builder.getInsertionPoint())
      reader->moveBefore(builder.getBlock(), builder.getInsertionPoint());
    return reader->getResult(0);
  }
  auto op = CastOp::create(builder, location, type, input);
  setIds(op, deriveId(input, suffix));
  return op;
}

Value qfuse::quantize(Location location, Value floats, Grid grid) {
  return getOrCreate<QuantizeOp>(location, floats, grid.shapedLike(floats),
                                 "_quantized");
}

Value qfuse::dequantize(Location location, Value codes, Type type) {
  return getOrCreate<DequantizeOp>(location, codes, type, "_dequantized");
}

void qfuse::putOnGrid(OpOperand &use, Grid grid) {
  Value value = use.get();
  Location nowhere = UnknownLoc::get(value.getContext());
  use.set(dequantize(nowhere, quantize(nowhere, value, grid), value.getType()));
}

void qfuse::keepImpliedClamp(QuantizeOp op, Grid grid, const Ranges &ranges) {
  numerics::Range implied = ranges.getImpliedClamp(op), needed;
  numerics::Range next = grid.getChannel().getRange();
  float slack = grid.getChannel().scale / 2;
  if (implied.low > next.low + slack)
    needed.low = implied.low;
  if (implied.high < next.high - slack)
    needed.high = implied.high;
  if (std::isinf(needed.low) && std::isinf(needed.high))
    return;
  OpBuilder builder(op);
  auto clamp =
      ClampOp::create(builder, builder.getUnknownLoc(), op.getInput(), needed);
  setIds(clamp, deriveId(op.getInput(), "_clamped"));
  op.getInputMutable().assign(clamp);
}
