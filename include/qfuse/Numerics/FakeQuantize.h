// Quantizing and dequantizing in one pass, and its gradients.

#ifndef QFUSE_NUMERICS_FAKEQUANTIZE_H
#define QFUSE_NUMERICS_FAKEQUANTIZE_H

#include <cstddef>
#include <cstdint>
#include <functional>

namespace qfuse::numerics {

/// `y = s * (clamp(round(x / s) + z, min, max) - z)` on dense floats. The
/// gradient passes where nothing is clamped. docs/qat.md has the gradients of
/// x, s and z.
struct FakeQuantization {
  /// The forward pass writes y to `result`. If `gradient` holds the gradient of
  /// y, the backward pass runs instead, and writes the gradient of x to
  /// `result`.
  const float *input = nullptr, *gradient = nullptr;
  float *result = nullptr;
  /// One for each channel. Zero points are whole numbers.
  const float *scales = nullptr, *zeroPoints = nullptr;
  /// If given, the backward pass adds the gradients of the scales to this
  /// array. The gradients of the zero points follow those of the scales.
  float *gridGradients = nullptr;
  /// If given, the forward pass marks here the elements whose gradient passes.
  /// A backward pass without `gridGradients` reads the mask, so x need not be
  /// kept.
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
