// What each launch of one inference cost: counts on the simulator, time on a
// GPU.

#ifndef QFUSE_RUNTIME_PROFILE_H
#define QFUSE_RUNTIME_PROFILE_H

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace qfuse::runtime {

/// The simulator's counts for one launch. docs/simulator.md defines them.
struct Counters {
  /// PTX instructions, each counted once per warp that executes it.
  uint64_t instructions = 0;
  /// The instructions that are `mma`.
  uint64_t mma = 0;
  /// Bytes that threads read from or wrote to global memory.
  uint64_t globalBytes = 0;
  /// 32-byte sectors touched, summed over each warp's accesses.
  uint64_t globalSectors = 0;
  /// Extra passes over the shared memory banks.
  uint64_t bankConflicts = 0;
  /// The bank conflicts inside a loop that holds an `mma`.
  uint64_t mainLoopBankConflicts = 0;
  /// The distinct bytes that the accesses asked for, within the sectors that
  /// they touched.
  uint64_t usedBytes = 0;
};

struct LaunchProfile {
  std::string kernel;
  std::string label;
  /// Set on the simulator only.
  std::optional<Counters> counters;
  /// Set on a GPU only: the time between two events around the launch.
  std::optional<double> microseconds;
};

struct Profile {
  std::string device;
  bool simulated = false;
  std::vector<LaunchProfile> launches;

  /// The file that `--profile` writes.
  std::string toJson() const;
};

} // namespace qfuse::runtime

#endif // QFUSE_RUNTIME_PROFILE_H
