// The pass that takes a model to GPU kernels.

#include "Codegen/Approximations.h"
#include "EmitLaunches.h"
#include "Kernel/Schedule/SchedulePass.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Pass/PassManager.h"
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

namespace {
struct ConvertToGPU final : qfuse::impl::ConvertToGPUPassBase<ConvertToGPU> {
  using Base::Base;

  LogicalResult schedule(ModuleOp module, bool float8) {
    if (failed(convertToKernels(module, Coverage::Whole)))
      return failure();
    kernel::splitVolumes(cuda::findFunction(module).front());
    cuda::approximateFunctions(module);
    OpPassManager passes(ModuleOp::getOperationName());
    passes.addPass(cuda::createFuseBlocksPass({arch, fuseAlways}));
    passes.addPass(cuda::createAssignLayoutsPass({float16, float8}));
    passes.addPass(cuda::createAssignBuffersPass({float16, float8, trace}));
    passes.addPass(
        cuda::createChooseTilesPass({arch, llvm::to_vector(tiles), survey}));
    passes.addPass(cuda::createPackWeightsPass());
    passes.addPass(cuda::createFormLaunchesPass({pack && !survey}));
    return runPipeline(passes, module);
  }

  LogicalResult convert(ModuleOp module) {
    auto architecture = cuda::Architecture::find(arch, module.getLoc());
    if (failed(architecture) || !cuda::findFunction(module) ||
        failed(schedule(module, architecture->hasFloat8())))
      return failure();
    return emit ? cuda::emitLaunches(cuda::findFunction(module), *architecture)
                : success();
  }

  void runOnOperation() override {
    if (failed(convert(getOperation())))
      signalPassFailure();
  }
};
} // namespace
