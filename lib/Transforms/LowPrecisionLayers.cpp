// A layer takes a format only where some runtime has a kernel for it.

#include "LowPrecisionLayers.h"

#include "TiedTables.h"
#include "WeightMatrices.h"
#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Analysis/Unmodelled.h"
#include "qfuse/Dialect/Constants.h"

using namespace mlir;
using namespace qfuse;
using numerics::WeightFormat;

/// Below so many channels on a side, scales and padding cost what fewer bits
/// gain.
constexpr int64_t minChannels = 16;
/// FP8 kernels are slow for larger windows, such as a 7x7 stem's.
constexpr int64_t maxFloat8Taps = 32;

/// Why `layer` stays as it is; empty if it need not.
static StringRef findObstacle(WeightedOpInterface layer,
                              const Precision &precision) {
  Value weight = layer.getWeightMutable().get();
  if (readsOtherFormat(layer) || !weight.getDefiningOp<ConstantOp>() ||
      layer.getInputMutable().get().getDefiningOp<DequantizeOp>())
    return "it is quantized already";
  auto product = dyn_cast<MatMulOp>(*layer);
  auto conv = dyn_cast<ConvOp>(*layer);
  ArrayRef<int64_t> shape = cast<ShapedType>(weight.getType()).getShape();
  if (precision.weights.kind != WeightFormat::Float8 && !product)
    return "it stays float: only matrix products have kernels for this format";
  if (product && !layer.getInputChannels())
    return "it stays float: its weight is not a matrix, or its input is "
           "transposed";
  if (!product && (!conv || conv.getGroups() != 1 ||
                   llvm::product_of(shape.drop_front(2)) > maxFloat8Taps))
    return "it stays float: such a convolution has no fast FP8 kernel";
  if (std::min(shape[0], shape[1]) < minChannels)
    return "it stays float: it has under 16 channels on a side";
  if (precision.spellsDynamic() &&
      (!getElementTypeOrSelf(weight).isF32() || layer.getBiasFactor() != 1))
    return "it stays float: the dynamic kernel takes float32, and no beta";
  if (!holdsFiniteFloats(weight))
    return "it stays float: its weight is not all finite float32 or float16";
  return "";
}

LowPrecisionLayers LowPrecisionLayers::find(Block &block,
                                            const Precision &precision,
                                            const Exclusions &exclusions) {
  DenseSet<Operation *> tied;
  if (precision.weights.kind != WeightFormat::Float8)
    for (TiedTable tie : findTiedTables(block))
      if (!exclusions.contains(tie.lookup))
        tied.insert(tie.product);

  LowPrecisionLayers layers;
  for (auto layer : block.getOps<WeightedOpInterface>()) {
    if (!isConstant(layer.getWeightMutable().get()) && !readsOtherFormat(layer))
      continue;
    StringRef obstacle = exclusions.contains(layer)
                             ? "it stays float: the node is excluded"
                             : findObstacle(layer, precision);
    auto product = dyn_cast<MatMulOp>(*layer);
    if (!obstacle.empty())
      layers.refused.emplace_back(layer, obstacle);
    else if (!product)
      layers.convolutions.push_back(cast<ConvOp>(*layer));
    else if (tied.contains(product))
      layers.tiedHeads.push_back(product);
    else
      layers.products[product.getInput()].push_back(product);
  }
  return layers;
}

void LowPrecisionLayers::explainRefusals(Ledger &ledger) const {
  for (auto [op, reason] : refused)
    ledger.refuse({"quantize-layer", op->getResult(0), {op}}, reason);
}
