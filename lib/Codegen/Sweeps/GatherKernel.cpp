// Copies in which each axis has its own map of indices: gathers and padding.

#include "Codegen/Families.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;

/// The input index that `index` of the result reads. In constant mode it is
/// only some index that exists.
static Int getSource(Int index, int64_t before, int64_t extent, PadMode mode) {
  auto wrap = [&](int64_t period) {
    return (index + (llvm::alignTo(before, period) - before)) % period;
  };
  if (mode == PadMode::Wrap)
    return wrap(extent);
  if (mode == PadMode::Reflect && extent > 1) {
    int64_t period = 2 * (extent - 1);
    Int phase = wrap(period);
    return min(phase, period - phase);
  }
  return min(max(index - before, 0), extent - 1);
}

/// Loads the run of `sweep`, where `follow` gives the index of `input` for that
/// of the result on each axis.
static Values loadRun(const Sweep &sweep, const View &input,
                      function_ref<Int(unsigned, Int)> follow) {
  const Operands &operands = sweep.operands;
  Int column = follow(operands.axis, sweep.column);
  Int rest = sweep.row, offset;
  for (unsigned axis : llvm::reverse(llvm::seq(input.getRank()))) {
    if (axis == operands.axis)
      continue;
    int64_t extent = operands.outputs.front().shape[axis];
    offset = offset + follow(axis, rest % extent) * input.strides[axis];
    rest = rest / extent;
  }
  return Accessor(sweep.emitter, input, operands.axis, sweep.columns)
      .load(offset, column, sweep.width);
}

int64_t cuda::emitPad(Emitter &emitter, const Operands &operands,
                      const View &input, PadOp pad) {
  auto isPadded = [&](unsigned axis) {
    return operands.outputs.front().shape[axis] != input.shape[axis];
  };
  Sweep sweep(emitter, operands,
              isPadded(operands.axis) ? 1 : operands.getChunkColumns());
  Value isInside;
  Values run = loadRun(sweep, input, [&](unsigned axis, Int index) {
    if (!isPadded(axis))
      return index;
    int64_t before = pad.getPads()[axis], extent = input.shape[axis];
    if (pad.getMode() == PadMode::Constant)
      isInside =
          emitter.both(isInside, emitter.isBelow(index - before, extent));
    return getSource(index, before, extent, pad.getMode());
  });

  float real = pad.getValue().convertToFloat();
  Grid grid = Grid::of(input.element);
  Value fill = grid ? emitter.getInt(grid.getChannel().quantize(real))
                    : emitter.getFloat(real);
  for (Value &element : run)
    element = emitter.select(isInside, element, fill);
  sweep.finish(run);
  return sweep.blocks;
}

int64_t cuda::emitGather(Emitter &emitter, const Operands &operands,
                         const View &input, kernel::GatherOp gather,
                         ArrayRef<View> tables) {
  Sweep sweep(emitter, operands,
              gather.getIndicesAlong(operands.axis).empty()
                  ? operands.getChunkColumns()
                  : 1);
  sweep.finish(loadRun(sweep, input, [&](unsigned axis, Int index) {
    ArrayRef<int64_t> indices = gather.getIndicesAlong(axis);
    if (indices.empty())
      return index;
    Value table = emitter.addParameter(
        tables[llvm::count_if(llvm::seq(axis), [&](unsigned earlier) {
          return !gather.getIndicesAlong(earlier).empty();
        })]);
    Value entry = emitter.advance(table, min(index, indices.size() - 1) * 4);
    return Int(emitter, emitter.load(entry, emitter.getI32Type(), 1).front());
  }));
  return sweep.blocks;
}
