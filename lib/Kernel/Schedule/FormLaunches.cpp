// List scheduling of tasks into launches.

#include "Codegen/Cost.h"
#include "Codegen/Task.h"
#include "SchedulePass.h"

namespace qfuse::cuda {
#define GEN_PASS_DEF_FORMLAUNCHESPASS
#include "qfuse/Kernel/Schedule/Passes.h.inc"
} // namespace qfuse::cuda

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;

namespace {
struct Part {
  kernel::TaskOp op;
  LaunchKind kind;
  Task::Size size;
};
using Launch = std::vector<Part>;

class Launches {
public:
  Launches(const Architecture &architecture, bool packs)
      : architecture(architecture), packs(packs) {}

  /// Each byte of a tensor is written once, by a task that is added before its
  /// readers.
  void add(Part part);
  /// Moves the tasks into their launches.
  void build(OpBuilder builder) const;

private:
  bool canJoin(const Launch &launch, Part part) const;

  const Architecture &architecture;
  bool packs;
  std::vector<Launch> launches;
  /// For each buffer, the launch after the last that writes it.
  DenseMap<Value, size_t> ready;
};
} // namespace

bool Launches::canJoin(const Launch &launch, Part part) const {
  constexpr size_t maxParts = 8;
  int64_t blocks = part.size.blocks;
  // All blocks get the registers and shared memory of the hungriest.
  bool areAlike = true;
  for (const Part &other : launch) {
    blocks += other.size.blocks;
    areAlike &= other.kind.tile == part.kind.tile &&
                other.kind.onTensorCores == part.kind.onTensorCores;
  }
  // A trace leaves the model's own launches as they are.
  kernel::TaskOp first = launch.front().op;
  return packs && launch.size() < maxParts &&
         first.getTraces() == part.op.getTraces() &&
         launch.front().size.threads == part.size.threads &&
         (areAlike || blocks <= 4 * architecture.multiprocessors);
}

void Launches::add(Part part) {
  // Moving far ahead would keep its results in memory for long.
  constexpr size_t maxLead = 8;
  size_t index = std::max(launches.size(), maxLead) - maxLead;
  for (Value input : part.op.getInputs())
    index = std::max(index, ready.lookup(input));
  while (index < launches.size() && !canJoin(launches[index], part))
    ++index;
  if (index == launches.size())
    launches.emplace_back();
  for (Value output : part.op.getOutputs())
    ready[output] = std::max(ready[output], index + 1);
  launches[index].push_back(std::move(part));
}

void Launches::build(OpBuilder builder) const {
  for (const Launch &launch : launches) {
    SmallVector<Location> locations;
    LaunchCost cost(architecture);
    for (Part part : launch) {
      locations.push_back(part.op.getLoc());
      cost.add(part.op.getEstimate().value_or(0), part.size.blocks);
    }
    auto op = kernel::LaunchOp::create(builder, builder.getFusedLoc(locations),
                                       std::lround(cost.get()));
    Block &body = op.getRegion().emplaceBlock();
    for (const Part &part : launch)
      part.op->moveBefore(&body, body.end());
  }
}

namespace {
struct FormLaunches final
    : SchedulePass<cuda::impl::FormLaunchesPassBase<FormLaunches>> {
  using SchedulePass::SchedulePass;

  LogicalResult runOn(func::FuncOp function) override {
    FailureOr<Architecture> architecture = getArchitecture(function);
    if (failed(architecture))
      return failure();
    Launches launches(*architecture, pack);
    for (auto op : function.getOps<kernel::TaskOp>()) {
      std::unique_ptr<Task> task = Task::read(op, TileChooser(*architecture));
      if (!task)
        return failure();
      launches.add({op, task->getKind(), task->getSize()});
    }
    launches.build(OpBuilder(function.front().getTerminator()));
    return success();
  }
};
} // namespace
