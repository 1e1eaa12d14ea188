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
/// What a thread issues for one element of the kernel `op`, beside its
/// reduction.
double countInstructions(mlir::Operation *op);

/// What each multiprocessor gets from L2 in a nanosecond, while `blocks` ask.
double getCopyRate(double blocks, const Architecture &architecture);
/// `time`, slowed down where L2 cannot hold the tensors. Weights are taken to
/// come from DRAM.
double withDram(double time, double tensorBytes, double weightBytes,
                const Architecture &architecture);
/// A kernel that moves so many bytes and issues so many instructions, over at
/// most `blocks` multiprocessors.
double estimateSweep(double bytes, double instructions,
                     const Architecture &architecture,
                     double blocks = INFINITY);

/// Tasks that share a launch overlap as far as multiprocessors are idle.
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
