// Gives each task its workspace.

#include "Codegen/Task.h"
#include "SchedulePass.h"

namespace qfuse::cuda {
#define GEN_PASS_DEF_PACKWEIGHTSPASS
#include "qfuse/Kernel/Schedule/Passes.h.inc"
} // namespace qfuse::cuda

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;

namespace {
struct PackWeights final
    : SchedulePass<cuda::impl::PackWeightsPassBase<PackWeights>> {
  LogicalResult runOn(func::FuncOp function) override {
    FailureOr<Architecture> architecture = getArchitecture(function);
    if (failed(architecture))
      return failure();
    Program program(function);
    for (auto op : function.getOps<kernel::TaskOp>()) {
      if (!op.getWorkspace().empty())
        continue;
      std::unique_ptr<Task> task = Task::read(op, TileChooser(*architecture));
      if (!task)
        return failure();
      program.getBuilder().setInsertionPoint(op);
      for (const View &view : task->createWorkspace(program))
        op.getWorkspaceMutable().append(view.buffer);
    }
    return success();
  }
};
} // namespace
