// Reading the launches of a scheduled module.

#include "Launches.h"

#ifdef QFUSE_ENABLE_CUDA
#include "mlir/Pass/PassManager.h"
#include "qfuse/Conversion/GPU/Passes.h"
#include "qfuse/Kernel/IR/Ops.h"

using namespace mlir;
using namespace qfuse;

static FailureOr<std::vector<ScheduledLaunch>> schedule(ModuleOp module) {
  PassManager passes(module.getContext());
  passes.addPass(createConvertToGPUPass({.emit = false}));
  if (failed(passes.run(module)))
    return failure();
  std::vector<ScheduledLaunch> launches;
  module.walk([&](kernel::LaunchOp op) {
    launches.push_back({op.getLoc(), static_cast<double>(op.getEstimate())});
  });
  return launches;
}

Scheduler qfuse::getScheduler() { return schedule; }
#else
qfuse::Scheduler qfuse::getScheduler() { return {}; }
#endif
