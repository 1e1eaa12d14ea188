// Sums in a fixed order within a sample, and exactly across samples.

#include "qfuse/Numerics/ChannelSums.h"

#include "Vectorize.h"

using namespace qfuse::numerics;

/// How many columns a channel of adjacent values is summed in.
constexpr size_t numLanes = 32;

namespace {
/// The extremes and sums of each column of a matrix.
struct Columns {
  explicit Columns(size_t width) : floats(4 * width), width(width) {}

  float *get(size_t part) { return &floats[part * width]; }

  std::vector<float> floats;
  size_t width;
};
} // namespace

/// The last row may be short.
QFUSE_VECTORIZED static void
addRows(const float *__restrict values, size_t size, size_t width,
        float *__restrict lows, float *__restrict highs, float *__restrict sums,
        float *__restrict squares) {
  for (size_t row = 0; row < size; row += width)
    for (size_t i = 0, end = std::min(width, size - row); i < end; ++i) {
      float value = values[row + i];
      lows[i] = value < lows[i] ? value : lows[i];
      highs[i] = value > highs[i] ? value : highs[i];
      sums[i] += value;
      squares[i] += value * value;
    }
}

static ChannelSums::Fixed toFixed(double value) {
  constexpr double limit = 0x1p60, one = 1LL << ChannelSums::fractionBits;
  return static_cast<__int128_t>(
      std::isnan(value) ? 0 : std::clamp(value, -limit, limit) * one);
}

void ChannelSums::add(std::span<const float> values, size_t inner) {
  if (values.empty())
    return;
  Columns columns(inner == 1 ? entries.size() : std::min(inner, numLanes));
  auto addToColumns = [&](std::span<const float> run) {
    addRows(run.data(), run.size(), columns.width, columns.get(0),
            columns.get(1), columns.get(2), columns.get(3));
  };
  auto take = [&](Entry &entry, size_t begin, size_t end) {
    double sum = 0, squares = 0;
    for (size_t i = begin; i < end; ++i) {
      entry.range = entry.range.join({columns.get(0)[i], columns.get(1)[i]});
      sum += columns.get(2)[i];
      squares += columns.get(3)[i];
    }
    entry.sum += toFixed(sum);
    entry.squares += toFixed(squares);
  };

  count += values.size() / entries.size();
  if (inner == 1) {
    addToColumns(values);
    for (size_t channel = 0; channel < entries.size(); ++channel)
      take(entries[channel], channel, channel + 1);
    return;
  }
  for (size_t run = 0; run * inner < values.size(); ++run) {
    std::ranges::fill(columns.floats, 0);
    addToColumns(values.subspan(run * inner, inner));
    take(entries[run % entries.size()], 0, columns.width);
  }
}

void ChannelSums::merge(const ChannelSums &other) {
  count += other.count;
  for (size_t channel = 0; channel < entries.size(); ++channel) {
    Entry &entry = entries[channel];
    entry.range = entry.range.join(other.entries[channel].range);
    entry.sum += other.entries[channel].sum;
    entry.squares += other.entries[channel].squares;
  }
}

std::vector<Channel> ChannelSums::getChannels() const {
  auto average = [&](Fixed total) {
    return std::ldexp(static_cast<double>(static_cast<__int128_t>(total)),
                      -fractionBits) /
           std::max<uint64_t>(count, 1);
  };
  std::vector<Channel> channels;
  for (const Entry &entry : entries) {
    double mean = average(entry.sum);
    double power = average(entry.squares);
    double peak = std::max(-entry.range.low, entry.range.high);
    channels.push_back({entry.range, mean, std::max(power - mean * mean, 0.0),
                        peak > 0 ? power * count / (peak * peak) : 0});
  }
  return channels;
}
