// Quantizing and dequantizing in one pass, and its gradients.

#ifndef QFUSE_NUMERICS_FAKEQUANTIZE_H
#define QFUSE_NUMERICS_FAKEQUANTIZE_H

#include <cstddef>
#include <cstdint>
#include <functional>

namespace qfuse::numerics {

/// `y = s * (clamp(round(x / s) + z, min, max) - z)` on dense floats. The
/// gradient passes where nothing is clamped. docs/qat.md has all three.
struct FakeQuantization {
  /// The forward pass writes y to `result`. With `gradient`, that of y, the
  /// backward pass writes that of x.
  const float *input = nullptr, *gradient = nullptr;
  float *result = nullptr;
  /// One for each channel. Zero points are whole numbers.
  const float *scales = nullptr, *zeroPoints = nullptr;
  /// If given, the backward pass adds the gradients of the scales to it, and
  /// those of the zero points after them.
  float *gridGradients = nullptr;
  /// If given, the forward pass notes in it where the gradient passes. Without
  /// `gridGradients` the backward pass reads that, and x need not be kept.
  uint8_t *mask = nullptr;
  /// Element `i` is in channel `i / inner % channels`.
  size_t size = 0, channels = 1, inner = 1;
  float min = -128, max = 127;
  /// Whether a Relu comes first.
  bool isRectified = false;
};

/// Calls its second argument with each number below the first, on any threads.
using ParallelFor =
    std::function<void(size_t, const std::function<void(size_t)> &)>;

/// The results do not depend on the number of threads.
void run(const FakeQuantization &job, const ParallelFor &parallelFor);

} // namespace qfuse::numerics

#endif // QFUSE_NUMERICS_FAKEQUANTIZE_H
