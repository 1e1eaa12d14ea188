// Counts a cache-sized chunk at a time: its extremes, its bins, then the
// counts.

#include "qfuse/Numerics/Histogram.h"

#include "Vectorize.h"

#include <array>
#include <bit>
#include <numeric>
#include <utility>

using namespace qfuse::numerics;

constexpr size_t chunkSize = 1024;
constexpr uint32_t numBins = Histogram::numBins, signBit = 1U << 31;

/// Incrementing one counter again and again waits for each store. Values of the
/// first bin, where a Relu or Softmax puts most, take turns among this many.
constexpr uint32_t numTurns = 8;

namespace {
/// Where a value is counted: its bin, or one of the slots of the first.
enum Slot : uint32_t {
  Positive = 0,
  Negative = numBins,
  SmallPositive = 2 * numBins,
  SmallNegative = SmallPositive + numTurns,
  Zero = SmallNegative + numTurns,
  NumSlots = Zero + numTurns,
};
using Tally = std::array<uint32_t, NumSlots>;
} // namespace

/// As integers, floats of one sign are ordered by magnitude, with NaNs last.
QFUSE_VECTORIZED static Range findRange(const float *values, size_t size) {
  int32_t high = 0;
  uint32_t low = signBit;
  for (size_t i = 0; i < size; ++i) {
    high = std::max(high, std::bit_cast<int32_t>(values[i]));
    low = std::max(low, std::bit_cast<uint32_t>(values[i]));
  }
  return {std::bit_cast<float>(low), std::bit_cast<float>(high)};
}

/// Meanwhile fetches as many values from `ahead` into the cache.
QFUSE_VECTORIZED static void count(const float *values, size_t size,
                                   float scale, uint32_t *tally,
                                   const float *ahead) {
  std::array<uint32_t, chunkSize> slots;
  for (uint32_t i = 0; i < size; ++i) {
    auto bin = static_cast<int32_t>(std::abs(values[i]) * scale);
    bool isNegative = values[i] < 0;
    uint32_t small = values[i] == 0 ? Zero
                     : isNegative   ? SmallNegative
                                    : SmallPositive;
    slots[i] = bin == 0 ? small + i % numTurns
                        : bin + (isNegative ? Negative : Positive);
  }
  // A group's slots are read before any counter is written, so that no load has
  // to wait until the processor knows where an earlier store goes.
  size_t done = 0;
  for (std::array<uint32_t, 8> group; done + group.size() <= size;
       done += group.size()) {
    __builtin_prefetch(ahead + done);
    for (size_t i = 0; i < group.size(); ++i)
      group[i] = slots[done + i];
    for (uint32_t slot : group)
      ++tally[slot];
  }
  for (; done < size; ++done)
    ++tally[slots[done]];
}

static void flush(Tally &tally, Histogram &histogram) {
  for (size_t bin = 0; bin < numBins; ++bin) {
    histogram.positive[bin] += tally[Positive + bin];
    histogram.negative[bin] += tally[Negative + bin];
  }
  for (size_t turn = 0; turn < numTurns; ++turn) {
    histogram.positive[0] += tally[SmallPositive + turn];
    histogram.negative[0] += tally[SmallNegative + turn];
    histogram.zeros += tally[Zero + turn];
  }
  tally = {};
}

static int getExponent(Range range) {
  float magnitude = std::max(-range.low, range.high);
  return magnitude == 0
             ? Histogram::minExponent
             : std::max(Histogram::minExponent,
                        std::ilogb(magnitude) + 1 - Histogram::binBits);
}

int Histogram::getExponent() const { return ::getExponent(range); }

void Histogram::widen(Range to) {
  int before = getExponent();
  range = range.join(to);
  int shift = std::min(getExponent() - before, binBits);
  if (shift == 0)
    return;
  for (std::vector<uint64_t> *side : {&positive, &negative})
    for (size_t bin = 1; bin < numBins; ++bin)
      (*side)[bin >> shift] += std::exchange((*side)[bin], 0);
}

void Histogram::add(std::span<const float> values) {
  Tally tally = {};
  std::array<float, chunkSize> finite;
  size_t tallied = 0;
  while (!values.empty()) {
    std::span chunk = values.first(std::min(values.size(), chunkSize));
    values = values.subspan(chunk.size());
    Range seen = findRange(chunk.data(), chunk.size());
    if (!seen.isFinite()) {
      auto isFinite = [](float value) { return std::isfinite(value); };
      size_t kept = std::ranges::copy_if(chunk, finite.data(), isFinite).out -
                    finite.data();
      nonFinite += chunk.size() - kept;
      chunk = {finite.data(), kept};
      seen = findRange(chunk.data(), chunk.size());
    }
    if (tallied > 0 && (tallied >= INT32_MAX ||
                        ::getExponent(range.join(seen)) != getExponent())) {
      flush(tally, *this);
      tallied = 0;
    }
    widen(seen);
    count(chunk.data(), chunk.size(), 1 / getWidth(), tally.data(),
          values.size() < chunkSize ? chunk.data() : values.data());
    tallied += chunk.size();
  }
  flush(tally, *this);
}

void Histogram::merge(Histogram other) {
  widen(other.range);
  other.widen(range);
  for (size_t bin = 0; bin < numBins; ++bin) {
    positive[bin] += other.positive[bin];
    negative[bin] += other.negative[bin];
  }
  zeros += other.zeros;
  nonFinite += other.nonFinite;
}

uint64_t Histogram::getCount() const {
  return std::reduce(positive.begin(), positive.end(),
                     std::reduce(negative.begin(), negative.end(), zeros));
}

std::vector<uint64_t> Histogram::getMagnitudes() const {
  std::vector<uint64_t> counts(
      static_cast<size_t>(std::max(-range.low, range.high) / getWidth()) + 1);
  for (size_t bin = 0; bin < counts.size(); ++bin)
    counts[bin] = positive[bin] + negative[bin];
  counts[0] += zeros;
  return counts;
}
