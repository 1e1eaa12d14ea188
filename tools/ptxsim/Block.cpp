// Starts a block's warps and takes them from barrier to barrier.

#include "Block.h"

#include <cstring>
#include <utility>

namespace qfuse::ptxsim {

Block::Block(const Launch &launch, GlobalMemory &memory,
             GlobalMemory::Stamp firstStamp)
    : launch(launch), kernel(*launch.kernel), firstStamp(firstStamp),
      state{memory, launch.parameters,
            SharedMemory(kernel.staticSharedBytes + launch.dynamicSharedBytes)},
      warps((volume(launch.block) + warpSize - 1) / warpSize) {
  state.startsEarly = launch.startsEarly;
  if (!kernel.synchronizesBlocks)
    state.accessor.firstConcurrent = firstStamp;
  for (uint32_t i = 0; i < warps.size(); ++i) {
    warps[i].block = &state;
    warps[i].firstThread = i * warpSize;
    warps[i].registers.resize(kernel.slotCount);
  }
}

static uint32_t valueOf(Special special, const Launch &launch,
                        const Dim3 &blockPosition, uint32_t thread) {
  switch (special.kind) {
  case Special::Kind::Thread:
    return positionOf(thread, launch.block)[special.axis];
  case Special::Kind::BlockSize:
    return launch.block[special.axis];
  case Special::Kind::Block:
    return blockPosition[special.axis];
  case Special::Kind::GridSize:
    return launch.grid[special.axis];
  case Special::Kind::Lane:
    return thread % warpSize;
  case Special::Kind::Warp:
    break;
  }
  return thread / warpSize;
}

void Block::reset(Warp &warp, const Dim3 &position) const {
  uint64_t threads = volume(launch.block) - warp.firstThread;
  warp.live = threads < warpSize ? (1U << threads) - 1 : allLanes;
  warp.early = launch.startsEarly ? warp.live : 0;
  warp.paths = {{0, warp.live}};
  warp.copies.clear();
  warp.committedGroups = {};

  // Compilers move undefined values about, so reading an unwritten register is
  // no fault. It gives a NaN, a wild address and the same bits on every run.
  for (Row &row : warp.registers)
    row.fill(UINT32_MAX);
  for (auto [slot, value] : kernel.constants) {
    warp.registers[slot].fill(value);
    warp.registers[slot + 1].fill(value >> 32);
  }
  for (auto [slot, special] : kernel.specials)
    for (unsigned lane = 0; lane < warpSize; ++lane)
      warp.registers[slot][lane] =
          valueOf(special, launch, position, warp.thread(lane));
}

void Block::runWarps(const Instruction *&current) {
  // Threads that have exited count as having arrived at every barrier.
  for (bool waiting = true; waiting;) {
    waiting = false;
    for (Warp &warp : warps) {
      state.shared.beginWarp();
      warp.run(kernel.code, current);
      waiting |= warp.live != 0;
    }
    state.shared.syncBlock();
    state.closedVotes = std::exchange(state.openVotes, {});
  }
}

void Block::run(uint64_t index) {
  Dim3 position = positionOf(index, launch.grid);
  state.accessor.own = firstStamp + index;
  state.shared.beginBlock();
  for (Warp &warp : warps)
    reset(warp, position);

  const Instruction *current = kernel.code.data();
  try {
    runWarps(current);
    // The next launch waits for this one alone, and relies on it having waited.
    if (warps.front().early & 1)
      throw Fault(0, "it starts early, but ends without griddepcontrol.wait");
  } catch (const Fault &fault) {
    fail("kernel '", kernel.name, "', PTX line ", current->line, ", block ",
         listText(position), ", thread ", fault.thread, ": ", fault.what());
  }
}

} // namespace qfuse::ptxsim
