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

/// The runs for each batch, to within a factor of two.
constexpr size_t maxRuns = 96;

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
static std::vector<ArrayRef<size_t>> share(ArrayRef<size_t> indices,
                                           ArrayRef<Cut> cuts) {
  auto weigh = [&](size_t index) {
    return std::sqrt(std::min(cuts[index].error, 1.));
  };
  double most = indices.size() <= maxRuns
                    ? 0
                    : llvm::sum_of(llvm::map_range(indices, weigh)) / maxRuns;
  std::vector<ArrayRef<size_t>> runs;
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

Expected<std::vector<double>>
qfuse::measureSensitivity(Job &job, ModuleOp baseline, ArrayRef<Cut> cuts,
                          ArrayRef<size_t> batches) {
  static constexpr float zero = 0;
  std::vector<size_t> indices;
  std::vector<Host::Feed> zeros;
  for (auto [index, cut] : llvm::enumerate(cuts))
    if (cut.error > 0) {
      indices.push_back(index);
      zeros.push_back({inject(baseline, cut), {zero}});
    }
  std::vector<double> costs(cuts.size());
  if (indices.empty())
    return costs;
  ArrayRef<Checkpoint> checkpoints = job.reference->checkpoints;
  Probes probes(baseline);
  SmallVector<std::optional<size_t>> positions = probes.add(checkpoints);
  Expected<std::string> path = probes.write(job.scratch);
  if (!path)
    return path.takeError();

  std::vector<ArrayRef<size_t>> runs = share(indices, cuts);
  std::vector errors(runs.size(), std::vector<RelativeError>(positions.size()));
  auto runAll = [&](size_t rank, ArrayRef<Host::Array> wanted) -> Error {
    for (auto [run, own] : llvm::zip_equal(runs, errors)) {
      std::vector<Host::Feed> feeds = zeros;
      for (const size_t &index : run)
        if (const Cut::Deviation &added = cuts[index].deviations[rank];
            !added.values.empty())
          feeds[&index - indices.data()].array = {added.values, added.shape};
      auto compare = [&](ArrayRef<Host::Array> got, size_t) {
        for (auto [error, position, checkpoint] :
             llvm::zip_equal(own, positions, checkpoints))
          if (position)
            error.add(wanted[*position], got[*position], checkpoint.label.slice,
                      checkpoint.zeroPoint);
      };
      if (Error error = job.host->runWith(*path, batches[rank], feeds, compare))
        return error;
    }
    return Error::success();
  };
  for (size_t rank : llvm::seq(batches.size()))
    if (Error error = runWith(*job.host, *path, batches[rank], zeros,
                              std::bind_front(runAll, rank)))
      return error;
  job.scratch.remove(*path);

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
  return costs;
}
