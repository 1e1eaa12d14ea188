// `cp.async` and its groups.
//
// The bytes move when the copy is issued, but shared memory refuses every
// access to them until the issuing thread has waited for the copy's group.

#include "Access.h"

#include <cstring>

namespace qfuse::ptxsim {
namespace {

template <unsigned Size>
void runCopy(Warp &warp, const Instruction &in, LaneMask lanes) {
  BlockState &block = *warp.block;
  Addresses to = addressesOf(warp, in, Space::Shared, 0);
  Addresses from = addressesOf(warp, in, Space::Global, 1);
  AsyncCopy &copy = warp.copies.emplace_back(
      AsyncCopy{{}, warp.committedGroups, lanes, Size});
  std::ranges::copy(to, copy.addresses.begin());
  LaneMask readers = 0;
  forEachLane(lanes, [&](unsigned lane) {
    uint32_t thread = warp.thread(lane),
             used = warp.get<uint32_t>(in.sources[2], lane);
    if (used > Size)
      throw Fault(thread, "cp.async of ", Size, " bytes has a src-size of ",
                  used);
    uint8_t *target = block.shared.write<Size>(to[lane], thread, true);
    std::memset(target, 0, Size);
    // A copy of no bytes reads nothing, so its address may be anything.
    if (used == 0)
      return;
    const uint8_t *source =
        block.global.read<Size>(from[lane], block.accessor, thread, used);
    used == Size ? std::memcpy(target, source, Size)
                 : std::memcpy(target, source, used);
    readers |= laneBits[lane];
  });
  checkEarlyAccess(warp, in, from, readers);
  countGlobal(warp, from, readers, Size, &warp.registers[in.sources[2]]);
  countShared(warp, in, to, lanes, Size);
}

void commitGroup(Warp &warp, const Instruction &, LaneMask lanes) {
  forEachLane(lanes, [&](unsigned lane) { ++warp.committedGroups[lane]; });
}

/// Completes each lane's groups, except for its newest `immediates[0]`.
void waitForGroups(Warp &warp, const Instruction &in, LaneMask lanes) {
  uint32_t allowed = in.immediates[0];
  for (AsyncCopy &copy : warp.copies) {
    LaneMask done = 0;
    for (unsigned lane = 0; lane < warpSize; ++lane)
      done |= warp.committedGroups[lane] - copy.groups[lane] > allowed
                  ? laneBits[lane]
                  : 0;
    done &= lanes & copy.lanes;
    copy.lanes &= ~done;
    withSize<4, 8, 16>(copy.bytes, [&]<unsigned Size>() {
      forEachLane(done, [&](unsigned lane) {
        warp.block->shared.complete<Size>(copy.addresses[lane],
                                          warp.thread(lane));
      });
    });
  }
  std::erase_if(warp.copies, [](const AsyncCopy &copy) { return !copy.lanes; });
}

void copy(Decoder &d) {
  bool bypassesL1 = d.expectAny({"ca", "cg"});
  d.expectAny({"shared", "shared::cta"});
  d.expect("global");
  takeCacheHints(d);
  auto [to, toOffset] = d.takeAddress(Space::Shared);
  auto [from, fromOffset] = d.takeAddress(Space::Global);
  uint32_t bytes = d.takeImmediate();
  Handler *handler = nullptr;
  withSize<4, 8, 16>(
      bytes, [&]<unsigned Size>() { handler = vectorized<runCopy<Size>>(); });
  if (!handler || (bypassesL1 && bytes != 16))
    d.refuse(concat("it cannot copy ", bytes, " bytes"));

  // The last operand is a src-size, or a predicate that means a src-size of 0.
  Slot used = d.constant(bytes);
  if (d.hasOperand() && d.peekOperand().bits == 1)
    used = d.apply([](bool ignore, uint32_t all) { return ignore ? 0 : all; },
                   d.temporary(), {d.takeSource(), used});
  else if (d.hasOperand())
    used = d.takeSource();
  d.emit(handler, {}, {to, from, used}).immediates = {toOffset, fromOffset};
}

void asyncCopy(Decoder &d) {
  d.expect("async");
  if (d.take("commit_group")) {
    d.emit(commitGroup);
  } else if (d.take("wait_group")) {
    int32_t allowed = d.takeImmediate();
    d.emit(vectorized<waitForGroups>()).immediates = {allowed};
  } else if (d.take("wait_all")) {
    d.emit(commitGroup);
    d.emit(vectorized<waitForGroups>());
  } else {
    copy(d);
  }
}

} // namespace

void addAsyncCopyOpcodes(Opcodes &opcodes) { opcodes["cp"] = asyncCopy; }

} // namespace qfuse::ptxsim
