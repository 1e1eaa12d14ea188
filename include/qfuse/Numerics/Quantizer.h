// The arithmetic of one scale and zero point, as ONNX defines it.

#ifndef QFUSE_NUMERICS_QUANTIZER_H
#define QFUSE_NUMERICS_QUANTIZER_H

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

namespace qfuse::numerics {

/// A closed interval of reals, unbounded by default.
struct Range {
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();

  bool isFinite() const { return std::isfinite(low) && std::isfinite(high); }
  Range join(Range other) const {
    return {std::min(low, other.low), std::max(high, other.high)};
  }
};

/// The integer type that holds codes.
struct Storage {
  unsigned bits = 8;
  bool isSigned = true;

  /// How many codes at each end of the type are never used. `i8<-127:127>` has
  /// one at its low end.
  int64_t lowTrim = 0, highTrim = 0;

  int64_t getMin() const { return getTypeMin() + lowTrim; }
  int64_t getMax() const { return getTypeMax() - highTrim; }
  int64_t getTypeMin() const {
    return isSigned ? -(int64_t{1} << (bits - 1)) : 0;
  }
  int64_t getTypeMax() const { return getTypeMin() + (int64_t{1} << bits) - 1; }
  bool isNarrow() const { return lowTrim != 0 || highTrim != 0; }
  bool operator==(const Storage &) const = default;
};

struct Quantizer {
  Storage storage;
  float scale = 1;
  int64_t zeroPoint = 0;

  /// The finest quantizer with zero in the middle of `storage` that covers
  /// `range`, which must be finite and hold more than zero.
  static Quantizer symmetric(Storage storage, Range range);
  /// The same with a free zero point. Zero is always on the grid.
  static Quantizer asymmetric(Storage storage, Range range);

  /// Divides, rounds ties to even, adds the zero point and saturates. NaN gives
  /// the lowest code.
  int64_t quantize(float value) const {
    double code =
        static_cast<double>(std::nearbyint(value / scale)) + zeroPoint;
    return code > storage.getMin() ? std::min<double>(code, storage.getMax())
                                   : storage.getMin();
  }
  float dequantize(int64_t code) const {
    return static_cast<float>(code - zeroPoint) * scale;
  }

  /// Whether `value` is exactly on the grid.
  bool holds(float value) const { return dequantize(quantize(value)) == value; }
  Range getRange() const {
    return {dequantize(storage.getMin()), dequantize(storage.getMax())};
  }
  bool isSymmetric() const;
  /// Whether no value of `range` saturates by more than rounding the zero point
  /// or giving up the lowest symmetric code accounts for.
  bool covers(Range range) const;
  bool operator==(const Quantizer &) const = default;
};

} // namespace qfuse::numerics

#endif // QFUSE_NUMERICS_QUANTIZER_H
