// With prefix sums, a candidate costs one term per level instead of one per
// bin.

#include "Searches.h"

#include "Vectorize.h"
#include "qfuse/Numerics/Calibrators.h"

#include <array>
#include <bit>
#include <numeric>

using namespace qfuse;
using namespace qfuse::numerics;

/// Element `n` is the sum of `term(k)` over `k < n`.
template <typename Term>
static auto getPrefixSums(size_t size, Term term) {
  std::vector<decltype(term(0))> sums(size + 1);
  for (size_t k = 0; k < size; ++k)
    sums[k + 1] = sums[k] + term(k);
  return sums;
}

double numerics::searchPercentile(Counts counts, double percentile) {
  auto find = [&](size_t first) {
    double total = std::reduce(counts.begin() + first, counts.end(), 0.0);
    double below = 0;
    for (size_t bin = first; total > 0 && bin < counts.size(); ++bin) {
      // Rounded as other tools do it, which decides ties.
      below += counts[bin] / total;
      if (below >= percentile / 100)
        return bin;
    }
    return total > 0 ? counts.size() : 1;
  };
  if (percentile >= 100)
    return counts.size();
  // A range of zero would clip all that is not in the first bin.
  size_t bin = find(0);
  return bin > 0 ? bin : find(1);
}

//===----------------------------------------------------------------------===//
// Entropy
//===----------------------------------------------------------------------===//

static double timesLog(double x) { return x > 0 ? x * std::log(x) : 0; }

/// The sum of the terms of all levels when `used` bins are dealt out to them.
/// A level has `used >> shift` bins or one more: `terms` has the term of the
/// one at each first bin, and that of the other `stride` further.
QFUSE_VECTORIZED static double sumLevels(const double *terms, uint32_t stride,
                                         uint32_t used, unsigned shift) {
  uint32_t levels = 1 << shift, rest = used % levels;
  std::array<double, 4> sums = {};
  for (uint32_t level = 0; level < levels; level += sums.size())
    for (uint32_t lane = 0; lane < sums.size(); ++lane) {
      uint64_t begin = uint64_t{level + lane} * used + levels - 1;
      uint64_t isLonger = (begin % levels + rest) >> shift;
      sums[lane] += terms[(begin >> shift) + isLonger * stride];
    }
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// Keeping `i` bins, the reference `p` is those bins with the clipped count `O`
// added to the last, and `q` spreads each level's count `G` evenly over its `N`
// bins that are not empty. With `t` the last bin of `p` and `l` its level,
//
//   T KL(p || q) = sum h ln h + t ln t - sum G ln(G / N) - O ln(G_l / N_l)
//                  + T ln((T - O) / T)
double numerics::searchEntropy(Counts counts, unsigned levels) {
  size_t size = counts.size();
  if (size <= levels)
    return size;
  // The spike that a Relu leaves at zero would outweigh all else.
  auto get = [&](size_t bin) { return counts[std::max<size_t>(bin, 1)]; };
  auto sums = getPrefixSums(size, [&](size_t k) -> double { return get(k); });
  auto filled = getPrefixSums(size, [&](size_t k) { return +(get(k) > 0); });
  auto own = getPrefixSums(size, [&](size_t k) { return timesLog(get(k)); });
  double total = sums[size];
  if (total == 0)
    return 1;

  auto getLogDensity = [&](size_t begin, size_t end) {
    int used = filled[end] - filled[begin];
    return used ? std::log((sums[end] - sums[begin]) / used) : 0;
  };
  std::vector<double> terms(2 * size);
  auto fill = [&](size_t length, double *row) {
    size_t end = std::min(size - length + 1, (length + 1) * levels);
    for (size_t begin = 0; begin < end; ++begin)
      row[begin] = (sums[begin + length] - sums[begin]) *
                   getLogDensity(begin, begin + length);
  };

  size_t best = size, length = 0;
  double least = std::numeric_limits<double>::infinity();
  for (size_t used = levels; used <= size; ++used) {
    double clipped = total - sums[used];
    if (clipped * entropyClipsOneIn > total || (clipped > 0 && !get(used - 1)))
      continue;
    if (size_t next = used / levels; next != length) {
      if (length > 0 && next == length + 1)
        std::copy_n(&terms[size], size, terms.data());
      else
        fill(next, terms.data());
      fill(next + 1, &terms[size]);
      length = next;
    }
    double divergence =
        (own[used - 1] + timesLog(get(used - 1) + clipped) -
         sumLevels(terms.data(), size, used, std::countr_zero(levels)) -
         clipped * getLogDensity(used - length, used)) /
            total +
        std::log(sums[used] / total);
    if (divergence <= least + entropyTolerance)
      best = used;
    least = std::min(least, divergence);
  }
  return best;
}

//===----------------------------------------------------------------------===//
// Squared error
//===----------------------------------------------------------------------===//

// Each value stands at the centre of its bin, and so does each candidate. The
// sum of squares of the values is the same for all, and is left out.
double numerics::searchSquaredError(Counts counts, unsigned levels) {
  size_t size = counts.size(), top = levels - 1;
  if (size <= levels)
    return size;
  auto sums =
      getPrefixSums(size, [&](size_t k) -> double { return counts[k]; });
  auto moments =
      getPrefixSums(size, [&](size_t k) { return counts[k] * (k + 0.5); });

  size_t best = size;
  double least = std::numeric_limits<double>::infinity();
  for (size_t bin = levels; bin < size; ++bin) {
    double step = (bin + 0.5) / top, cost = 0;
    for (size_t level = top, end = size; level > 0; --level) {
      size_t begin = ((2 * level - 1) * (2 * bin + 1) + 2 * top) / (4 * top);
      double value = level * step;
      cost += value * (value * (sums[end] - sums[begin]) -
                       2 * (moments[end] - moments[begin]));
      end = begin;
    }
    if (cost < least) {
      least = cost;
      best = bin;
    }
  }
  return best + 0.5;
}
