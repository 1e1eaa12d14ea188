// What every pass does around its own rewrites.

#include "Editor.h"

#include "mlir/Interfaces/FunctionInterfaces.h"
#include "qfuse/Dialect/Names.h"

using namespace mlir;
using namespace qfuse;

static void eraseUnusedOps(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

LogicalResult qfuse::editFunctions(ModuleOp module, const Target &target,
                                   Ledger &ledger,
                                   function_ref<LogicalResult(Editor)> edit) {
  for (auto function : module.getOps<FunctionOpInterface>()) {
    if (!function.getFunctionBody().hasOneBlock())
      continue;
    Block &block = function.front();
    // An unused op would count as a second reader.
    eraseUnusedOps(block);
    if (failed(edit({block, target, ledger})))
      return failure();
    eraseUnusedOps(block);
  }
  return success();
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
