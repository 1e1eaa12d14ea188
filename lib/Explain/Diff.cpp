// Pairs the layers of two explanations, and compares what lies between them.

#include "qfuse/Explain/Explanation.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/StringMap.h"

#include <map>

using namespace llvm;
using namespace qfuse;
using Step = Explanation::Step;

using Pairs = std::vector<std::pair<size_t, size_t>>;

static std::vector<size_t> getLayers(const Explanation &side) {
  std::vector<size_t> layers;
  for (auto [index, step] : enumerate(side.steps))
    if (step.layer)
      layers.push_back(index);
  return layers;
}

/// By a name that they share, or else by position if they are as many.
static Pairs pairLayers(const Explanation &a, const Explanation &b) {
  std::vector<size_t> ours = getLayers(a), theirs = getLayers(b);
  StringMap<size_t> named;
  for (size_t index : theirs)
    for (const std::string &name : *b.steps[index].layer)
      named.try_emplace(name, index);
  Pairs pairs;
  std::vector<bool> isTaken(b.steps.size());
  for (size_t index : ours)
    for (const std::string &name : *a.steps[index].layer)
      if (auto found = named.find(name);
          found != named.end() && !isTaken[found->second]) {
        isTaken[found->second] = true;
        pairs.emplace_back(index, found->second);
        break;
      }
  if (2 * pairs.size() >= ours.size() || ours.size() != theirs.size())
    return pairs;
  pairs.clear();
  for (auto [own, other] : zip_equal(ours, theirs))
    pairs.emplace_back(own, other);
  return pairs;
}

namespace {
/// A step that is no layer: what it does, and after which pair of layers.
using Place = std::tuple<Step::Kind, std::vector<std::string>, bool, size_t>;
} // namespace

static std::map<Place, std::vector<size_t>>
placeOthers(const Explanation &side, const DenseMap<size_t, size_t> &pairOf) {
  std::map<Place, std::vector<size_t>> places;
  // Counted from 1; 0 is before any.
  std::vector<size_t> after(side.steps.size());
  for (auto [index, step] : enumerate(side.steps)) {
    for (const Explanation::Edge &edge : step.inputs)
      after[index] = std::max(after[index], after[edge.from]);
    if (pairOf.contains(index))
      after[index] = pairOf.at(index) + 1;
    else if (step.kind >= Step::Kernel)
      places[{step.kind, step.ops, step.isInteger, after[index]}].push_back(
          index);
  }
  return places;
}

static json::Array
getExtra(const std::map<Place, std::vector<size_t>> &ours,
         const std::map<Place, std::vector<size_t>> &theirs) {
  std::vector<size_t> extra;
  for (const auto &[place, steps] : ours) {
    auto found = theirs.find(place);
    size_t shared = found == theirs.end() ? 0 : found->second.size();
    append_range(extra, drop_begin(steps, std::min(shared, steps.size())));
  }
  sort(extra);
  return json::Array(extra);
}

/// Whether the next step gets integers from the step at `index`.
static std::vector<bool> findIntegerResults(const Explanation &side) {
  std::vector<bool> isInteger(side.steps.size());
  for (const Step &step : side.steps)
    for (const Explanation::Edge &edge : step.inputs)
      isInteger[edge.from] = isInteger[edge.from] || edge.isInteger;
  return isInteger;
}

json::Object qfuse::diff(const Explanation &a, const Explanation &b) {
  std::vector<bool> ourResults = findIntegerResults(a),
                    theirResults = findIntegerResults(b);
  DenseMap<size_t, size_t> ourPairs, theirPairs;
  json::Array layers;
  for (auto [number, pair] : enumerate(pairLayers(a, b))) {
    auto [own, other] = pair;
    ourPairs[own] = theirPairs[other] = number;
    json::Array differences;
    if (a.steps[own].isInteger != b.steps[other].isInteger)
      differences.push_back("precision");
    if (ourResults[own] != theirResults[other])
      differences.push_back("result");
    if (a.steps[own].ops != b.steps[other].ops)
      differences.push_back("fusion");
    if (!differences.empty())
      layers.push_back(json::Object{
          {"a", own}, {"b", other}, {"differences", std::move(differences)}});
  }
  auto ours = placeOthers(a, ourPairs), theirs = placeOthers(b, theirPairs);
  return json::Object{{"version", 1},
                      {"a", a.toJson()},
                      {"b", b.toJson()},
                      {"layers", std::move(layers)},
                      {"only_a", getExtra(ours, theirs)},
                      {"only_b", getExtra(theirs, ours)}};
}
