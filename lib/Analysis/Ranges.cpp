// One sweep forward for grids and bounds, and one back for trained grids.

#include "qfuse/Analysis/Ranges.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace qfuse;
using numerics::Quantizer;
using numerics::Range;

bool qfuse::survivesRoundTrip(Grid grid, Type floatType) {
  Type element = getElementTypeOrSelf(floatType);
  bool isHalf = element.isF16();
  if (!(isHalf || element.isF32()) ||
      grid.getStorage().bits > (isHalf ? 8 : 16))
    return false;
  const llvm::fltSemantics &format =
      cast<FloatType>(element).getFloatSemantics();
  float least = APFloat::getSmallestNormalized(format).convertToFloat();
  float most = APFloat::getLargest(format).convertToFloat();
  return llvm::all_of(grid.getChannels(), [&](const Quantizer &channel) {
    Range range = channel.getRange();
    return channel.scale >= least && -most <= range.low && range.high <= most;
  });
}

Grid qfuse::getSourceGrid(Value floats) {
  auto source = floats.getDefiningOp<DequantizeOp>();
  return source ? Grid::of(source.getInput()) : Grid();
}

bool qfuse::isShield(Operation *op) {
  auto leaky = dyn_cast_if_present<LeakyReluOp>(op);
  return leaky && leaky.getAlpha().isExactlyValue(1);
}

Ranges::Ranges(const Plan &plan) {
  Block &block = plan.getBlock();
  for (Operation &op : block) {
    for (Value operand : op.getOperands())
      if (auto outer = operand.getDefiningOp<DequantizeOp>();
          outer && outer->getBlock() != &block)
        visitForward(plan, outer);
    visitForward(plan, &op);
  }

  for (Operation &op : llvm::reverse(block)) {
    for (Value result : op.getResults())
      findTrainedGrid(result);
    CommutingOpInterface movable = plan.getMovable(&op);
    if (!movable || !movable.keepsAllValues())
      continue;
    auto results = llvm::map_to_vector(
        op.getResults(), [&](Value result) { return getTrainedGrid(result); });
    if (llvm::is_contained(results, Grid()))
      continue;
    Range all = {0, 0};
    for (Grid grid : results)
      all = all.join(grid.getChannel().getRange());
    const Grid *widest = llvm::find_if(
        results, [&](Grid grid) { return grid.getChannel().covers(all); });
    if (widest != results.end())
      trainedResults[&op] = *widest;
  }
  for (Value argument : block.getArguments())
    findTrainedGrid(argument);
}

void Ranges::visitForward(const Plan &plan, Operation *op) {
  if (auto dequantize = dyn_cast<DequantizeOp>(op)) {
    Grid grid = grids[dequantize] = Grid::of(dequantize.getInput());
    if (grid.isPerTensor())
      bounds[dequantize] = grid.getChannel().getRange();
    return;
  }

  if (CommutingOpInterface movable = plan.getMovable(op)) {
    Grids operands;
    float fill = movable.getFill().value_or(0);
    Range all = {fill, fill};
    for (OpOperand *operand : movable.getDataOperands()) {
      operands.push_back(getGrid(operand->get()));
      all = all.join(getBounds(operand->get()));
    }
    for (Value result : op->getResults())
      bounds[result] = all;
    if (!llvm::is_contained(operands, Grid()) &&
        movable.staysOnGrid(operands.front()))
      if (FailureOr<Grids> results = getResultGrids(movable, operands);
          succeeded(results))
        for (auto [result, grid] : llvm::zip_equal(op->getResults(), *results))
          grids[result] = grid;
  }

  if (isShield(op))
    grids[op->getResult(0)] = getGrid(op->getOperand(0));
  if (auto pointwise = dyn_cast<PointwiseOpInterface>(op))
    bounds[op->getResult(0)] = pointwise.getBounds();
  else if (isa<AvgPoolOp, GlobalAvgPoolOp>(op))
    bounds[op->getResult(0)] = getBounds(op->getOperand(0)).join({0, 0});
}

void Ranges::findTrainedGrid(Value value) {
  // Widest first, then by parameters, so that the order of uses does not
  // matter.
  auto rank = [](Grid grid) {
    Quantizer quantizer = grid.getChannel();
    Range range = quantizer.getRange();
    return std::tuple(range.high - range.low, quantizer.zeroPoint,
                      quantizer.storage.bits, quantizer.storage.isSigned);
  };
  auto offer = [&](Grid &best, Grid grid) {
    if (grid && (!best || rank(best) < rank(grid)))
      best = grid;
  };

  Grid direct, downstream;
  for (OpOperand &use : value.getUses()) {
    auto quantize = dyn_cast<QuantizeOp>(use.getOwner());
    if (!quantize) {
      offer(downstream, trainedResults.lookup(use.getOwner()));
      continue;
    }
    Grid grid = Grid::of(quantize.getType());
    Range clamp = getImpliedClamp(quantize);
    if (grid.isPerTensor() && grid.getStorage().bits >= 8 &&
        std::isinf(clamp.low) && std::isinf(clamp.high))
      offer(direct, grid);
  }
  if (direct || downstream)
    trained[value] = direct ? direct : downstream;
}

Range Ranges::getImpliedClamp(QuantizeOp op) const {
  Quantizer quantizer = Grid::of(op.getType()).getChannel();
  Range range = quantizer.getRange(), known = getBounds(op.getInput()), clamp;
  float width = range.high - range.low;
  bool isWhole = !quantizer.isSymmetric() &&
                 std::abs(width - std::round(width)) <= 1e-5F * width;
  if ((range.low == 0 || isWhole) && known.low < range.low - quantizer.scale)
    clamp.low = range.low;
  if ((range.high == 0 || isWhole) && known.high > range.high + quantizer.scale)
    clamp.high = range.high;
  return clamp;
}
