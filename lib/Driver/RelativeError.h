// The one measure of error.

#ifndef QFUSE_LIB_DRIVER_RELATIVEERROR_H
#define QFUSE_LIB_DRIVER_RELATIVEERROR_H

#include "qfuse/Driver/Host.h"
#include "qfuse/Driver/Report.h"

namespace qfuse {

/// The root mean square of a difference, relative to that of the reference.
class RelativeError {
public:
  /// The arrays may hold codes with a `zeroPoint`.
  void add(const Host::Array &wanted, const Host::Array &got,
           std::optional<Report::Slice> slice = std::nullopt,
           double zeroPoint = 0);
  void operator+=(const RelativeError &other) {
    signal += other.signal;
    noise += other.noise;
    isKnown |= other.isKnown;
  }
  /// A NaN or an infinity in the result counts as the largest error.
  std::optional<double> get() const;

private:
  double signal = 0, noise = 0;
  bool isKnown = false;
};

} // namespace qfuse

#endif // QFUSE_LIB_DRIVER_RELATIVEERROR_H
