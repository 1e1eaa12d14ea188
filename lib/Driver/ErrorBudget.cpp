// The noise of different quantizers adds up, roughly. So the cost of a run of
// edits is the squared error with all edits up to its end, less that with all
// up to its start. Halving the costliest run again and again reaches the
// costliest edits without a trial for each.

#include "ErrorBudget.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/Support/FormatVariadic.h"

#include <queue>

using namespace llvm;
using namespace qfuse;

namespace {
struct Run {
  size_t begin, end;
  /// The squared errors with the edits before each.
  double before, after;

  double getCost() const { return after - before; }
  bool operator<(const Run &other) const { return getCost() < other.getCost(); }
};
} // namespace

Expected<std::vector<std::string>> qfuse::findCostlyEdits(Trial trial,
                                                          double limit) {
  std::vector<std::string> denied;
  while (true) {
    Expected<Report> report = trial(denied);
    if (!report)
      return report.takeError();
    if (report->outputs.empty())
      return createStringError("--max-error needs an output of floats whose "
                               "shape does not depend on its values");
    double error = report->getWorstError();
    if (error <= limit)
      return denied;

    SetVector<StringRef> edits;
    for (const Report::Entry &edit : report->edits)
      if (edit.kind == "requantizing" && !is_contained(denied, edit.id))
        edits.insert(edit.id);
    if (edits.empty())
      return createStringError(
          formatv("the error cannot be brought below {0:e2}: it is {1:e2} with "
                  "only the edits that round",
                  limit, error));

    std::vector<std::string> base = denied;
    std::priority_queue<Run> runs;
    runs.push({0, edits.size(), 0, error * error});
    // Aiming a little lower saves rounds.
    for (double excess = error * error - 0.95 * limit * limit;
         excess > 0 && !runs.empty();) {
      Run run = runs.top();
      runs.pop();
      if (run.end == run.begin + 1) {
        denied.push_back(edits[run.begin].str());
        excess -= run.getCost();
        continue;
      }
      size_t middle = (run.begin + run.end) / 2;
      std::vector<std::string> without = base;
      without.insert(without.end(), edits.begin() + middle, edits.end());
      Expected<Report> half = trial(without);
      if (!half)
        return half.takeError();
      double squared = half->getWorstError() * half->getWorstError();
      runs.push({run.begin, middle, run.before, squared});
      runs.push({middle, run.end, squared, run.after});
    }
  }
}
