// One kernel function for each launch.

#include "EmitLaunches.h"

#include "Codegen/Task.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;

namespace {
struct Part {
  std::unique_ptr<Emitter> emitter;
  int64_t blocks;
  LaunchKind kind;
};
} // namespace

/// A kernel that branches on its block's index.
static void launchTogether(MutableArrayRef<Part> launch, kernel::LaunchOp op,
                           Program &program) {
  const Emitter &first = *launch.front().emitter;
  Emitter whole(first.getLoc(), first.startsEarly);
  whole.threads = first.threads;
  // Left to guess, ptxas spills a few registers to fit one more block.
  whole.residentBlocks =
      std::max<int64_t>(first.residentBlocks, 2 * blockThreads / whole.threads);
  Int index = whole.getBlockIndex();
  LaunchKind kind{.estimate = launch.front().kind.estimate};
  llvm::SetVector<StringRef> families;
  int64_t blocks = 0;
  for (Part &part : launch) {
    Value own = (index - blocks).materialize(whole);
    blocks += part.blocks;
    auto branch = scf::IfOp::create(whole, whole.isBelow(index, blocks),
                                    /*withElseRegion=*/true);
    Block &body = part.emitter->body.front();
    for (auto [argument, view] :
         llvm::zip_equal(body.getArguments(), part.emitter->parameters))
      argument.replaceAllUsesWith(whole.addParameter(view));
    body.walk([&](NVVM::BlockIdXOp id) {
      id.replaceAllUsesWith(own);
      id.erase();
    });
    branch.thenBlock()->getOperations().splice(branch.thenBlock()->begin(),
                                               body.getOperations());
    whole.setInsertionPointToStart(branch.elseBlock());

    whole.sharedBytes = std::max(whole.sharedBytes, part.emitter->sharedBytes);
    if (part.emitter->residentBlocks > 0)
      whole.residentBlocks =
          std::min(whole.residentBlocks, part.emitter->residentBlocks);
    families.insert(part.kind.family);
    kind.onTensorCores |= part.kind.onTensorCores;
    if (kind.tile.empty())
      kind.tile = part.kind.tile;
  }
  whole.setInsertionPointToEnd(&whole.body.front());
  // That hint makes it overfill them for a product of two tensors of floats.
  if (llvm::any_of(launch, [](const Part &part) {
        return !part.kind.onTensorCores &&
               part.kind.problem.starts_with("views");
      }))
    whole.residentBlocks = 0;
  kind.family = llvm::join(families, "+");
  program.launch(whole, blocks, kind, op.getLoc());
}

LogicalResult cuda::emitLaunches(func::FuncOp host,
                                 const Architecture &architecture,
                                 function_ref<void(Operation *)> onKernel) {
  Program program(host);
  program.onKernel = onKernel;
  for (auto launch : llvm::to_vector(host.getOps<kernel::LaunchOp>())) {
    SmallVector<Part, 1> parts;
    for (auto op : launch.getBody()->getOps<kernel::TaskOp>()) {
      std::unique_ptr<Task> task = Task::read(op, TileChooser(architecture));
      if (!task)
        return failure();
      // Kernels are shared between nodes, so only their launches have
      // locations.
      auto emitter = std::make_unique<Emitter>(
          UnknownLoc::get(host.getContext()), architecture.canStartEarly());
      emitter->convertsSlowly = architecture.convertsSlowly();
      int64_t blocks = task->emit(
          *emitter, llvm::map_to_vector<3>(op.getWorkspace(), [](Value buffer) {
            return View::get(buffer);
          }));
      parts.push_back({std::move(emitter), blocks, task->getKind()});
      parts.back().kind.estimate = launch.getEstimate();
    }
    if (Part &part = parts.front(); parts.size() == 1)
      program.launch(*part.emitter, part.blocks, part.kind, launch.getLoc());
    else
      launchTogether(parts, launch, program);
    launch.erase();
  }
  return success();
}
