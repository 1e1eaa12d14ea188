// What rounding a weight needs to know of the layer's input.

#ifndef QFUSE_NUMERICS_INPUTMOMENTS_H
#define QFUSE_NUMERICS_INPUTMOMENTS_H

#include <cstdint>
#include <span>
#include <vector>

namespace qfuse::numerics {

/// Sums over the rows of a layer's input X. Their size does not depend on the
/// number of rows. If the weight is off by E, the squared error of the product
/// is `trace(E' X'X E)`.
struct InputMoments {
  explicit InputMoments(size_t depth)
      : depth(depth), gram(depth * depth), magnitudes(depth) {}

  /// Adds row-major rows of `depth` values each.
  void add(std::span<const float> values);
  /// Whether there was a row, and all sums are finite and not all zero.
  bool isUsable() const;
  /// Makes these the moments of X with each column divided by its divisor.
  void divide(std::span<const float> divisors);

  size_t depth;
  uint64_t rows = 0;
  /// The lower triangle of X'X, column-major.
  std::vector<float> gram;
  /// The sum of |x| in each column.
  std::vector<float> magnitudes;
};

} // namespace qfuse::numerics

#endif // QFUSE_NUMERICS_INPUTMOMENTS_H
