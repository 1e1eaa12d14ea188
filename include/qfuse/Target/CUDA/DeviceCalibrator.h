// Histograms and the entropy search for data that is on a GPU already.

#ifndef QFUSE_TARGET_CUDA_DEVICECALIBRATOR_H
#define QFUSE_TARGET_CUDA_DEVICECALIBRATOR_H

#include "qfuse/Numerics/Histogram.h"
#include "qfuse/Runtime/Session.h"

#include <map>

namespace qfuse {

/// Addresses are those of the first device's primary context, which other CUDA
/// libraries share. Each call first waits for all work in it. Kernels are
/// compiled when first needed. Every failure is a `runtime::Error`.
class DeviceCalibrator {
public:
  explicit DeviceCalibrator(runtime::SessionOptions options = {})
      : options(std::move(options)) {}

  /// What `Histogram::add` makes of `size` floats.
  numerics::Histogram count(uint64_t address, size_t size);

  /// What the entropy calibrator's `findLimit` makes of up to 8,192 counts of
  /// 64 bits, in units of bins.
  size_t searchEntropy(uint64_t address, size_t bins);

private:
  runtime::SessionOptions options;
  /// By the number of bins to search; 0 is the histogram.
  std::map<size_t, runtime::Session> sessions;
};

} // namespace qfuse

#endif // QFUSE_TARGET_CUDA_DEVICECALIBRATOR_H
