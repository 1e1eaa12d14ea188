// The loops of fake quantization, which the compiler vectorizes.

#include "qfuse/Numerics/FakeQuantize.h"

#include "Vectorize.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

using namespace qfuse::numerics;

namespace {
/// Adjacent elements that are all in one channel, or each in the next.
struct Run {
  size_t begin, size, channel;
};

enum class Pass { Forward, ForwardWithMask, BackwardWithGrid };

/// Sums are kept apart for so many elements, which makes them vectors.
constexpr size_t lanes = 256;
} // namespace

template <Pass Kind, bool Across>
[[gnu::always_inline]] static inline void
processLanes(const FakeQuantization &job, Run run, float *__restrict byScale,
             float *__restrict byZeroPoint) {
  const float *input = job.input + run.begin;
  const float *__restrict gradient =
      Kind == Pass::BackwardWithGrid ? job.gradient + run.begin : nullptr;
  uint8_t *__restrict mask =
      Kind == Pass::ForwardWithMask ? job.mask + run.begin : nullptr;
  float *result = job.result + run.begin;
  const float *scales = job.scales + run.channel,
              *zeroPoints = job.zeroPoints + run.channel;
  float min = job.min, max = job.max;
  float floor = job.isRectified ? 0 : -INFINITY;
  // The result may take the input's place.
  QFUSE_INDEPENDENT
  for (size_t i = 0; i < run.size; ++i) {
    float scale = scales[Across ? i : 0],
          zeroPoint = zeroPoints[Across ? i : 0];
    // In this order of comparisons a NaN stays one.
    float x = input[i], steps = std::max(x, floor) / scale,
          rounded = std::rint(steps);
    float kept = std::min(std::max(rounded, min - zeroPoint), max - zeroPoint);
    bool isInside = kept == rounded, passes = isInside && x > floor;
    if constexpr (Kind == Pass::ForwardWithMask)
      mask[i] = passes;
    if constexpr (Kind == Pass::BackwardWithGrid) {
      float outer = gradient[i];
      result[i] = passes ? outer : 0;
      byScale[i] += outer * (kept - (isInside ? steps : 0));
      byZeroPoint[i] -= (isInside ? 0 : outer) * scale;
    } else {
      result[i] = kept * scale;
    }
  }
}

template <Pass Kind>
[[gnu::always_inline]] static inline void process(const FakeQuantization &job,
                                                  Run run, float *sums) {
  constexpr bool sumsUp = Kind == Pass::BackwardWithGrid;
  if (job.inner == 1 && job.channels > 1)
    return processLanes<Kind, true>(
        job, run, sumsUp ? sums + run.channel : nullptr,
        sumsUp ? sums + job.channels + run.channel : nullptr);
  if constexpr (!sumsUp)
    return processLanes<Kind, false>(job, run, nullptr, nullptr);

  size_t used = std::min(lanes, run.size);
  std::array<std::array<float, lanes>, 2> parts;
  for (auto &part : parts)
    std::fill_n(part.begin(), used, 0);
  for (size_t done = 0; done < run.size; done += lanes)
    processLanes<Kind, false>(
        job, {run.begin + done, std::min(lanes, run.size - done), run.channel},
        parts[0].data(), parts[1].data());
  for (; used > 1; used -= used / 2)
    for (auto &part : parts)
      for (size_t i = 0; i < used / 2; ++i)
        part[i] += part[used - used / 2 + i];
  sums[run.channel] += parts[0][0];
  sums[job.channels + run.channel] += parts[1][0];
}

QFUSE_VECTORIZED static void applyMask(const float *__restrict gradient,
                                       const uint8_t *__restrict mask,
                                       float *__restrict result, size_t size) {
  for (size_t i = 0; i < size; ++i) {
    float outer = gradient[i];
    result[i] = mask[i] ? outer : 0;
  }
}

QFUSE_VECTORIZED static void processRange(const FakeQuantization &job,
                                          size_t begin, size_t end,
                                          float *sums) {
  if (job.gradient && !job.gridGradients)
    return applyMask(job.gradient + begin, job.mask + begin, job.result + begin,
                     end - begin);
  size_t period = job.channels == 1 ? job.size
                  : job.inner == 1  ? job.channels
                                    : job.inner;
  while (begin < end) {
    Run run{begin, std::min(end - begin, period - begin % period),
            begin / job.inner % job.channels};
    if (job.gradient)
      process<Pass::BackwardWithGrid>(job, run, sums);
    else if (job.mask)
      process<Pass::ForwardWithMask>(job, run, nullptr);
    else
      process<Pass::Forward>(job, run, nullptr);
    begin += run.size;
  }
}

void qfuse::numerics::run(const FakeQuantization &job,
                          const ParallelFor &parallelFor) {
  constexpr size_t leastPerTask = 1 << 15, maxTasks = 64;
  size_t tasks = std::clamp<size_t>(
      job.size / std::max(leastPerTask, 16 * job.channels), 1, maxTasks);
  size_t width = job.gridGradients ? 2 * job.channels : 0;
  std::vector<float> sums(tasks * width);
  auto work = [&](size_t task) {
    processRange(job, job.size * task / tasks, job.size * (task + 1) / tasks,
                 sums.data() + task * width);
  };
  tasks == 1 ? work(0) : parallelFor(tasks, work);
  for (size_t task = 0; task < tasks; ++task)
    for (size_t i = 0; i < width; ++i)
      job.gridGradients[i] += sums[task * width + i];
}
