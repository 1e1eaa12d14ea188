// The distribution of a tensor's values, in constant memory.

#ifndef QFUSE_NUMERICS_HISTOGRAM_H
#define QFUSE_NUMERICS_HISTOGRAM_H

#include "qfuse/Numerics/Quantizer.h"

#include <span>
#include <vector>

namespace qfuse::numerics {

/// Counts magnitudes, separately for each sign. The width of a bin is the least
/// power of two with which the largest magnitude fits. Widening the range thus
/// only adds up neighbouring bins. So the counts depend on the values alone.
/// They do not depend on the order, or on how the values were split between
/// histograms that were then merged.
struct Histogram {
  /// The number of bins for each sign. For the sign with the largest magnitude,
  /// at least half of them are in use.
  static constexpr int binBits = 12;
  static constexpr size_t numBins = 1 << binBits;
  static constexpr int minExponent = -126;

  /// Holds zero and every finite value.
  Range range = {0, 0};
  /// Bin `k` counts magnitudes in `[k, k + 1) * getWidth()`, except zero.
  std::vector<uint64_t> positive = std::vector<uint64_t>(numBins),
                        negative = std::vector<uint64_t>(numBins);
  uint64_t zeros = 0;
  /// NaNs and infinities.
  uint64_t nonFinite = 0;

  void add(std::span<const float> values);
  void merge(Histogram other);

  int getExponent() const;
  double getWidth() const { return std::ldexp(1.0, getExponent()); }
  /// The number of finite values.
  uint64_t getCount() const;
  /// The counts of |x|, zeros included, up to the last bin in use.
  std::vector<uint64_t> getMagnitudes() const;

private:
  void widen(Range to);
};

} // namespace qfuse::numerics

#endif // QFUSE_NUMERICS_HISTOGRAM_H
