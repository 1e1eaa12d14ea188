// Decides which kernels their reader computes.

#include "Codegen/Cost.h"
#include "Codegen/Gemm/Patch.h"
#include "Codegen/Gemm/TileCost.h"
#include "Codegen/Task.h"
#include "Destinations.h"
#include "SchedulePass.h"
#include "mlir/IR/TypeUtilities.h"

namespace qfuse::cuda {
#define GEN_PASS_DEF_FUSEBLOCKSPASS
#include "qfuse/Kernel/Schedule/Passes.h.inc"
} // namespace qfuse::cuda

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;

/// The kernel whose one result only `layer` reads, as its first operand.
static kernel::KernelOpInterface getPrivateProducer(Operation *layer) {
  auto producer =
      layer->getOperand(0).getDefiningOp<kernel::KernelOpInterface>();
  return producer && producer->getNumResults() == 1 && producer->hasOneUse()
             ? producer
             : nullptr;
}

/// Whether `layer` multiplies codes, in whole chunks, by constant weights.
static bool readsCodes(Operation *layer, unsigned axis) {
  Value input = layer->getOperand(0);
  return Grid::of(input) && hasPackedWeight(layer) &&
         getExtents(input.getType())[axis] >= chunkBytes;
}

/// Whether each row of the product `op` is one row of its input.
static bool isPointwise(Operation *op) {
  auto conv = dyn_cast_if_present<kernel::ConvOp>(op);
  if (!conv)
    return isa_and_present<kernel::MatMulOp>(op) &&
           readsCodes(op, getInnerAxis(op));
  WindowAttr window = conv.getWindow();
  return conv.getGroups() == 1 && readsCodes(op, 1) &&
         llvm::all_of(llvm::seq(window.getRank()),
                      [&](unsigned axis) {
                        return window.getSpan(axis) == 1 &&
                               window.getStride(axis) == 1;
                      }) &&
         conv.getInput().getType().getShape().drop_front(2) ==
             cast<kernel::KernelOpInterface>(op).getShape().drop_front(2) &&
         llvm::all_of(window.getPads(), [](int64_t pad) { return pad == 0; });
}

static bool isDepthwise(Operation *op) {
  auto conv = dyn_cast<kernel::ConvOp>(op);
  return conv && conv.getWindow().getRank() == 2 && readsCodes(op, 1) &&
         std::cmp_equal(conv.getGroups(),
                        conv.getWeight().getType().getDimSize(0)) &&
         conv.getWeight().getType().getDimSize(1) == 1;
}

/// Whether a kernel stores `value`, and so can give it the layout that is
/// wanted.
static bool isStored(Value value) {
  Operation *op = value.getDefiningOp();
  if (isa_and_present<ReinterpretOp, ReshapeOp, SplitOp, TransposeOp>(op))
    return isStored(op->getOperand(0));
  return op != nullptr;
}

/// Whether `op` is a map or a norm that can make the rows of `layer`.
static bool makesRows(Operation *op, Operation *layer) {
  auto isPlain = [](Value input) {
    Type element = getElementTypeOrSelf(input);
    return isStored(input) && !element.isInteger(64) && !element.isInteger(16);
  };
  auto norm = dyn_cast<kernel::NormalizeOp>(op);
  return op->getNumOperands() > 0 && op->getNumOperands() <= 4 &&
         llvm::all_of(op->getOperands(), isPlain) &&
         (norm ? !norm.getNorm().isSoftmax() &&
                     norm.getNorm().getFirst() == getInnerAxis(layer)
               : isa<kernel::MapOp>(op));
}

/// The kernels that `layer` could compute, from the nearest on.
static SmallVector<Operation *, 2> findCandidates(Operation *layer) {
  Operation *producer =
      isPointwise(layer) ? getPrivateProducer(layer) : nullptr;
  if (producer && makesRows(producer, layer))
    return {producer};
  if (!producer || !isa<kernel::ConvOp>(layer) || !isDepthwise(producer))
    return {};
  Operation *expansion = getPrivateProducer(producer);
  if (isa_and_present<kernel::ConvOp>(expansion) && isPointwise(expansion))
    return {producer, expansion};
  return {producer};
}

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

/// The time of one launch in which the first of `kernels` computes the others.
/// Infinite if it cannot.
static FailureOr<double> estimateLaunch(ArrayRef<Operation *> kernels,
                                        const Architecture &architecture) {
  Operation *op = kernels.front();
  double bytes = countBytes(kernels), gap = architecture.getLaunchGap();
  if (!isLayer(op))
    return gap +
           estimateSweep(
               bytes,
               cast<ShapedType>(op->getResult(0).getType()).getNumElements() *
                   countInstructions(op),
               architecture);
  FailureOr<Gemm> gemm =
      LayerReader{sketchView, sketchOperands}.read(op, kernels.size() - 1);
  if (failed(gemm))
    return failure();
  Operands operands =
      sketchOperands(op, *getChannelAxis(cast<kernel::KernelOpInterface>(op)));
  std::optional<Tile> tile = TileChooser(architecture).choose(*gemm, operands);
  if (!tile || (kernels.size() > 1 && !gemm->prologue))
    return INFINITY;
  return gap + withDram(estimateCost(*tile, *gemm, operands, architecture),
                        bytes, 0, architecture);
}

static void markInner(Operation *op) {
  op->setAttr(innerAttrName, UnitAttr::get(op->getContext()));
}

static LogicalResult fuse(Operation *layer, const Architecture &architecture) {
  if (auto conv = dyn_cast<kernel::ConvOp>(layer);
      conv && Patch::accepts(conv)) {
    if (Operation *producer = getPrivateProducer(conv);
        isa_and_present<kernel::MapOp>(producer) &&
        producer->getNumOperands() > 0)
      markInner(producer);
    return success();
  }
  SmallVector<Operation *, 3> kernels{layer};
  kernels.append(findCandidates(layer));
  size_t best = 1;
  double apart = 0, mostGained = 0;
  for (size_t count = 1; kernels.size() > 1 && count <= kernels.size();
       ++count) {
    FailureOr<double> alone = estimateLaunch(kernels[count - 1], architecture);
    if (failed(alone))
      return failure();
    apart += *alone;
    FailureOr<double> together =
        count == 1
            ? alone
            : estimateLaunch(ArrayRef(kernels).take_front(count), architecture);
    if (failed(together))
      return failure();
    if (apart - *together > mostGained)
      std::tie(best, mostGained) = std::pair(count, apart - *together);
  }
  llvm::for_each(ArrayRef(kernels).slice(1, best - 1), markInner);
  return success();
}

namespace {
struct FuseBlocks final
    : SchedulePass<cuda::impl::FuseBlocksPassBase<FuseBlocks>> {
  using SchedulePass::SchedulePass;

  LogicalResult runOn(func::FuncOp function) override {
    FailureOr<Architecture> architecture =
        Architecture::find(arch, function.getLoc());
    if (failed(architecture) || failed(checkKernels(function)))
      return failure();
    for (Operation &op : llvm::reverse(function.front()))
      if (isLayer(&op) && !isInner(&op) && failed(fuse(&op, *architecture)))
        return failure();
    return success();
  }
};
} // namespace
