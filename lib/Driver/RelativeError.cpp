// Sums of squares over any number of batches.

#include "RelativeError.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>

using namespace qfuse;

void RelativeError::add(const Host::Array &wanted, const Host::Array &got,
                        std::optional<Report::Slice> slice, double zeroPoint) {
  // The number of a detector's boxes, for one, depends on their scores.
  if (wanted.shape != got.shape || wanted.values.size() != got.values.size())
    return;
  size_t size = wanted.values.size(), period = size, begin = 0, end = size;
  if (slice) {
    size_t run = llvm::product_of(
        llvm::ArrayRef(wanted.shape).drop_front(slice->axis + 1));
    period = run * wanted.shape[slice->axis];
    begin = run * slice->begin;
    end = run * slice->end;
  }
  for (size_t start = 0; start < size; start += period)
    for (size_t i = start + begin; i < start + end; ++i)
      if (double value = wanted.values[i]; std::isfinite(value)) {
        signal += (value - zeroPoint) * (value - zeroPoint);
        noise += (value - got.values[i]) * (value - got.values[i]);
      }
  isKnown = true;
}

std::optional<double> RelativeError::get() const {
  constexpr double largest = 1e6;
  if (!isKnown)
    return std::nullopt;
  return noise == 0 ? 0 : std::fmin(std::sqrt(noise / signal), largest);
}
