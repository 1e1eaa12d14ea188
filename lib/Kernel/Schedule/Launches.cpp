// List scheduling, and the kernel that branches on its block's index.

#include "Launches.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace qfuse::cuda;

bool Launches::canJoin(const Launch &launch, const Part &part) const {
  constexpr size_t maxParts = 8;
  int64_t blocks = part.blocks;
  // All blocks get the registers and shared memory of the hungriest.
  bool areAlike = true;
  for (const Part &other : launch) {
    blocks += other.blocks;
    areAlike &= other.kind.tile == part.kind.tile &&
                other.kind.onTensorCores == part.kind.onTensorCores;
  }
  return options.maxBlocks > 0 && launch.size() < maxParts &&
         launch.front().emitter->threads == part.emitter->threads &&
         (areAlike || blocks <= options.maxBlocks);
}

void Launches::add(const LaunchKind &kind, Location location,
                   ArrayRef<Output> outputs,
                   function_ref<int64_t(Emitter &)> emit) {
  if (options.onlyProducts && kind.tile.empty())
    return;
  // Kernels are shared between nodes, so only their launches have locations.
  auto emitter = std::make_unique<Emitter>(
      UnknownLoc::get(location.getContext()), options.startEarly);
  int64_t blocks = emit(*emitter);

  // Moving far ahead would keep its results in memory for long.
  constexpr size_t maxLead = 8;
  size_t index = std::max(launches.size(), maxLead) - maxLead;
  for (const View &view : emitter->parameters)
    if (llvm::none_of(outputs,
                      [&](const View &output) { return output == view; }))
      index = std::max(index, ready.lookup(view.buffer));
  Part part{std::move(emitter), blocks, kind, location};
  while (index < launches.size() && !canJoin(launches[index], part))
    ++index;
  if (index == launches.size())
    launches.emplace_back();
  launches[index].push_back(std::move(part));
  for (const View &output : outputs)
    ready[output.buffer] = std::max(ready[output.buffer], index + 1);
}

void Launches::launchTogether(Launch &launch) {
  const Emitter &first = *launch.front().emitter;
  Emitter whole(first.getLoc(), options.startEarly);
  whole.threads = first.threads;
  // Left to guess, ptxas spills a few registers to fit one more block.
  whole.residentBlocks =
      std::max<int64_t>(first.residentBlocks, 2 * blockThreads / whole.threads);
  Int index = whole.getBlockIndex();
  LaunchKind kind;
  llvm::SetVector<StringRef> families;
  SmallVector<Location> locations;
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
    body.walk([&](NVVM::BlockIdXOp op) {
      op.replaceAllUsesWith(own);
      op.erase();
    });
    branch.thenBlock()->getOperations().splice(branch.thenBlock()->begin(),
                                               body.getOperations());
    whole.setInsertionPointToStart(branch.elseBlock());

    whole.sharedBytes = std::max(whole.sharedBytes, part.emitter->sharedBytes);
    if (part.emitter->residentBlocks > 0)
      whole.residentBlocks =
          std::min(whole.residentBlocks, part.emitter->residentBlocks);
    families.insert(part.kind.family);
    locations.push_back(part.location);
    kind.onTensorCores |= part.kind.onTensorCores;
    if (kind.tile.empty())
      kind.tile = part.kind.tile;
  }
  whole.setInsertionPointToEnd(&whole.body.front());
  // That hint makes it overfill them for a product of floats.
  if (!kind.tile.empty() && !kind.onTensorCores)
    whole.residentBlocks = 0;
  kind.family = llvm::join(families, "+");
  program.launch(whole, blocks, kind, whole.getFusedLoc(locations));
}

void Launches::flush() {
  for (Launch &launch : launches) {
    if (Part &part = launch.front(); launch.size() == 1)
      program.launch(*part.emitter, part.blocks, part.kind, part.location);
    else
      launchTogether(launch);
  }
  launches.clear();
  ready.clear();
}
