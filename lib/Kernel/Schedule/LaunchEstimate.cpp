// Asking the cost model about tensors in the layouts that they usually get.

#include "LaunchEstimate.h"

#include "Codegen/Cost.h"
#include "Codegen/Layers.h"
#include "Destinations.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;

static View sketchView(Value value, unsigned axis) {
  return View::layOut(value.getType(), axis);
}

/// The operands that `op` will have, without their buffers.
static Operands sketchOperands(Operation *op, unsigned axis) {
  constexpr size_t maxColumnExtras = 4;
  auto kernel = cast<kernel::KernelOpInterface>(op);
  Operands operands{.epilogue = &kernel.getEpilogue().front(), .axis = axis};
  for (Value extra : kernel.getExtraInputs()) {
    if (isLayer(op) && isColumnConstant(extra, op, axis) &&
        operands.columnExtras.size() < maxColumnExtras)
      operands.columnExtras.emplace_back(operands.extras.size(),
                                         std::vector<int32_t>());
    operands.extras.push_back(
        View::layOut(extra.getType(), std::nullopt)
            .broadcast(getExtents(op->getResult(0).getType())));
  }
  for (OpResult result : op->getResults())
    operands.outputs.push_back(
        {sketchView(result, axis), result.getResultNumber()});
  return operands;
}

/// The bytes of the tensors that `kernels` read from outside, and of the first
/// one's results.
static double countBytes(ArrayRef<Operation *> kernels) {
  SmallVector<Value> tensors(kernels.front()->getResults());
  for (Operation *op : kernels)
    for (Value operand : op->getOperands())
      if (!operand.getDefiningOp<ConstantOp>() &&
          !llvm::is_contained(kernels, operand.getDefiningOp()))
        tensors.push_back(operand);
  double bytes = 0;
  for (Value tensor : tensors)
    bytes += countBytes(View::layOut(tensor.getType(), std::nullopt));
  return bytes;
}

static double estimateSweep(Operation *op, double bytes,
                            const Architecture &architecture) {
  double instructions = countInstructions(op);
  if (auto window = op->getAttrOfType<WindowAttr>("window"))
    instructions += llvm::product_of(window.getKernel());
  return estimateSweep(
      bytes,
      cast<ShapedType>(op->getResult(0).getType()).getNumElements() *
          instructions,
      architecture);
}

/// Without the launch, and with all tensors in L2.
static FailureOr<double> estimateLayer(ArrayRef<Operation *> kernels,
                                       const Architecture &architecture) {
  Operation *op = kernels.front();
  LayerReader reader{sketchView, sketchOperands, architecture};
  unsigned axis = *getChannelAxis(cast<kernel::KernelOpInterface>(op));
  if (kernels.size() > 1 && endsFusedKernel(op)) {
    auto kernel = reader.readFused(op, sketchOperands(op, axis));
    if (failed(kernel))
      return failure();
    return *kernel ? (*kernel)->estimate() : INFINITY;
  }
  FailureOr<Gemm> gemm = reader.read(op, kernels.size() - 1);
  if (failed(gemm))
    return failure();
  if (kernels.size() > 1 && !gemm->computesRows())
    return INFINITY;
  // A pool will take over the epilogue of its convolution.
  Operands operands = sketchOperands(gemm->pool ? kernels[1] : op, axis);
  operands.outputs = sketchOperands(op, axis).outputs;
  std::optional<Tile> tile = TileChooser(architecture).choose(*gemm, operands);
  return tile ? estimateCost(*tile, *gemm, operands, architecture) : INFINITY;
}

FailureOr<double> cuda::estimateLaunch(ArrayRef<Operation *> kernels,
                                       const Architecture &architecture) {
  double bytes = ::countBytes(kernels), gap = architecture.getLaunchGap();
  if (llvm::none_of(kernels, isLayer))
    return gap + ::estimateSweep(kernels.front(), bytes, architecture);
  FailureOr<double> time = estimateLayer(kernels, architecture);
  if (failed(time))
    return failure();
  return gap + withDram(*time, bytes, 0, architecture);
}
