// The calibrators on symmetric grids and on those with a free zero point.

#include "qfuse/Numerics/Calibrators.h"

#include "Searches.h"

#include <array>
#include <cctype>
#include <charconv>
#include <functional>
#include <string>

using namespace qfuse;
using namespace qfuse::numerics;

/// How much more tf_enhanced minds clipping than rounding.
constexpr double tfClippingWeight = 3;

std::optional<Calibrator> Calibrator::parse(std::string_view name) {
  if (size_t plus = name.rfind('+');
      plus != std::string_view::npos && name.ends_with('%')) {
    std::optional<Calibrator> plain = parse(name.substr(0, plus));
    if (!plain || plain->headroom != 0)
      return std::nullopt;
    auto [end, error] =
        std::from_chars(&name[plus + 1], &name.back(), plain->headroom);
    return end == &name.back() && error == std::errc() ? plain : std::nullopt;
  }
  std::string text(name);
  for (char &c : text)
    c = c == '-' ? '_' : std::tolower(static_cast<unsigned char>(c));
  constexpr std::array<std::string_view, 5> methods = {
      "max", "percentile", "entropy", "mse", "tf_enhanced"};
  if (const auto *found = std::ranges::find(methods, text);
      found != methods.end())
    return Calibrator{static_cast<Method>(found - methods.begin())};

  constexpr std::string_view prefix = "percentile:";
  Calibrator calibrator{Percentile, 0};
  const char *end = text.data() + text.size();
  if (text.starts_with(prefix) &&
      std::from_chars(text.data() + prefix.size(), end, calibrator.percentile)
              .ptr == end &&
      calibrator.percentile >= 50 && calibrator.percentile <= 100)
    return calibrator;
  return std::nullopt;
}

namespace {
/// The squared error of any grid, if values are spread evenly within a bin.
class Density {
public:
  Density(Counts negative, Counts positive, double width)
      : origin(negative.size()), width(width), sums(1) {
    counts.assign(negative.rbegin(), negative.rend());
    counts.insert(counts.end(), positive.begin(), positive.end());
    for (size_t bin = 0; bin < counts.size(); ++bin)
      sums.push_back(extend(bin, bin + 1 - origin));
  }
  explicit Density(const Histogram &histogram)
      : Density(histogram.negative, histogram.positive, histogram.getWidth()) {}

  /// The sum over all values, with those out of range counted `clipping` times.
  double getError(const Quantizer &quantizer, double clipping = 1) const {
    double step = quantizer.scale / width, error = 0;
    int64_t first = quantizer.storage.getMin() - quantizer.zeroPoint,
            last = quantizer.storage.getMax() - quantizer.zeroPoint;
    Moments begin = {};
    auto addUpTo = [&](double edge, double value, double weight) {
      Moments end = getMomentsBelow(edge);
      error += weight * (end[2] - begin[2] - 2 * value * (end[1] - begin[1]) +
                         value * value * (end[0] - begin[0]));
      begin = end;
    };
    addUpTo((first - 0.5) * step, first * step, clipping);
    for (int64_t level = first; level <= last; ++level)
      addUpTo((level + 0.5) * step, level * step, 1);
    addUpTo(counts.size(), last * step, clipping);
    return error * width * width;
  }

private:
  /// The sums of 1, x and x * x, in units of bins.
  using Moments = std::array<double, 3>;

  /// The moments below `edge`, which lies in `bin`.
  Moments extend(size_t bin, double edge) const {
    double start = bin - origin, count = counts[bin] * (edge - start);
    const Moments &below = sums[bin];
    return {below[0] + count, below[1] + count * (start + edge) / 2,
            below[2] +
                count * (start * start + start * edge + edge * edge) / 3};
  }
  Moments getMomentsBelow(double edge) const {
    double position = edge + origin;
    return position <= 0               ? sums.front()
           : position >= counts.size() ? sums.back()
                                       : extend(position, edge);
  }

  double origin, width;
  std::vector<double> counts;
  std::vector<Moments> sums;
};

/// Remembers the first range of least error among those that it is offered.
struct Contest {
  const Density &density;
  Quantizer (*fit)(Storage, Range);
  Storage storage;
  double clipping = 1;
  Range best = {0, 0};
  double least = std::numeric_limits<double>::infinity();

  void offer(double low, double high) {
    Range range{static_cast<float>(low), static_cast<float>(high)};
    if (!(range.low < range.high))
      return;
    double error = density.getError(fit(storage, range), clipping);
    if (error < least) {
      least = error;
      best = range;
    }
  }
};
} // namespace

/// Tries 1% to 101% of `limit`.
static double searchTfLimit(const Density &density, double limit,
                            Storage storage) {
  Contest contest{density, Quantizer::symmetric, storage, tfClippingWeight};
  for (int percent = 1; percent <= 101; ++percent)
    contest.offer(0, limit * percent / 100);
  return contest.best.high;
}

/// Tries 17 widths, each with zero in 21 places.
static Range searchTfRange(const Density &density, Range seen,
                           Storage storage) {
  Contest contest{density, Quantizer::asymmetric, storage, tfClippingWeight};
  for (int sixteenths = 1; sixteenths <= 17; ++sixteenths) {
    double width = (double{seen.high} - seen.low) * sixteenths / 16;
    for (int twentieths = 0; twentieths <= 20; ++twentieths) {
      double high = width * twentieths / 20;
      contest.offer(std::max<double>(high - width, seen.low),
                    std::min<double>(high, seen.high));
    }
  }
  contest.offer(seen.low, seen.high);
  return contest.best;
}

/// Moves each end in turn, in steps of 2% down to a hundredth of its extreme.
static Range searchSquaredErrorRange(const Density &density, Range seen,
                                     Storage storage) {
  Contest contest{density, Quantizer::asymmetric, storage};
  contest.offer(seen.low, seen.high);
  constexpr int steps = 228;
  int rounds = seen.low < 0 && seen.high > 0 ? 2 : 1;
  for (int round = 0; round < rounds; ++round) {
    for (int step = 0; seen.high > 0 && step < steps; ++step)
      contest.offer(contest.best.low, seen.high * std::pow(0.98, step));
    for (int step = 0; seen.low < 0 && step < steps; ++step)
      contest.offer(seen.low * std::pow(0.98, step), contest.best.high);
  }
  return contest.best;
}

/// The outer edge of the last bin that stays when `spare` values are clipped.
static double findTail(Counts counts, double spare) {
  size_t end = counts.size();
  for (; end > 1 && counts[end - 1] <= spare; --end)
    spare -= counts[end - 1];
  return end;
}

/// Each sign that occurs gives up an equal share of the values that are not 0.
static Range findPercentileRange(const Histogram &histogram,
                                 double percentile) {
  double spare = (histogram.getCount() - histogram.zeros) * (100 - percentile) /
                 100 / ((histogram.range.low < 0) + (histogram.range.high > 0));
  float width = histogram.getWidth();
  return {-width * static_cast<float>(findTail(histogram.negative, spare)),
          width * static_cast<float>(findTail(histogram.positive, spare))};
}

double Calibrator::findLimit(Counts counts, double limit,
                             unsigned levels) const {
  double width = limit / counts.size();
  auto last = std::find_if(counts.rbegin(), counts.rend(), std::identity());
  double used = std::max<ptrdiff_t>(counts.rend() - last, 1);
  switch (method) {
  case Max:
    return used * width;
  case Percentile:
    return std::min(searchPercentile(counts, percentile), used) * width;
  case Entropy:
    return searchEntropy(counts, levels) * width;
  case Mse:
    return searchSquaredError(counts, levels) * width;
  case TfEnhanced:
    break;
  }
  Storage storage{static_cast<unsigned>(std::log2(levels)) + 1};
  return searchTfLimit(Density({}, counts, 1), used, storage) * width;
}

Quantizer Calibrator::choose(const Histogram &histogram, Storage storage,
                             bool symmetric) const {
  auto fit = symmetric ? Quantizer::symmetric : Quantizer::asymmetric;
  Range seen = histogram.range;
  // A grid finer than the bins gains nothing from clipping.
  if (method == Max || storage.bits > 8 ||
      histogram.getCount() == histogram.zeros)
    return fit(storage, seen);

  Range chosen;
  if (symmetric || method == Entropy) {
    bool hasOneSign = !symmetric && (seen.low == 0 || seen.high == 0);
    std::vector<uint64_t> counts = histogram.getMagnitudes();
    // Zero is on every grid, and is no part of the rounding error.
    if (method == Mse || method == TfEnhanced)
      counts[0] -= histogram.zeros;
    float limit = findLimit(counts, counts.size() * histogram.getWidth(),
                            1 << (storage.bits - !hasOneSign));
    chosen = {-limit, limit};
  } else if (method == Percentile) {
    chosen = findPercentileRange(histogram, percentile);
  } else {
    auto search = method == Mse ? searchSquaredErrorRange : searchTfRange;
    chosen = search(Density(histogram), seen, storage);
  }
  return fit(storage, {std::max(chosen.low, seen.low),
                       std::min(chosen.high, seen.high)});
}

double numerics::getNoise(const Histogram &histogram,
                          const Quantizer &quantizer) {
  return Density(histogram).getError(quantizer) /
         std::max<uint64_t>(histogram.getCount(), 1);
}
