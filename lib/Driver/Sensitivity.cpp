// The baseline gets an addend at each cut. It is loaded once, and then runs
// with the deviations of a few neighbouring cuts at a time, and zero at the
// others.

#include "Sensitivity.h"

#include "Probes.h"
#include "RelativeError.h"
#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Dialect/Names.h"
#include "qfuse/Dialect/Ops.h"

using namespace mlir;
using namespace qfuse;
using llvm::Error;
using llvm::Expected;

/// The runs for each batch: of all cuts, to within a factor of two, and then of
/// single cuts from the costliest of those runs.
constexpr size_t maxRuns = 64, maxSingleRuns = 48;

/// Neighbours in the list of the cuts that deviate.
using Run = ArrayRef<size_t>;

/// Returns the name of the addend.
static std::string inject(ModuleOp module, const Cut &cut) {
  Value value = cut.use ? cut.use->get() : cut.value;
  Value addend =
      addInput(module, UnrankedTensorType::get(getElementTypeOrSelf(value)));
  OpBuilder builder(module);
  builder.setInsertionPointAfterValue(value);
  auto sum = AddOp::create(builder, builder.getUnknownLoc(), value.getType(),
                           value, addend);
  if (cut.use) {
    cut.use->set(sum);
  } else {
    // A checkpoint is found by its id.
    setIds(sum, getId(value));
    setIds(value.getDefiningOp(), deriveId(value, "_exact"));
    value.replaceAllUsesExcept(sum, sum);
  }
  return getId(addend).str();
}

/// Splits `indices` into runs. A cut whose own error is large runs alone.
static std::vector<Run> share(ArrayRef<size_t> indices, ArrayRef<Cut> cuts) {
  auto weigh = [&](size_t index) {
    return std::sqrt(std::min(cuts[index].error, 1.));
  };
  double most = indices.size() <= maxRuns
                    ? 0
                    : llvm::sum_of(llvm::map_range(indices, weigh)) / maxRuns;
  std::vector<Run> runs;
  while (!indices.empty()) {
    size_t count = 1;
    for (double sum = weigh(indices.front());
         count < indices.size() && (sum += weigh(indices[count])) <= most;)
      ++count;
    runs.push_back(indices.take_front(count));
    indices = indices.drop_front(count);
  }
  return runs;
}

namespace {
class Injector {
public:
  Injector(Job &job, ArrayRef<Cut> cuts, ArrayRef<size_t> batches)
      : costs(cuts.size()), job(job), cuts(cuts), batches(batches) {}

  Error prepare(ModuleOp baseline);
  /// Sets the costs of the cuts of `runs`.
  Error measure(ArrayRef<Run> runs);

  std::vector<size_t> deviating;
  std::vector<double> costs;
  std::string path;

private:
  using Errors = std::vector<RelativeError>;
  Error runOnce(Run run, size_t rank, ArrayRef<Host::Array> wanted,
                Errors &errors);

  Job &job;
  ArrayRef<Cut> cuts;
  ArrayRef<size_t> batches;
  /// One for each of `deviating`.
  std::vector<Host::Feed> zeros;
  SmallVector<std::optional<size_t>> positions;
};
} // namespace

Error Injector::prepare(ModuleOp baseline) {
  static constexpr float zero = 0;
  for (auto [index, cut] : llvm::enumerate(cuts))
    if (cut.error > 0) {
      deviating.push_back(index);
      zeros.push_back({inject(baseline, cut), {zero}});
    }
  Probes probes(baseline);
  positions = probes.add(job.reference->checkpoints);
  return probes.write(job.scratch).moveInto(path);
}

Error Injector::runOnce(Run run, size_t rank, ArrayRef<Host::Array> wanted,
                        Errors &errors) {
  std::vector<Host::Feed> feeds = zeros;
  for (const size_t &index : run)
    if (const Cut::Deviation &added = cuts[index].deviations[rank];
        !added.values.empty())
      feeds[&index - deviating.data()].array = {added.values, added.shape};
  return job.host->runWith(
      path, batches[rank], feeds, [&](ArrayRef<Host::Array> got, size_t) {
        for (auto [error, position, checkpoint] :
             llvm::zip_equal(errors, positions, job.reference->checkpoints))
          if (position)
            error.add(wanted[*position], got[*position], checkpoint.label.slice,
                      checkpoint.zeroPoint);
      });
}

Error Injector::measure(ArrayRef<Run> runs) {
  std::vector errors(runs.size(), Errors(positions.size()));
  for (size_t rank : llvm::seq(runs.empty() ? 0 : batches.size())) {
    auto runAll = [&](ArrayRef<Host::Array> wanted) -> Error {
      for (auto [run, own] : llvm::zip_equal(runs, errors))
        if (Error error = runOnce(run, rank, wanted, own))
          return error;
      return Error::success();
    };
    if (Error error = runWith(*job.host, path, batches[rank], zeros, runAll))
      return error;
  }

  // The cuts of a run share its cost by their own errors.
  for (auto [run, own] : llvm::zip_equal(runs, errors)) {
    double worst = 0, total = 0;
    for (const RelativeError &error : own)
      worst = std::max(worst, error.get().value_or(0));
    for (size_t index : run)
      total += std::pow(cuts[index].error, 2);
    for (size_t index : run)
      costs[index] = std::pow(worst * cuts[index].error, 2) / total;
  }
  return Error::success();
}

static std::vector<Run> splitCostliest(std::vector<Run> runs,
                                       ArrayRef<double> costs) {
  std::ranges::sort(runs, {}, [&](Run run) {
    double cost = 0;
    for (size_t index : run)
      cost += costs[index];
    return std::pair(-cost, run.front());
  });
  std::vector<Run> singles;
  for (Run run : runs)
    if (run.size() > 1 && singles.size() + run.size() <= maxSingleRuns)
      for (const size_t &index : run)
        singles.emplace_back(index);
  return singles;
}

Expected<std::vector<double>>
qfuse::measureSensitivity(Job &job, ModuleOp baseline, ArrayRef<Cut> cuts,
                          ArrayRef<size_t> batches) {
  Injector injector(job, cuts, batches);
  if (Error error = injector.prepare(baseline))
    return error;
  std::vector<Run> runs = share(injector.deviating, cuts);
  if (Error error = injector.measure(runs))
    return error;
  if (Error error = injector.measure(splitCostliest(runs, injector.costs)))
    return error;
  job.scratch.remove(injector.path);
  return std::move(injector.costs);
}
