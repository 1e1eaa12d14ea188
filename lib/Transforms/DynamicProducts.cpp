// Spelling a dynamically quantized product.

#include "DynamicProducts.h"

#include "RuntimeNodes.h"
#include "WeightMatrices.h"
#include "qfuse/Dialect/Names.h"

using namespace mlir;
using namespace qfuse;

constexpr StringLiteral quantizerType = "DynamicQuantizeLinear";

/// The codes of `input`, their scale and their zero point. Layers share them.
static ResultRange quantizeDynamically(TypedValue<TensorType> input) {
  OpBuilder builder(input.getContext());
  builder.setInsertionPointAfterValue(input);
  for (Operation *reader : input.getUsers())
    if (auto node = dyn_cast<OpaqueOp>(reader);
        node && node.getOpType() == quantizerType && !node.getNodeAttr() &&
        node.getNumResults() == 3 && node->getBlock() == builder.getBlock()) {
      if (reader != &*builder.getInsertionPoint())
        node->moveBefore(builder.getBlock(), builder.getInsertionPoint());
      return node.getResults();
    }
  Type byte = builder.getIntegerType(8, /*isSigned=*/false);
  OpaqueOp node = createNode(builder, builder.getUnknownLoc(),
                             {input.getType().cloneWith(std::nullopt, byte),
                              RankedTensorType::get({}, builder.getF32Type()),
                              RankedTensorType::get({}, byte)},
                             quantizerType, input);
  setIds(node, {deriveId(input, "_quantized"), deriveId(input, "_scale"),
                deriveId(input, "_zero_point")});
  return node.getResults();
}

void qfuse::makeDynamic(MatMulOp layer, numerics::RoundedWeight weight) {
  ResultRange input = quantizeDynamically(layer.getInput());
  OpBuilder builder(layer);
  Location nowhere = builder.getUnknownLoc();
  auto name = [&](Operation *op, StringRef suffix) {
    setIds(op, deriveId(layer, suffix));
    return op->getResult(0);
  };
  int64_t width = weight.scales.size(), depth = weight.codes.size() / width;
  for (float &scale : weight.scales)
    scale *= layer.getAlpha().convertToFloat();
  auto channels = RankedTensorType::get(width, builder.getF32Type());
  Value old = layer.getWeight();
  Value codes =
      createCodes(builder, channels.clone({depth, width}, builder.getI8Type()),
                  weight.codes, deriveId(old, "_quantized"));
  Value zeroPoints =
      createCodes(builder, channels.clone(builder.getI8Type()),
                  std::vector<int8_t>(width), deriveId(old, "_zero_point"));
  Value scales =
      createFloats(builder, channels, weight.scales, deriveId(old, "_scale"));

  TensorType type = layer.getType();
  OpaqueOp sums =
      createNode(builder, layer.getLoc(),
                 type.cloneWith(std::nullopt, builder.getI32Type()),
                 "MatMulInteger", {input[0], codes, input[2], zeroPoints});
  markAsQuantizedLayer(sums);
  Value steps = name(MathOp::create(builder, nowhere, type, MathKind::Cast,
                                    name(sums, "_sums")),
                     "_steps");
  Value step = name(MulOp::create(builder, nowhere, channels, input[1], scales),
                    "_step");
  Operation *result = MulOp::create(builder, nowhere, type, steps, step);
  if (layer.getBias())
    result = AddOp::create(builder, nowhere, type, name(result, "_product"),
                           layer.getBias());
  setIds(result, getId(layer));
  layer->replaceAllUsesWith(result);
}
