// A constant's values are known, and an activation's if there are statistics.

#include "Float16.h"

#include "qfuse/Dialect/Constants.h"
#include "qfuse/Dialect/Names.h"

using namespace mlir;
using namespace qfuse;

/// Half the largest float16, as room for inputs that calibration did not see.
constexpr float largest = 32752;

static bool isLarge(Value value, const Calibration &calibration) {
  auto exceeds = [](float x) { return std::abs(x) > largest; };
  if (std::optional floats = readFloats(value))
    return llvm::any_of(*floats, exceeds);
  if (auto argument = dyn_cast<BlockArgument>(value))
    if (auto group = dyn_cast<SupergroupOp>(argument.getOwner()->getParentOp()))
      value = group.getInputs()[argument.getArgNumber()];
  StringAttr id = getId(value);
  const TensorStatistics *seen = id ? calibration.findStatistics(id) : nullptr;
  return seen && (exceeds(seen->histogram.range.low) ||
                  exceeds(seen->histogram.range.high));
}

void qfuse::keepLargeValuesInFloat32(ModuleOp module,
                                     const Calibration &calibration,
                                     Report &report) {
  module.walk([&](WeightedOpInterface layer) {
    if (!isLarge(layer.getInputMutable().get(), calibration) &&
        !isLarge(layer.getWeightMutable().get(), calibration))
      return;
    layer->setDiscardableAttr(QFuseDialect::keepsFloat32AttrName,
                              UnitAttr::get(module.getContext()));
    StringAttr id = getId(layer->getResult(0));
    Report::Entry &entry = report.refusals.emplace_back(Report::Entry{
        "use-float16:" + (id ? id.str() : ""), "compile", "refused",
        "the layer stays float32: its values are too large for float16"});
    for (StringAttr node : getNodeNames(layer.getLoc()))
      entry.nodes.push_back(node.str());
  });
}
