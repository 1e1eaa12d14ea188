// Finding the ops of a model in the launches that the back end makes of it.

#include "Prediction.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Pass/PassManager.h"
#include "qfuse/Transforms/Passes.h"

using namespace mlir;
using namespace qfuse;

void qfuse::readSchedule(Prediction &prediction, Scheduler schedule) {
  auto module = prediction.block.getParentOp()->getParentOfType<ModuleOp>();
  MLIRContext *context = module.getContext();
  IRMapping copies;
  OwningOpRef<ModuleOp> copy = cast<ModuleOp>(module->clone(copies));
  // Several ops may come from one node, so each gets a mark of its own.
  DenseMap<Location, Operation *> marked;
  for (auto [index, op] : llvm::enumerate(prediction.block)) {
    Location mark = FileLineColLoc::get(context, "op", index, 0);
    marked[mark] = &op;
    copies.lookup(&op)->setLoc(FusedLoc::get(context, {op.getLoc(), mark}));
  }

  ScopedDiagnosticHandler handler(context, [&](Diagnostic &diagnostic) {
    if (diagnostic.getSeverity() == DiagnosticSeverity::Error &&
        prediction.obstacle.empty())
      prediction.obstacle = StringRef(diagnostic.str()).split('\n').first.str();
  });
  PassManager passes(context);
  passes.addPass(createFuseSupergroupsPass({.target = "cuda"}));
  if (failed(passes.run(*copy)))
    return;
  FailureOr<std::vector<ScheduledLaunch>> launches = schedule(*copy);
  if (failed(launches))
    return;
  Prediction::Schedule &found = prediction.schedule.emplace();
  for (auto [index, launch] : llvm::enumerate(*launches)) {
    found.estimates.push_back(launch.estimate);
    launch.location->walk([&](Location part) {
      if (Operation *op = marked.lookup(part))
        found.launchesOf[op].push_back(index);
      return WalkResult::advance();
    });
  }
}
