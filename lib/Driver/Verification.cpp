// The first result is usually good, and is then written as it is.

#include "Verification.h"

#include "ErrorBudget.h"
#include "Ranking.h"
#include "qfuse/Analysis/Ledger.h"
#include "qfuse/Driver/Driver.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringSet.h"

#include <numbers>

using namespace mlir;
using namespace qfuse;
using llvm::Error;
using llvm::Expected;
using Ids = std::vector<std::string>;

/// A result takes more than this times its input's time only if it is slower.
constexpr double timingNoise = 1.1;

/// Lists those of `denied` that have had an effect, and gives their refusals
/// the true reason.
static void noteDenied(ArrayRef<std::string> denied, Report &report) {
  llvm::StringSet<> ids(llvm::from_range, denied), used;
  for (Report::Entry &refusal : report.refusals)
    for (StringRef id : {StringRef(refusal.id), refusal.getRule()})
      if (ids.contains(id) && refusal.reason == Ledger::keptReason) {
        refusal.reason = "verification denied it";
        used.insert(id);
      }
  for (const std::string &id : denied)
    if (used.erase(id))
      report.denied.push_back(id);
}

/// A repair that cannot be measured gives no float tensor a grid, which might
/// clip it.
static Expected<Report> repairBlindly(Job &job, std::optional<double> maxError,
                                      StringRef reason, Job::User write) {
  if (maxError)
    return llvm::createStringError(
        "--max-error needs an error to measure, but " + reason);
  Ids denied;
  if (!job.pipeline.quantize)
    denied = {"quantize-input", "quantize-skip", "quantize-output"};
  job.deny(denied);
  return job.run({}, [&](ModuleOp module, Report &report) {
    report.unjudged = reason;
    noteDenied(denied, report);
    return write(module, report);
  });
}

/// What a repair that is slower than its input should go without. Some
/// processors run a concat faster if it requantizes; after that, only the edits
/// that keep the runtime's results right stay.
static Ids findSlowRules(const Report &report) {
  auto isOptional = [](const Report::Entry &edit) {
    return !keepsResultsRight(edit) &&
           !llvm::is_contained({"convert-activation", "convert-bias"},
                               edit.getRule());
  };
  Ids rules = getRules(llvm::filter_to_vector<0>(report.edits, isOptional));
  return llvm::is_contained(rules, "unify-scales") ? Ids{"unify-scales"}
                                                   : rules;
}

Expected<Report> qfuse::repairVerified(Job &job, std::optional<double> maxError,
                                       Job::User write) {
  if (!job.verifies)
    return job.run({}, write);
  if (!job.reference)
    return repairBlindly(job, maxError, job.unjudged, write);
  Expected<Judge> judge = Judge::create(*job.reference, *job.host, job.scratch,
                                        job.traits.isOnnxRuntime);
  if (!judge)
    return repairBlindly(job, maxError, toString(judge.takeError()), write);

  // The models that take these formats are too large to stay loaded.
  if (job.precision)
    job.host->unload();

  bool isCoarse = job.precision &&
                  job.precision->weights.kind != numerics::WeightFormat::Int8;
  double limit =
      maxError.value_or(isCoarse ? defaultCoarseMaxError : defaultMaxError);
  std::string calibrator = job.pipeline.calibrator;
  Ids denied;
  std::optional<double> noise;
  bool hasSearched = false;
  while (true) {
    enum { Written, TooFarOff, Slower, Unjudged } verdict = Written;
    Expected<Report> report =
        job.run({}, [&](ModuleOp module, Report &made) -> Error {
          Expected<std::string> path = judge->measure(module, made);
          if (!path)
            return path.takeError();
          if (made.outputs.empty())
            verdict = Unjudged;
          else if (made.getWorstError() > limit && !hasSearched)
            verdict = TooFarOff;
          // Timing loads the input beside the result, which doubles the memory.
          else if (job.traits.isOnnxRuntime && !job.precision)
            made.timeRatio = job.host->compareTimes(job.input, *path);
          if (!job.pipeline.quantize && made.timeRatio > timingNoise &&
              !findSlowRules(made).empty())
            verdict = Slower;
          if (verdict != Written)
            return Error::success();
          made.maxError = limit;
          if (job.pipeline.calibrator != calibrator)
            made.calibrator = job.pipeline.calibrator;
          if (noise > 0)
            made.roundingNoise = noise;
          noteDenied(denied, made);
          if (Error error = job.hasSamples()
                                ? judge->measureLayers(module, made)
                                : Error::success())
            return error;
          return write(module, made);
        });
    if (!report || verdict == Written)
      return report;
    if (verdict == Unjudged)
      return repairBlindly(job, maxError, report->unjudged, write);

    // Any edit makes later quantizers round other values, so the result differs
    // from the input by the rounding noise of both. The result's own may have
    // twice the power of the input's.
    if (verdict == TooFarOff && !maxError && !noise) {
      noise = expectedToOptional(measureRoundingNoise(job, *judge)).value_or(0);
      limit = std::min(std::hypot(limit, std::numbers::sqrt3 * *noise),
                       maxUnavoidableError);
      if (report->getWorstError() <= limit)
        continue;
    }
    Expected<Ids> more = verdict == Slower
                             ? findSlowRules(*report)
                             : findCostlyEdits(job, *judge, *report, limit,
                                               maxError.has_value());
    if (!more)
      return more.takeError();
    hasSearched = verdict == TooFarOff;
    llvm::append_range(denied, *more);
    job.deny(*more);
  }
}
