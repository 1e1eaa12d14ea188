// The pass that takes a model to GPU kernels.

#include "Codegen/Approximations.h"
#include "Kernel/Schedule/Scheduler.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "qfuse/Conversion/GPU/Passes.h"
#include "qfuse/Conversion/Kernels/Passes.h"
#include "qfuse/Kernel/IR/Ops.h"
#include "qfuse/Kernel/Transforms/Passes.h"

namespace qfuse {
#define GEN_PASS_DEF_CONVERTTOGPUPASS
#include "qfuse/Conversion/GPU/Passes.h.inc"
} // namespace qfuse

using namespace mlir;
using namespace qfuse;

static LogicalResult convertToGPU(ModuleOp module,
                                  const ConvertToGPUPassOptions &options) {
  auto architecture = cuda::Architecture::find(options.arch, module.getLoc());
  if (failed(architecture))
    return failure();
  cuda::TileChooser tiles{*architecture};
  for (StringRef choice : options.tiles)
    if (failed(tiles.prefer(choice, module.getLoc())))
      return failure();
  auto functions = module.getOps<func::FuncOp>();
  if (!llvm::hasSingleElement(functions))
    return emitError(module.getLoc(),
                     "cannot compile the model: it needs exactly one function");
  if (failed(convertToKernels(module, Coverage::Whole)))
    return failure();
  kernel::splitVolumes((*functions.begin()).front());
  cuda::approximateFunctions(module);
  return cuda::schedule(*functions.begin(), tiles, options);
}

namespace {
struct ConvertToGPU final : qfuse::impl::ConvertToGPUPassBase<ConvertToGPU> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(convertToGPU(getOperation(), {arch, llvm::to_vector(tiles),
                                             float16, pack, trace, survey})))
      signalPassFailure();
  }
};
} // namespace
