// Counting what a fused model would launch.

#include "qfuse/Analysis/Kernels.h"

#include "qfuse/Analysis/Unmodelled.h"
#include "qfuse/Dialect/Constants.h"

using namespace mlir;
using namespace qfuse;

KernelCounts qfuse::countKernels(Block &block) {
  KernelCounts counts;
  for (Operation &op : block.without_terminator()) {
    if (isa<ReshapeOp, ReinterpretOp>(op) ||
        (op.getNumResults() == 1 && isConstant(op.getResult(0))))
      continue;
    ++counts.kernels;
    counts.conversions += isa<QuantizeOp, DequantizeOp>(op);
    counts.anchors += HiddenLayers::of(&op).getTotal();
    counts.floatAnchors += HiddenLayers::of(&op).floats;
  }
  block.walk([&](WeightedOpInterface anchor) {
    ++counts.anchors;
    counts.floatAnchors +=
        !readsOtherFormat(anchor) &&
        (!anchor.getInputMutable().get().getDefiningOp<DequantizeOp>() ||
         !anchor.getWeightMutable().get().getDefiningOp<DequantizeOp>());
  });
  return counts;
}
