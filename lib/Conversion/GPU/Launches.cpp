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
    areAlike &= other.kind.tile == part.kind.tile;
  }
  return maxBlocks > 0 && launch.size() < maxParts &&
         (areAlike || blocks <= maxBlocks);
}

void Launches::add(const LaunchKind &kind, Location location,
                   ArrayRef<Output> outputs,
                   function_ref<int64_t(Emitter &)> emit) {
  // Kernels are shared between nodes, so only their launches have locations.
  auto emitter =
      std::make_unique<Emitter>(UnknownLoc::get(location.getContext()));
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
  Emitter whole(launch.front().emitter->getLoc());
  Int index = whole.getBlockIndex();
  LaunchKind kind{.isPacked = true};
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
    families.insert(part.kind.family);
    locations.push_back(part.location);
    kind.onTensorCores |= part.kind.onTensorCores;
    if (kind.tile.empty())
      kind.tile = part.kind.tile;
  }
  whole.setInsertionPointToEnd(&whole.body.front());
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
