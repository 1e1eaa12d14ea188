// Two ways to place buffers, of which the smaller result wins.

#include "Arena.h"

#include "llvm/Support/MathExtras.h"

#include <map>
#include <set>

using namespace qfuse::cuda;

namespace {
class Allocator {
public:
  uint64_t allocate(uint64_t bytes) {
    auto fit = bySize.lower_bound({bytes, 0});
    if (fit == bySize.end()) {
      uint64_t offset = takeGapEndingAt(end);
      end = offset + bytes;
      return offset;
    }
    auto [size, offset] = *fit;
    removeGap(offset, size);
    if (size > bytes)
      addGap(offset + bytes, size - bytes);
    return offset;
  }

  void release(uint64_t offset, uint64_t bytes) {
    uint64_t begin = takeGapEndingAt(offset), stop = offset + bytes;
    if (auto next = byOffset.find(stop); next != byOffset.end()) {
      stop += next->second;
      removeGap(next->first, next->second);
    }
    addGap(begin, stop - begin);
  }

  uint64_t getSize() const { return end; }

private:
  /// Where that gap began, or `offset` if there is none.
  uint64_t takeGapEndingAt(uint64_t offset) {
    auto next = byOffset.lower_bound(offset);
    if (next == byOffset.begin())
      return offset;
    auto [begin, size] = *std::prev(next);
    if (begin + size != offset)
      return offset;
    removeGap(begin, size);
    return begin;
  }
  void addGap(uint64_t offset, uint64_t size) {
    byOffset.emplace(offset, size);
    bySize.emplace(size, offset);
  }
  void removeGap(uint64_t offset, uint64_t size) {
    byOffset.erase(offset);
    bySize.erase({size, offset});
  }

  std::map<uint64_t, uint64_t> byOffset;
  std::set<std::pair<uint64_t, uint64_t>> bySize;
  uint64_t end = 0;
};
} // namespace

/// Best fit, in the order of execution.
static uint64_t planInOrder(llvm::MutableArrayRef<Lifetime> buffers) {
  // At each moment, allocations come before releases.
  std::vector<std::tuple<unsigned, bool, size_t>> events;
  for (auto [index, buffer] : llvm::enumerate(buffers)) {
    events.emplace_back(buffer.first, false, index);
    events.emplace_back(buffer.last, true, index);
  }
  llvm::sort(events);

  Allocator allocator;
  for (auto [moment, isRelease, index] : events) {
    Lifetime &buffer = buffers[index];
    uint64_t bytes = llvm::alignTo(buffer.bytes, bufferAlignment);
    if (isRelease)
      allocator.release(buffer.offset, bytes);
    else
      buffer.offset = allocator.allocate(bytes);
  }
  return allocator.getSize();
}

/// The largest first, each at the lowest offset that is free for all its life.
static uint64_t planBySize(llvm::MutableArrayRef<Lifetime> buffers) {
  auto waiting = llvm::to_vector(llvm::make_pointer_range(buffers));
  std::ranges::sort(waiting, std::greater(), [](Lifetime *buffer) {
    return std::pair(buffer->bytes, buffer);
  });
  std::multimap<uint64_t, const Lifetime *> placed;
  uint64_t size = 0;
  for (Lifetime *buffer : waiting) {
    uint64_t bytes = llvm::alignTo(buffer->bytes, bufferAlignment), offset = 0;
    for (auto [begin, other] : placed)
      if (begin < offset + bytes && other->first <= buffer->last &&
          buffer->first <= other->last)
        offset = std::max(offset,
                          begin + llvm::alignTo(other->bytes, bufferAlignment));
    placed.emplace(buffer->offset = offset, buffer);
    size = std::max(size, offset + bytes);
  }
  return size;
}

uint64_t qfuse::cuda::planArena(llvm::MutableArrayRef<Lifetime> buffers) {
  // Planning by size takes quadratic time.
  constexpr size_t maxBySize = 4096;
  uint64_t size = planInOrder(buffers);
  if (buffers.size() > maxBySize)
    return size;
  std::vector<Lifetime> other = buffers.vec();
  uint64_t otherSize = planBySize(other);
  if (otherSize < size)
    llvm::copy(other, buffers.begin());
  return std::min(size, otherSize);
}

uint64_t qfuse::cuda::getPeakBytes(llvm::ArrayRef<Lifetime> buffers) {
  std::map<unsigned, int64_t> changes;
  for (const Lifetime &buffer : buffers) {
    changes[buffer.first] += buffer.bytes;
    changes[buffer.last + 1] -= buffer.bytes;
  }
  int64_t live = 0, peak = 0;
  for (auto [moment, change] : changes)
    peak = std::max(peak, live += change);
  return peak;
}
