// The edits are ranked once. A few trials then find how many of them must go.

#include "ErrorBudget.h"

#include "Sensitivity.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Support/FormatVariadic.h"

using namespace qfuse;
using llvm::ArrayRef;
using llvm::Error;
using llvm::Expected;
using llvm::StringRef;
using Ids = std::vector<std::string>;

constexpr unsigned maxTrials = 6;
/// Rounding alone can change many codes of a noisy model, but a result that is
/// further off than this is wrong.
constexpr double maxUnavoidableError = 0.4;

static bool isEqualization(StringRef rule) {
  return rule == "equalize-layers" || rule == "smooth-input";
}

/// Without its conversions a file would not load on its target.
static bool isOptional(const Report::Entry &edit) {
  return edit.kind == "requantizing" &&
         !edit.getRule().starts_with("convert-") &&
         !isEqualization(edit.getRule());
}

static Ids getRules(auto &&edits) {
  llvm::SetVector<StringRef> rules;
  for (const Report::Entry &edit : edits)
    rules.insert(edit.getRule());
  return {rules.begin(), rules.end()};
}

Expected<Ids> qfuse::findCostlyEdits(Job &job, Judge &judge,
                                     const Report &first, double limit,
                                     bool isStrict) {
  auto measure = [&](ArrayRef<std::string> denied) {
    return job.run(denied, [&](mlir::ModuleOp module, Report &report) {
      return judge.measure(module, report).takeError();
    });
  };
  auto edits =
      llvm::to_vector<0>(llvm::make_filter_range(first.edits, isOptional));
  Ids best = getRules(edits);
  Expected<Report> floor = measure(best);
  if (!floor)
    return floor.takeError();
  // Equalizing across a Clip is exact only on values like those that
  // calibrated.
  if (floor->getWorstError() > limit &&
      llvm::any_of(getRules(first.edits), isEqualization)) {
    job.pipeline.equalize = false;
    Expected<Report> plain = measure({});
    if (!plain)
      return plain.takeError();
    return plain->getWorstError() <= limit
               ? Ids()
               : findCostlyEdits(job, judge, *plain, limit, isStrict);
  }
  double least = floor->getWorstError();
  if (least > (isStrict ? limit : maxUnavoidableError))
    return llvm::createStringError(llvm::formatv(
        "the error cannot be brought below {0:p}: it is {1:p} with only the "
        "edits that round or that the target needs{2}",
        limit, least,
        isStrict ? "" : "; --max-error or --no-verify accepts that"));
  if (least > limit / 2 && !isStrict)
    limit = std::hypot(least, limit * std::sqrt(0.75));
  if (first.getWorstError() <= limit || edits.empty())
    return Ids();

  Expected<std::vector<EditGroup>> groups = rankEdits(job, edits);
  if (!groups)
    return groups.takeError();
  // Denying `low` groups is too little, and `high` enough. Few usually are.
  size_t low = 0, high = groups->size() + 1;
  for (unsigned trial = 0; trial < maxTrials && low + 1 < high; ++trial) {
    size_t count = std::clamp<size_t>(
        std::lround(std::sqrt((low + 0.5) * high)), low + 1, high - 1);
    Ids denied;
    for (const EditGroup &group : ArrayRef(*groups).take_front(count))
      llvm::append_range(denied, group);
    Expected<Report> report = measure(denied);
    if (!report)
      return report.takeError();
    if (report->getWorstError() > limit) {
      low = count;
    } else {
      high = count;
      best = std::move(denied);
    }
  }
  return best;
}
