// Histograms and the entropy search for data that is on a GPU already.

#ifndef QFUSE_TARGET_CUDA_DEVICECALIBRATOR_H
#define QFUSE_TARGET_CUDA_DEVICECALIBRATOR_H

#include "qfuse/Numerics/Histogram.h"
#include "qfuse/Runtime/Session.h"

#include <map>

namespace qfuse {

/// Each call runs on the card that holds its address, and first waits for all
/// work in that card's primary context. Kernels are
/// compiled when first needed. Every failure is a `runtime::Error`.
class DeviceCalibrator {
public:
  explicit DeviceCalibrator(runtime::SessionOptions options = {})
      : options(std::move(options)) {}

  /// Counts `size` floats at `address`, with the same result as
  /// `Histogram::add`.
  numerics::Histogram count(uint64_t address, size_t size);

  /// Runs the entropy search on up to 8,192 counts of 64 bits. Returns the same
  /// limit as `Calibrator::findLimit`, in units of bins.
  size_t searchEntropy(uint64_t address, size_t bins);

private:
  runtime::SessionOptions options;
  /// By card, and by the number of bins to search; 0 is the histogram.
  std::map<std::pair<int, size_t>, runtime::Session> sessions;
};

} // namespace qfuse

#endif // QFUSE_TARGET_CUDA_DEVICECALIBRATOR_H
