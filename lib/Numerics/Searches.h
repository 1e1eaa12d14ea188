// The searches over a histogram of |x|. Each returns a limit in units of bins.

#ifndef QFUSE_LIB_NUMERICS_SEARCHES_H
#define QFUSE_LIB_NUMERICS_SEARCHES_H

#include <cstdint>
#include <span>

namespace qfuse::numerics {

using Counts = std::span<const uint64_t>;

double searchPercentile(Counts counts, double percentile);
/// `levels` is a power of two.
double searchEntropy(Counts counts, unsigned levels);
double searchSquaredError(Counts counts, unsigned levels);

} // namespace qfuse::numerics

#endif // QFUSE_LIB_NUMERICS_SEARCHES_H
