// Device memory, with a record of who last wrote each byte.

#ifndef QFUSE_TOOLS_PTXSIM_GLOBALMEMORY_H
#define QFUSE_TOOLS_PTXSIM_GLOBALMEMORY_H

#include "Support.h"

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <span>
#include <vector>

namespace qfuse::ptxsim {

class GlobalMemory {
public:
  /// Names the writer of a byte: nobody, the host, or a block. Blocks are
  /// numbered on from one launch to the next.
  using Stamp = uint32_t;
  static constexpr Stamp unwritten = 0, host = 1;

  /// The block that makes an access.
  struct Accessor {
    Stamp own = host;
    /// Blocks from this one on may be running at the same time.
    Stamp firstConcurrent = ~0U;
  };

  /// Throws `std::bad_alloc` if the device is full.
  uint64_t allocate(uint64_t bytes);
  void free(uint64_t address);
  void copyFromHost(uint64_t address, std::span<const uint8_t> bytes);
  void copyToHost(std::span<uint8_t> bytes, uint64_t address) const;

  /// Names the allocation that `address` is in, or has strayed from.
  static uint64_t getAllocation(uint64_t address) {
    return address >> regionBits;
  }
  bool contains(uint64_t address) const { return contains(address, 1); }
  /// Whether the host has filled that allocation whole, as it does with
  /// weights.
  bool wasFilled(uint64_t address) const {
    return allocationAt(address).oldestValid == unwritten;
  }

  /// Reserves a stamp for each block of a launch, and returns the first.
  Stamp beginLaunch(uint64_t blocks);

  /// Whether the host has filled the allocation whole, as it does with weights,
  /// and no kernel has written this byte of it.
  bool isConstant(uint64_t address) const {
    const Allocation &in = allocationAt(address);
    return in.oldestValid == unwritten && in.stamps[offsetOf(address)] <= host;
  }

  /// Checks an access to the first `used` of `Size` aligned bytes.
  template <unsigned Size>
  const uint8_t *read(uint64_t address, const Accessor &by, uint32_t thread,
                      unsigned used = Size) const {
    const Allocation &in = locate(address, used, Size, "read", thread);
    uint64_t offset = offsetOf(address);
    const Stamp *stamps = &in.stamps[offset];
    if (used != Size || !settled<Size>(stamps, in.oldestValid, by))
      checkEachByte(address, used, in.oldestValid, by, "read", thread);
    return &in.data[offset];
  }

  template <unsigned Size>
  uint8_t *write(uint64_t address, const Accessor &by, uint32_t thread) {
    const Allocation &in = locate(address, Size, Size, "write", thread);
    uint64_t offset = offsetOf(address);
    if (!settled<Size>(&in.stamps[offset], unwritten, by))
      checkEachByte(address, Size, unwritten, by, "write", thread);
    std::fill_n(&in.stamps[offset], Size, by.own);
    return &in.data[offset];
  }

private:
  struct Free {
    void operator()(void *pointer) const { std::free(pointer); }
  };

  struct Allocation {
    uint64_t bytes = 0;
    // From calloc, so that pages which nobody writes cost nothing.
    std::unique_ptr<uint8_t[], Free> data;
    std::unique_ptr<Stamp[], Free> stamps;
    /// The oldest stamp that counts as initialised. It becomes `unwritten` once
    /// the host has filled the whole allocation, as it does with weights.
    Stamp oldestValid = host;
  };

  // Allocation i starts in the middle of the ith 2 TiB of the address space, so
  // a stray address still tells which allocation it strayed from. The first
  // holds null and the window onto shared memory.
  static constexpr unsigned regionBits = 41;
  static constexpr uint64_t startInRegion = uint64_t{1} << (regionBits - 1);

  static uint64_t offsetOf(uint64_t address) {
    return address % (uint64_t{1} << regionBits) - startInRegion;
  }

  const Allocation &allocationAt(uint64_t address) const {
    uint64_t index = address >> regionBits;
    return allocations[index < allocations.size() ? index : 0];
  }

  bool contains(uint64_t address, uint64_t bytes) const {
    uint64_t size = allocationAt(address).bytes, offset = offsetOf(address);
    return offset < size && bytes <= size - offset;
  }

  const Allocation &locate(uint64_t address, unsigned bytes, unsigned alignment,
                           const char *verb, uint32_t thread) const {
    if (address % alignment || !contains(address, bytes)) [[unlikely]]
      refuseAddress(address, bytes, alignment, verb, thread);
    return allocationAt(address);
  }

  /// Whether all stamps are from `oldest` on and from before this launch.
  template <unsigned Size>
  static bool settled(const Stamp *stamps, Stamp oldest, const Accessor &by) {
    unsigned unsettled = 0;
    for (unsigned i = 0; i < Size; ++i)
      unsettled |= stamps[i] - oldest >= by.firstConcurrent - oldest;
    return !unsettled;
  }

  void checkEachByte(uint64_t address, unsigned bytes, Stamp oldest,
                     const Accessor &by, const char *verb,
                     uint32_t thread) const;
  [[noreturn]] void refuseAddress(uint64_t address, unsigned bytes,
                                  unsigned alignment, const char *verb,
                                  uint32_t thread) const;
  std::string describe(uint64_t address, uint64_t bytes) const;

  std::vector<Allocation> allocations = std::vector<Allocation>(1);
  uint64_t allocatedBytes = 0;
  Stamp nextStamp = host + 1;
};

} // namespace qfuse::ptxsim

#endif // QFUSE_TOOLS_PTXSIM_GLOBALMEMORY_H
