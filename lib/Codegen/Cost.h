// The cost model: estimated nanoseconds of kernels and launches.

#ifndef QFUSE_CODEGEN_COST_H
#define QFUSE_CODEGEN_COST_H

#include "View.h"
#include "qfuse/Codegen/Architecture.h"

namespace qfuse::cuda {

/// The nanoseconds of a round trip to L2.
inline constexpr double l2Latency = 300;

/// The bytes of `view`, with those that it repeats counted once.
double countBytes(const View &view);
/// The instructions that a thread issues for one element of the kernel `op`,
/// without the reduction.
double countInstructions(mlir::Operation *op);

/// The bytes that each multiprocessor gets from L2 in a nanosecond, while so
/// many `blocks` are reading.
double getCopyRate(double blocks, const Architecture &architecture);
/// Adds to `time` what DRAM costs if L2 cannot hold the tensors. Weights are
/// assumed to come from DRAM.
double withDram(double time, double tensorBytes, double weightBytes,
                const Architecture &architecture);
/// The time of a kernel that moves `bytes` and issues `instructions`, on at
/// most `blocks` multiprocessors.
double estimateSweep(double bytes, double instructions,
                     const Architecture &architecture,
                     double blocks = INFINITY);

/// The time of a launch. Its tasks overlap as far as there are idle
/// multiprocessors.
class LaunchCost {
public:
  explicit LaunchCost(const Architecture &architecture)
      : architecture(architecture) {}
  void add(double time, int64_t blocks);
  double get() const {
    return architecture.getLaunchGap() + std::max(longest, busy);
  }

private:
  const Architecture &architecture;
  double longest = 0, busy = 0;
};

} // namespace qfuse::cuda

#endif // QFUSE_CODEGEN_COST_H
