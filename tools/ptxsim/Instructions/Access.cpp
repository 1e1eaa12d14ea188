// The modifiers of memory instructions, and the sector and bank counters.

#include "Access.h"

namespace qfuse::ptxsim {

Space takeSpace(Decoder &d) {
  if (d.take("global"))
    return Space::Global;
  if (d.takeAny({"shared", "shared::cta"}))
    return Space::Shared;
  return Space::Generic;
}

void takeCacheHints(Decoder &d) {
  while (d.takeAny({"ca", "cg", "cs", "lu", "wb", "wt", "L1::evict_normal",
                    "L1::evict_unchanged", "L1::evict_first", "L1::evict_last",
                    "L1::no_allocate", "L2::64B", "L2::128B", "L2::256B"}))
    continue;
}

void takeOrdering(Decoder &d, Space space) {
  d.take("weak");
  d.takeAny({"cta", "gpu", "sys"});
  if (d.takeAny({"volatile", "relaxed", "acquire", "release", "acq_rel"}) &&
      space != Space::Shared)
    d.noteBlockSynchronization();
}

void checkEarlyAccess(const Warp &warp, const Instruction &in,
                      const Addresses &addresses, LaneMask lanes) {
  if (!warp.block->startsEarly)
    return;
  forEachLane(
      in.isNonCoherent ? lanes : lanes & warp.early, [&](unsigned lane) {
        if (!warp.block->global.isConstant(addresses[lane]))
          throw Fault(warp.thread(lane),
                      "the launch before may still be using ",
                      hex(addresses[lane]), ", and this access ",
                      in.isNonCoherent ? "is non-coherent"
                                       : "comes before griddepcontrol.wait");
      });
}

void countGlobal(Warp &warp, const Addresses &addresses, LaneMask lanes,
                 unsigned bytes, const Row *sizes) {
  // An aligned access of at most 16 bytes lies in one sector. Addresses mostly
  // rise with the lane, which spares the search.
  Counters &counters = warp.block->counters;
  Addresses sectors;
  Row used;
  size_t count = 0;
  uint64_t highest = 0;
  forEachLane(lanes, [&](unsigned lane) {
    uint64_t sector = addresses[lane] / 32;
    size_t index = count;
    for (size_t i = count; sector <= highest && index == count && i-- > 0;)
      index = sectors[i] == sector ? i : index;
    if (index == count) {
      sectors[count] = sector;
      used[count++] = 0;
    }
    unsigned size = sizes ? (*sizes)[lane] : bytes;
    used[index] |= ((1U << size) - 1) << addresses[lane] % 32;
    counters.globalBytes += size;
    highest = std::max(highest, sector);
  });
  counters.globalSectors += count;
  for (size_t i = 0; i < count; ++i)
    counters.usedBytes += std::popcount(used[i]);
}

/// The passes beyond the first that `lanes` need. The 32 banks are taken as
/// `columns` columns, each of one access's width: 2 to the power `shift` bytes.
static unsigned extraPasses(const Addresses &addresses, LaneMask lanes,
                            unsigned shift, unsigned columns) {
  auto columnOf = [&](unsigned lane) {
    return (addresses[lane] >> shift) & (columns - 1);
  };
  uint32_t used = 0;
  forEachLane(lanes, [&](unsigned lane) { used |= 1U << columnOf(lane); });
  if (std::popcount(used) == std::popcount(lanes))
    return 0;

  // Lanes that want the same word share a pass.
  Addresses words;
  auto *end = words.begin();
  std::array<uint8_t, warpSize> passes{};
  forEachLane(lanes, [&](unsigned lane) {
    if (std::find(words.begin(), end, addresses[lane] >> shift) == end) {
      *end++ = addresses[lane] >> shift;
      ++passes[columnOf(lane)];
    }
  });
  return std::ranges::max(passes) - 1;
}

void countShared(Warp &warp, const Instruction &in, const Addresses &addresses,
                 LaneMask lanes, unsigned bytes) {
  // The banks serve 128 bytes at a time: 32, 16 or 8 neighbouring lanes.
  unsigned shift = std::countr_zero(std::max(bytes, 4U)),
           phaseLanes = 128 >> shift;
  LaneMask phase = allLanes >> (warpSize - phaseLanes);
  unsigned conflicts = 0;
  for (unsigned first = 0; first < warpSize; first += phaseLanes)
    conflicts +=
        extraPasses(addresses, lanes & phase << first, shift, phaseLanes);
  Counters &counters = warp.block->counters;
  counters.bankConflicts += conflicts;
  counters.mainLoopBankConflicts += in.inMainLoop ? conflicts : 0;
}

} // namespace qfuse::ptxsim
