// Counting what a fused model would launch.

#include "qfuse/Analysis/KernelCounts.h"

#include "qfuse/Analysis/Unmodelled.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Dialect/LowPrecision.h"

using namespace mlir;
using namespace qfuse;

KernelCounts qfuse::countKernels(Block &block) {
  KernelCounts counts;
  for (Operation &op : block.without_terminator()) {
    if (isa<ReshapeOp, ReinterpretOp>(op) || isLowPrecisionWeight(&op) ||
        (op.getNumResults() == 1 && isConstant(op.getResult(0))))
      continue;
    ++counts.kernels;
    counts.conversions += isa<QuantizeOp, DequantizeOp>(op);
    counts.layers += HiddenLayers::of(&op).getTotal();
    counts.floatLayers += HiddenLayers::of(&op).floats;
  }
  block.walk([&](WeightedOpInterface layer) {
    ++counts.layers;
    counts.floatLayers +=
        !readsOtherFormat(layer) &&
        (!layer.getInputMutable().get().getDefiningOp<DequantizeOp>() ||
         !layer.getWeightMutable().get().getDefiningOp<DequantizeOp>());
  });
  return counts;
}
