// PTX's two 8-bit floats.

#ifndef QFUSE_TOOLS_PTXSIM_INSTRUCTIONS_FLOAT8_H
#define QFUSE_TOOLS_PTXSIM_INSTRUCTIONS_FLOAT8_H

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace qfuse::ptxsim {

/// In the order of the modifiers "e4m3" and "e5m2".
enum Float8Format { E4M3, E5M2 };

template <Float8Format Format>
struct Float8 {
  static constexpr int mantissaBits = Format == E4M3 ? 3 : 2;
  /// The exponent of the least normal value.
  static constexpr int leastExponent = Format == E4M3 ? -6 : -14;
  static constexpr uint8_t largest = Format == E4M3 ? 0x7E : 0x7B, nan = 0x7F,
                           sign = 0x80;

  static float decode(uint8_t bits) {
    int size = bits & nan, binade = std::max(size >> mantissaBits, 1) - 1;
    // Only e5m2 has infinities.
    float value =
        size == largest + 1 && Format == E5M2 ? INFINITY
        : size > largest
            ? NAN
            : std::ldexp(static_cast<float>(size - (binade << mantissaBits)),
                         leastExponent + binade - mantissaBits);
    return bits & sign ? -value : value;
  }

  /// To nearest, with ties to even, and saturating.
  static uint8_t encode(float value) {
    if (std::isnan(value))
      return nan;
    float size = std::min(std::abs(value), decode(largest));
    int exponent = std::max(std::ilogb(size), leastExponent);
    auto steps =
        static_cast<int>(std::rint(std::ldexp(size, mantissaBits - exponent)));
    return (std::signbit(value) ? sign : 0) |
           (((exponent - leastExponent) << mantissaBits) + steps);
  }
};

} // namespace qfuse::ptxsim

#endif // QFUSE_TOOLS_PTXSIM_INSTRUCTIONS_FLOAT8_H
