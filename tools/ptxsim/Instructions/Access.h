// What all memory instructions share: addresses, modifiers and the counters.

#ifndef QFUSE_TOOLS_PTXSIM_INSTRUCTIONS_ACCESS_H
#define QFUSE_TOOLS_PTXSIM_INSTRUCTIONS_ACCESS_H

#include "Decoder.h"

namespace qfuse::ptxsim {

/// Takes the state space, which is generic if none is written.
Space takeSpace(Decoder &d);
/// Takes the modifiers that only steer caches.
void takeCacheHints(Decoder &d);
/// Takes the modifiers of memory ordering and its scope.
void takeOrdering(Decoder &d, Space space);

using Addresses = std::array<uint64_t, warpSize>;

/// Each lane's `[base + offset]`. The base is in `sources[operand]` and the
/// offset in `immediates[operand]`. Shared and parameter addresses have 32
/// bits.
inline Addresses addressesOf(const Warp &warp, const Instruction &in,
                             Space space, unsigned operand = 0) {
  Addresses addresses;
  Slot base = in.sources[operand];
  int32_t offset = in.immediates[operand];
  if (space == Space::Shared || space == Space::Parameter)
    for (unsigned lane = 0; lane < warpSize; ++lane)
      addresses[lane] = warp.get<uint32_t>(base, lane) + offset;
  else
    for (unsigned lane = 0; lane < warpSize; ++lane)
      addresses[lane] = warp.get<uint64_t>(base, lane) + offset;
  return addresses;
}

/// Refuses a global access that could overtake the launch before this one.
void checkEarlyAccess(const Warp &warp, const Instruction &in,
                      const Addresses &addresses, LaneMask lanes);

/// Count one access of a warp, with `bytes` for each of `lanes` unless they
/// have `sizes` of their own.
void countGlobal(Warp &warp, const Addresses &addresses, LaneMask lanes,
                 unsigned bytes, const Row *sizes = nullptr);
void countShared(Warp &warp, const Instruction &in, const Addresses &addresses,
                 LaneMask lanes, unsigned bytes);

/// Sends each lane of an access to `global(lane, address)` or to
/// `shared(lane, address)`, and counts it.
template <typename Global, typename Shared>
void route(Warp &warp, const Instruction &in, LaneMask lanes, unsigned bytes,
           Global global, Shared shared) {
  Addresses addresses = addressesOf(warp, in, in.space);
  LaneMask sharedLanes = in.space == Space::Shared ? lanes : 0;
  if (in.space == Space::Generic)
    forEachLane(lanes, [&](unsigned lane) {
      if (addresses[lane] / SharedMemory::window == 1)
        sharedLanes |= laneBits[lane];
    });
  if (LaneMask globalLanes = lanes & ~sharedLanes) {
    forEachLane(globalLanes,
                [&](unsigned lane) { global(lane, addresses[lane]); });
    checkEarlyAccess(warp, in, addresses, globalLanes);
    countGlobal(warp, addresses, globalLanes, bytes);
  }
  if (sharedLanes) {
    forEachLane(sharedLanes, [&](unsigned lane) {
      shared(lane, static_cast<uint32_t>(addresses[lane]));
    });
    countShared(warp, in, addresses, sharedLanes, bytes);
  }
}

/// Calls `body<Size>()` with `bytes` as a constant, if it is one of `Sizes`.
template <unsigned... Sizes, typename Body>
bool withSize(unsigned bytes, Body body) {
  return ((bytes == Sizes && (body.template operator()<Sizes>(), true)) || ...);
}

} // namespace qfuse::ptxsim

#endif // QFUSE_TOOLS_PTXSIM_INSTRUCTIONS_ACCESS_H
