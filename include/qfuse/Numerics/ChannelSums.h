// The extremes and moments of each channel of a tensor, in constant memory.

#ifndef QFUSE_NUMERICS_CHANNELSUMS_H
#define QFUSE_NUMERICS_CHANNELSUMS_H

#include "qfuse/Numerics/Quantizer.h"

#include <span>
#include <vector>

namespace qfuse::numerics {

struct Channel {
  /// The channel's extremes, widened to include zero.
  Range range;
  double mean = 0, variance = 0;
  /// The sum of squares divided by the square of the largest magnitude. It is
  /// low for a channel that few samples excited.
  double support = 0;
};

/// Each sample's sums are rounded to fixed point before they are added, so the
/// totals do not depend on the order of the samples.
struct ChannelSums {
  /// In two's complement.
  using Fixed = __uint128_t;
  static constexpr int fractionBits = 40;

  struct Entry {
    Range range = {0, 0};
    Fixed sum = 0, squares = 0;
  };

  std::vector<Entry> entries;
  /// The number of values in each channel.
  uint64_t count = 0;

  /// Adds one sample, laid out as `[any, entries.size(), inner]`.
  void add(std::span<const float> values, size_t inner);
  /// Both must have the same number of channels.
  void merge(const ChannelSums &other);
  std::vector<Channel> getChannels() const;
};

} // namespace qfuse::numerics

#endif // QFUSE_NUMERICS_CHANNELSUMS_H
