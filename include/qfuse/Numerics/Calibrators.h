// Choosing a range from a histogram. docs/calibration.md defines each method.

#ifndef QFUSE_NUMERICS_CALIBRATORS_H
#define QFUSE_NUMERICS_CALIBRATORS_H

#include "qfuse/Numerics/Histogram.h"

#include <optional>
#include <string_view>

namespace qfuse::numerics {

struct Calibrator {
  enum Method { Max, Percentile, Entropy, Mse, TfEnhanced };
  static constexpr std::string_view names =
      "max, percentile, percentile:99.9, entropy, mse and tf_enhanced";

  Method method = Mse;
  /// For `Percentile`: how many of a hundred values are not clipped.
  double percentile = 99.99;
  /// The percentage by which a model's ranges are widened after the method has
  /// chosen them.
  unsigned headroom = 0;

  /// Reads one of `names`, in any letter case, and then perhaps a headroom such
  /// as "+50%".
  static std::optional<Calibrator> parse(std::string_view name);

  /// Where a symmetric grid with `levels` magnitudes should end, given the
  /// counts of |x| in equal bins over `[0, limit]`.
  double findLimit(std::span<const uint64_t> counts, double limit,
                   unsigned levels = 128) const;

  /// A grid for the values, which must not all be zero.
  Quantizer choose(const Histogram &histogram, Storage storage,
                   bool symmetric) const;
};

/// The entropy search skips a range that clips more than one value in this
/// many. Without that limit, a range that leaves a single bin would win,
/// because its divergence is zero whatever it clips.
inline constexpr uint64_t entropyClipsOneIn = 10;
/// Divergences this close are tied, and the wider range wins.
inline constexpr double entropyTolerance = 1e-12;

/// The mean squared error of putting the values on a grid.
double getNoise(const Histogram &histogram, const Quantizer &quantizer);

} // namespace qfuse::numerics

#endif // QFUSE_NUMERICS_CALIBRATORS_H
