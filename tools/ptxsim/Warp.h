// The state that instructions work on: a warp, and the block around it.

#ifndef QFUSE_TOOLS_PTXSIM_WARP_H
#define QFUSE_TOOLS_PTXSIM_WARP_H

#include "GlobalMemory.h"
#include "Kernel.h"
#include "SharedMemory.h"

#include <bit>

namespace qfuse::ptxsim {

/// One word for each lane.
struct alignas(64) Row : std::array<uint32_t, warpSize> {};

/// Lane i's bit, as a table because loops over it vectorize.
inline constexpr Row laneBits = [] {
  Row bits{};
  for (unsigned lane = 0; lane < warpSize; ++lane)
    bits[lane] = 1U << lane;
  return bits;
}();

/// Calls `visit` with each lane of `lanes`, lowest first.
template <typename Visit>
void forEachLane(LaneMask lanes, Visit visit) {
  for (; lanes; lanes &= lanes - 1)
    visit(static_cast<unsigned>(std::countr_zero(lanes)));
}

/// What the warps of a block share.
struct BlockState {
  /// How many threads reached a `bar.red`, and how many with a true predicate.
  struct Votes {
    uint32_t threads = 0, ayes = 0;
  };

  GlobalMemory &global;
  std::span<const uint8_t> parameters;
  SharedMemory shared;
  GlobalMemory::Accessor accessor;
  bool startsEarly = false;
  Counters counters;
  /// The votes of the barrier that warps are arriving at, and of the barrier
  /// that they are leaving.
  Votes openVotes, closedVotes;
};

/// A `cp.async` that some lanes have not waited for.
struct AsyncCopy {
  Row addresses;
  /// The commit group of each lane's copy. Lanes count their groups apart.
  Row groups;
  LaneMask lanes;
  unsigned bytes;
};

struct Warp {
  /// Lanes that are at the same instruction.
  struct Path {
    uint32_t pc;
    LaneMask lanes;
    /// Whether they are waiting there for other lanes.
    bool parked = false;
  };

  /// The number of groups that each lane has committed.
  Row committedGroups{};
  BlockState *block = nullptr;
  uint32_t firstThread = 0;
  /// The lanes that exist and have not exited.
  LaneMask live = 0;
  /// The lanes that started early and have not run `griddepcontrol.wait`.
  LaneMask early = 0;
  std::vector<Row> registers;
  std::vector<Path> paths;
  std::vector<AsyncCopy> copies;

  uint32_t thread(unsigned lane) const { return firstThread + lane; }

  template <typename T>
  T get(Slot slot, unsigned lane) const {
    uint32_t low = registers[slot][lane];
    if constexpr (sizeof(T) == 8)
      return static_cast<T>(uint64_t{registers[slot + 1][lane]} << 32 | low);
    else if constexpr (std::is_same_v<T, float>)
      return std::bit_cast<float>(low);
    else
      return static_cast<T>(low);
  }

  void set(Slot slot, const Row &values, LaneMask lanes) {
    Row &row = registers[slot];
    if (lanes == allLanes) {
      row = values;
      return;
    }
    for (unsigned lane = 0; lane < warpSize; ++lane)
      row[lane] = lanes & laneBits[lane] ? values[lane] : row[lane];
  }

  /// The lanes in which a predicate is true.
  LaneMask where(Slot predicate) const {
    LaneMask lanes = 0;
    for (unsigned lane = 0; lane < warpSize; ++lane)
      lanes |= registers[predicate][lane] & laneBits[lane];
    return lanes;
  }

  /// Runs until the warp reaches a barrier or has exited. `current` follows the
  /// instruction being executed, for the message of a fault.
  void run(std::span<const Instruction> code, const Instruction *&current);
};

} // namespace qfuse::ptxsim

#endif // QFUSE_TOOLS_PTXSIM_WARP_H
