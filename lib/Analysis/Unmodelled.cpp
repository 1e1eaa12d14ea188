// What can be told of opaque ops by their names and attributes.

#include "qfuse/Analysis/Unmodelled.h"
#include "qfuse/Dialect/LowPrecision.h"
#include "qfuse/Target/ONNX/OpTable.h"

using namespace mlir;
using namespace qfuse;

HiddenLayers HiddenLayers::of(Operation *op) {
  auto counts =
      op->getAttrOfType<DenseI64ArrayAttr>(QFuseDialect::layersAttrName);
  return counts ? HiddenLayers{static_cast<size_t>(counts[0]),
                               static_cast<size_t>(counts[1])}
                : HiddenLayers();
}

static bool isInOtherFormat(Value value) {
  // Exporters put a few casts and moves between a dequantize and its layer.
  constexpr unsigned maxOps = 8;
  for (unsigned seen = 0; seen < maxOps; ++seen) {
    if (auto argument = dyn_cast<BlockArgument>(value)) {
      auto group = dyn_cast<SupergroupOp>(argument.getOwner()->getParentOp());
      if (!group)
        return false;
      value = group.getInputs()[argument.getArgNumber()];
      continue;
    }
    Operation *op = value.getDefiningOp();
    if (isOpaqueDequantize(op) || isLowPrecisionDequantize(op))
      return true;
    auto math = dyn_cast<MathOp>(op);
    bool isCast = math && math.getKind() == MathKind::Cast;
    if (op->getNumOperands() == 0 ||
        (!isa<CommutingOpInterface>(op) && !isCast))
      return false;
    value = op->getOperand(0);
  }
  return false;
}

bool qfuse::readsOtherFormat(WeightedOpInterface layer) {
  return isInOtherFormat(layer.getInputMutable().get()) ||
         isInOtherFormat(layer.getWeightMutable().get());
}
