// Reading a layer's float weight.

#include "FloatLayer.h"

#include "qfuse/Dialect/Constants.h"

using namespace mlir;
using namespace qfuse;

std::optional<FloatLayer> FloatLayer::read(Operation *op) {
  auto layer = dyn_cast_if_present<WeightedOpInterface>(op);
  auto weight = layer
                    ? layer.getWeightMutable().get().getDefiningOp<ConstantOp>()
                    : ConstantOp();
  std::optional weights = weight ? readFloats(weight) : std::nullopt;
  return weights ? with(layer, std::move(*weights)) : std::nullopt;
}

std::optional<FloatLayer> FloatLayer::with(WeightedOpInterface layer,
                                           std::vector<float> weights) {
  std::optional<InputChannels> inputs = layer.getInputChannels();
  if (!inputs || weights.empty())
    return std::nullopt;
  ArrayRef<int64_t> shape =
      cast<ShapedType>(layer.getWeightMutable().get().getType()).getShape();
  return FloatLayer{
      layer, *inputs, static_cast<size_t>(shape[1 - inputs->weightAxis]),
      static_cast<size_t>(shape[inputs->weightAxis]), std::move(weights)};
}

OpOperand *qfuse::findChannelConstant(Operation *op, size_t channels) {
  for (OpOperand &operand : op->getOpOperands())
    if (auto constant = operand.get().getDefiningOp<ConstantOp>()) {
      ShapedType type = constant.getType();
      if (type.getElementType().isF32() && type.getRank() > 0 &&
          std::cmp_equal(type.getNumElements(), channels) &&
          std::cmp_equal(type.getShape().back(), channels))
        return &operand;
    }
  return nullptr;
}
