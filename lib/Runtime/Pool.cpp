// The context owns every block, and frees it when the session ends.

#include "Pool.h"

namespace qfuse::runtime::cuda {

constexpr uint64_t maxRestingBytes = 1 << 28;
constexpr size_t maxRestingBlocks = 1024;

DevicePointer Pool::take(uint64_t bytes, bool mayWait) {
  Blocks rested;
  if (std::scoped_lock lock(mutex);
      mayWait && !idle.contains(bytes) &&
      (restingBytes >= maxRestingBytes || resting.size() >= maxRestingBlocks)) {
    rested.swap(resting);
    restingBytes = 0;
  }
  if (!rested.empty())
    context.synchronizeAll();
  idle.merge(rested);
  auto found = idle.extract(bytes);
  return found ? found.mapped() : context.allocate(bytes, "an output");
}

void Pool::giveBack(DevicePointer block, uint64_t bytes) noexcept {
  std::scoped_lock lock(mutex);
  resting.emplace(bytes, block);
  restingBytes += bytes;
}

} // namespace qfuse::runtime::cuda
