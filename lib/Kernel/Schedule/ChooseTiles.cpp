// Gives each task its tile and its estimate.

#include "Codegen/Task.h"
#include "SchedulePass.h"
#include "llvm/ADT/StringSet.h"

namespace qfuse::cuda {
#define GEN_PASS_DEF_CHOOSETILESPASS
#include "qfuse/Kernel/Schedule/Passes.h.inc"
} // namespace qfuse::cuda

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;

static void dropResults(func::FuncOp host) {
  host.front().getTerminator()->setOperands({});
  std::ignore = host.eraseResults(BitVector(host.getNumResults(), true));
}

namespace {
struct ChooseTiles final
    : SchedulePass<cuda::impl::ChooseTilesPassBase<ChooseTiles>> {
  using SchedulePass::SchedulePass;

  LogicalResult runOn(func::FuncOp function) override {
    FailureOr<Architecture> architecture =
        Architecture::find(arch, function.getLoc());
    if (failed(architecture))
      return failure();
    TileChooser chooser(*architecture);
    for (StringRef choice : tiles)
      if (failed(chooser.prefer(choice, function.getLoc())))
        return failure();
    Builder builder(function);
    function->setAttr(gpuAttrName, builder.getStringAttr(arch));

    llvm::StringSet<> surveyed;
    for (auto op :
         llvm::make_early_inc_range(function.getOps<kernel::TaskOp>())) {
      std::unique_ptr<Task> task = Task::read(op, chooser);
      if (!task)
        return failure();
      LaunchKind kind = task->getKind();
      if (!kind.tile.empty())
        op.setTile(kind.tile);
      op.setEstimate(std::lround(task->estimate()));
      if (!survey)
        continue;
      if (chooser.isPreferred(kind.tile) &&
          surveyed.insert(kind.problem).second)
        op->setLoc(NameLoc::get(builder.getStringAttr(kind.problem)));
      else
        op.erase();
    }
    if (survey)
      dropResults(function);
    return success();
  }
};
} // namespace
