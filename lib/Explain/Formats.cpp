// What runtimes refuse, miss or get wrong in files with blocks or FP8.

#include "qfuse/Analysis/Formats.h"

#include "Prediction.h"

using namespace mlir;
using namespace qfuse;

static void checkForOnnxRuntime(Prediction &prediction) {
  for (auto op : prediction.block.getOps<QuantizeFloat8Op>())
    if (ClampOp clamp = findClampBefore(op))
      prediction.blame(causes::clampBeforeFloat8, {clamp, op});
  for (auto layer : prediction.block.getOps<MatMulOp>())
    if (std::optional<BlockedWeight> weight = BlockedWeight::of(layer);
        weight && (!weight->fusesInOnnxRuntime() || findClampAfter(layer) ||
                   layer.getInput().getDefiningOp<DequantizeOp>()))
      prediction.blame(causes::unfusedBlocks, {weight->source, layer});
}

static void checkForTensorRt(Prediction &prediction) {
  for (auto op : prediction.block.getOps<DequantizeBlocksOp>())
    if (!isSymmetric(op) || !hasPositiveScales(op))
      prediction.blame(causes::asymmetricBlocks, {op});
  for (auto op : prediction.block.getOps<OpaqueOp>())
    if (op.getOpType() == "com.microsoft.MatMulNBits" ||
        op.getOpType() == "com.microsoft.DynamicQuantizeLSTM")
      prediction.blame(causes::integerOps, {op});
}

void qfuse::checkFormats(Prediction &prediction) {
  if (prediction.target.isOnnxRuntime())
    checkForOnnxRuntime(prediction);
  else if (prediction.target.predictor == Target::Predictor::TensorRt)
    checkForTensorRt(prediction);
}
