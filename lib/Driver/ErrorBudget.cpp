// The edits are ranked once. A few trials then find how many of them must go.

#include "ErrorBudget.h"

#include "Ranking.h"
#include "qfuse/Dialect/Constants.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"

#define DEBUG_TYPE "qfuse-error-budget"

using namespace qfuse;
using llvm::ArrayRef;
using llvm::Error;
using llvm::Expected;
using llvm::StringRef;
using Ids = std::vector<std::string>;

constexpr unsigned rankedBatches = 2, maxTrials = 8;
/// The share of the limit that a trial aims for.
constexpr double aim = 0.92;

constexpr llvm::StringLiteral narrowRule = "narrow-weight",
                              tableRule = "quantize-table",
                              weightRule = "quantize-weight";

static bool isEqualization(StringRef rule) {
  return rule == "equalize-layers" || rule == "smooth-input";
}

/// Without its conversions a file would not load on its target.
static bool isOptional(const Report::Entry &edit) {
  return edit.kind == "requantizing" &&
         !edit.getRule().starts_with("convert-") &&
         !isEqualization(edit.getRule());
}

bool qfuse::keepsResultsRight(const Report::Entry &edit) {
  return llvm::is_contained(
      {"convert-weight", "limit-pairs", "merge-pairs", "shield"},
      edit.getRule());
}

/// The products that would even out channels for float layers alone.
static Ids findIdleSmoothing(const Report &report,
                             ArrayRef<std::string> denied) {
  llvm::StringSet<> ids(llvm::from_range, denied), floats;
  for (const Report::Entry &edit : report.edits)
    if (edit.getRule() == "quantize-layer" && ids.contains(edit.id))
      floats.insert_range(edit.nodes);
  Ids idle;
  for (const Report::Entry &edit : report.edits)
    if (edit.getRule() == "smooth-input" && !edit.nodes.empty() &&
        llvm::all_of(edit.nodes,
                     [&](StringRef node) { return floats.contains(node); }))
      idle.push_back(edit.id);
  return idle;
}

static Expected<Report> measure(Job &job, Judge &judge,
                                ArrayRef<std::string> denied = {}) {
  return job.run(denied, [&](mlir::ModuleOp module, Report &report) {
    return judge.measure(module, report).takeError();
  });
}

/// Samples that did not calibrate may exceed the ranges. Wider ones then cost
/// less than layers in float. Leaves `job` with the calibrator that is best.
static Error findHeadroom(Job &job, Judge &judge, double error, double limit) {
  constexpr double leastGain = 0.85;
  std::string plain = job.pipeline.calibrator, best = plain;
  for (StringRef headroom : {"+50%", "+100%", "+200%"}) {
    job.pipeline.calibrator = plain + headroom.str();
    Expected<Report> report = measure(job, judge);
    if (!report)
      return report.takeError();
    if (report->getWorstError() > std::max(leastGain * error, limit))
      break;
    best = job.pipeline.calibrator;
    if (error = report->getWorstError(); error <= limit)
      break;
  }
  job.pipeline.calibrator = best;
  return Error::success();
}

static Expected<Ids> search(Job &job, Judge &judge, double &limit,
                            bool isStrict) {
  Expected<Report> measured = measure(job, judge);
  if (!measured)
    return measured.takeError();
  const Report &first = *measured;
  double error = std::max(first.getWorstError(), judge.getSecondOpinion());
  if (first.getWorstError() <= limit)
    return Ids();
  auto edits = llvm::filter_to_vector<0>(first.edits, isOptional);
  // Int4 weights become int8 before any layer becomes float. Tables cost no
  // time but save much space, so they go only if they leave the layers no room.
  auto hasRule = [](StringRef rule) {
    return [rule](const Report::Entry &edit) { return edit.getRule() == rule; };
  };
  bool widens = llvm::any_of(edits, hasRule(narrowRule)),
       hasTables = !widens && llvm::any_of(edits, hasRule(tableRule));
  if (widens)
    llvm::erase_if(edits, std::not_fn(hasRule(narrowRule)));
  llvm::erase_if(edits, hasRule(tableRule));
  auto batches =
      llvm::to_vector(judge.getWorstBatches().take_front(rankedBatches));
  Ids best = getRules(edits);
  Expected<Report> floor = measure(job, judge, best);
  if (!floor)
    return floor.takeError();
  auto searchWithout = [&](StringRef rule) {
    job.deny(rule.str());
    Expected<Ids> more = search(job, judge, limit, isStrict);
    if (more)
      more->push_back(rule.str());
    return more;
  };
  if (widens ? floor->getWorstError() > limit
             : hasTables && floor->getWorstError() > limit / 2)
    return searchWithout(widens ? narrowRule : tableRule);
  // Equalizing across a Clip is exact only on values like those that
  // calibrated.
  if (floor->getWorstError() > limit && job.pipeline.equalize &&
      !job.precision && llvm::any_of(getRules(first.edits), isEqualization)) {
    job.pipeline.equalize = false;
    return search(job, judge, limit, isStrict);
  }
  double least = floor->getWorstError();
  // ONNX Runtime takes any grid, at some cost in time.
  if (least > limit && job.traits.isOnnxRuntime) {
    Ids all = getRules(
        llvm::filter_to_vector<0>(first.edits, std::not_fn(keepsResultsRight)));
    std::optional<Report> bare = expectedToOptional(measure(job, judge, all));
    if (bare && bare->getWorstError() <= std::max(limit, least / 2)) {
      if (!isStrict)
        limit = std::max(limit, bare->getWorstError());
      if (bare->getWorstError() <= limit)
        return all;
    }
  }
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

  Expected<std::vector<Denial>> denials = rankEdits(job, edits, batches);
  if (!denials)
    return denials.takeError();
  // The share of the squared error that is expected to stay after so many.
  std::vector<double> shares(denials->size() + 1);
  for (size_t count = denials->size(); count-- > 0;)
    shares[count] = shares[count + 1] + (*denials)[count].gain;

  // `low` denials are too few, and `high` enough. Each trial corrects the
  // forecast for the next.
  size_t low = 0, high = shares.size(), count = 0;
  bool keptWeights = false;
  for (unsigned trial = 0; trial < maxTrials && low + 1 < high; ++trial) {
    double wanted = shares[count] * std::pow(aim * limit / error, 2);
    size_t forecast =
        llvm::partition_point(shares, [&](double x) { return x > wanted; }) -
        shares.begin();
    size_t margin = (high - low) * trial / maxTrials / 2;
    count = std::clamp(forecast, low + std::max<size_t>(margin, 1),
                       high - std::max<size_t>(margin, 1));
    Ids denied;
    for (const Denial &denial : ArrayRef(*denials).take_front(count))
      llvm::append_range(denied, denial.ids);
    if (widens)
      std::erase_if(denied,
                    [](StringRef id) { return !id.starts_with(narrowRule); });
    llvm::append_range(denied, findIdleSmoothing(first, denied));
    Expected<Report> report = measure(job, judge, denied);
    if (!report)
      return report.takeError();
    keptWeights |= llvm::any_of(report->edits, hasRule(weightRule));
    error = std::max(report->getWorstError(), judge.getSecondOpinion());
    LLVM_DEBUG(
        llvm::dbgs() << llvm::formatv(
            "{0} of {1} denials: {2:p}, and {3:p} on samples that calibrated\n",
            count, denials->size(), report->getWorstError(),
            judge.getSecondOpinion()));
    if (error > limit) {
      low = count;
      continue;
    }
    high = count;
    best = std::move(denied);
    if (error > aim * aim * limit)
      break;
  }
  // The int8 weights of the float layers may be what left no room.
  if (keptWeights && high == shares.size())
    return searchWithout(weightRule);
  return best;
}

Expected<Ids> qfuse::findCostlyEdits(Job &job, Judge &judge,
                                     const Report &first, double &limit,
                                     bool isStrict) {
  if (first.judgedOn == "unseen") {
    if (job.calibration.calibrator.headroom == 0 &&
        (!job.precision || job.precision->needsRanges()))
      if (Error error = findHeadroom(job, judge, first.getWorstError(), limit))
        return error;
    if (Error error = judge.addSecondOpinion())
      return error;
  }
  return search(job, judge, limit, isStrict);
}

Expected<double> qfuse::measureRoundingNoise(Job &job, Judge &judge) {
  Report report;
  auto measure = [&](mlir::ModuleOp module) {
    bool isChanged = false;
    for (auto op : getBody(module).getOps<DequantizeOp>()) {
      auto quantize = op.getInput().getDefiningOp<QuantizeOp>();
      Grid grid = Grid::of(op.getInput());
      if (!quantize || !grid.isPerTensor() || isConstant(op) ||
          quantize.getInput().getType() != op.getType())
        continue;
      mlir::OpBuilder builder(op);
      op.replaceAllUsesWith(ClampOp::create(builder, builder.getUnknownLoc(),
                                            quantize.getInput(),
                                            grid.getChannel().getRange())
                                .getResult());
      isChanged = true;
    }
    return isChanged
               ? toResult(module, judge.measure(module, report).takeError())
               : mlir::success();
  };
  if (Error error = withModel(job.input, {.freezeDefaults = true}, measure))
    return error;
  return report.getWorstError();
}
