// What a function must be like before it is scheduled.

#include "SchedulePass.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;

func::FuncOp cuda::findFunction(ModuleOp module) {
  auto functions = module.getOps<func::FuncOp>();
  if (llvm::hasSingleElement(functions) &&
      (*functions.begin()).getBody().hasOneBlock())
    return *functions.begin();
  emitError(module.getLoc(),
            "cannot compile the model: it needs exactly one function");
  return {};
}

static LogicalResult checkWeight(Operation &op) {
  if (auto blocks = dyn_cast<DequantizeBlocksOp>(op);
      blocks && !llvm::all_of(op.getUses(), [&](OpOperand &use) {
        auto product = dyn_cast<kernel::MatMulOp>(use.getOwner());
        return product && use.getOperandNumber() == 1 &&
               kernel::isUnpackable(blocks, product.getTransposeWeight());
      }))
    return kernel::refuse(&op) << "no kernel unpacks its blocks";
  if (isa<kernel::ConvOp, kernel::ConvTransposeOp>(op) &&
      !op.getOperand(1).getDefiningOp<ConstantOp>())
    return kernel::refuse(&op) << "its weight is not a constant";
  auto matmul = dyn_cast<kernel::MatMulOp>(op);
  if (!matmul)
    return success();
  int64_t rank = matmul.getWeight().getType().getRank();
  if (rank == 1 || (rank > 2 && matmul.getInput().getType().getRank() == 1))
    return kernel::refuse(&op) << "no kernel multiplies by a vector, or a "
                                  "vector by a batch of matrices";
  return success();
}

static bool isStaticTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.hasStaticShape() && tensor.getNumElements() > 0;
}

LogicalResult cuda::checkKernels(func::FuncOp model) {
  if (!llvm::all_of(model.getArgumentTypes(), isStaticTensor))
    return emitError(model.getLoc(), "cannot compile the model: an input is "
                                     "no tensor of a static shape");
  for (Operation &op : model.front().without_terminator()) {
    if (!isa<kernel::KernelOpInterface, kernel::GatherOp, kernel::GenericOp,
             ConcatOp, ConstantOp, DequantizeBlocksOp, PadOp, ReinterpretOp,
             ReshapeOp, SplitOp, TransposeOp>(op) ||
        !llvm::all_of(op.getResultTypes(), isStaticTensor))
      return kernel::refuse(&op)
             << "it is not a kernel or a move with a static shape";
    if (failed(checkWeight(op)))
      return failure();
  }
  return success();
}

FailureOr<Architecture> cuda::getArchitecture(func::FuncOp host) {
  auto name = host->getAttrOfType<StringAttr>(gpuAttrName);
  if (!name)
    return emitError(host.getLoc(), "--qkernel-choose-tiles has to run first");
  return Architecture::find(name, host.getLoc());
}
