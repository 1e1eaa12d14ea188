// Decides which kernels their reader computes.

#include "Codegen/Gemm/Patch.h"
#include "Codegen/Task.h"
#include "SchedulePass.h"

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

static void markInner(Operation *op) {
  op->setAttr(innerAttrName, UnitAttr::get(op->getContext()));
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
    for (auto conv : function.getOps<kernel::ConvOp>())
      if (Operation *producer = getPrivateProducer(conv);
          isa_and_present<kernel::MapOp>(producer) &&
          producer->getNumOperands() > 0 && Patch::accepts(conv))
        markInner(producer);
    return success();
  }
};
} // namespace
