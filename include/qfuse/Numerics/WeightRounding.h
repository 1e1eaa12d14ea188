// Rounding a weight matrix to integers in blocks, or to 8-bit floats.

#ifndef QFUSE_NUMERICS_WEIGHTROUNDING_H
#define QFUSE_NUMERICS_WEIGHTROUNDING_H

#include "qfuse/Numerics/InputMoments.h"

namespace qfuse::numerics {

/// The largest finite float8e4m3fn.
inline constexpr float largestFloat8 = 448;

struct WeightFormat {
  enum Kind : uint8_t { Int4, Int8, Float8 };

  Kind kind = Int8;
  /// How many weights of a column share a scale; 0 for the whole column.
  /// `Float8` is e4m3fn with one scale for the matrix.
  size_t blockSize = 0;
  bool hasZeroPoints = false;
  /// The largest magnitude of an int8 code without a zero point.
  int maxCode = 127;
  /// Whether each scale must be a float16 value.
  bool hasHalfScales = false;

  bool operator==(const WeightFormat &) const = default;
};

/// Row-major `[depth, width]`: a column feeds one channel of the result. All
/// values are finite.
struct WeightMatrix {
  size_t depth = 0, width = 0;
  std::vector<float> values;

  /// Multiplies each row by its factor.
  void scaleRows(std::span<const float> factors);
};

struct RoundedWeight {
  WeightFormat format;
  /// Laid out like the matrix: signed integers, or the bits of 8-bit floats.
  std::vector<int8_t> codes;
  /// Row-major `[blocks, width]`, or one for `Float8`. All are positive.
  std::vector<float> scales;
  /// Like the scales, if the format has them.
  std::vector<int8_t> zeroPoints;
};

/// Rounds `wanted` up to a positive scale, which is a float16 value if
/// `isHalf`.
float toScale(float wanted, bool isHalf);

/// Rounds each weight to its nearest code. For int4, a clip search first picks
/// each block's range. The search weighs the rows by `moments`, if those are
/// given.
RoundedWeight roundToNearest(const WeightMatrix &weight, WeightFormat format,
                             const InputMoments *moments = nullptr);

/// GPTQ (Frantar et al., 2022): rounds one row at a time, and changes the
/// remaining rows to make up for the error. The row whose input has the most
/// energy goes first. The ranges are those of `roundToNearest`, so the file
/// needs no permutation.
class Gptq {
public:
  /// `moments` must be usable, and outlive this.
  explicit Gptq(const InputMoments &moments);

  RoundedWeight round(const WeightMatrix &weight, WeightFormat format) const;

private:
  const InputMoments &moments;
  /// The rows by rising energy.
  std::vector<size_t> order;
  /// The unit lower triangle L of X'X = L D L' in that order, column-major.
  std::vector<float> factor;
};

/// AWQ (Lin et al., 2023): finds a factor for each row of `weights`, so that
/// rows with a large input are rounded more finely. All the weights must read
/// one input, which the caller must divide by the factors. The result is empty
/// if no factors lower the error.
std::vector<float> findAwqFactors(const InputMoments &moments,
                                  std::span<const WeightMatrix> weights,
                                  WeightFormat format);

} // namespace qfuse::numerics

#endif // QFUSE_NUMERICS_WEIGHTROUNDING_H
