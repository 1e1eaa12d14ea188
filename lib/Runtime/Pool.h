// Device memory for outputs, which is given back without waiting for the GPU.

#ifndef QFUSE_LIB_RUNTIME_POOL_H
#define QFUSE_LIB_RUNTIME_POOL_H

#include "Context.h"

#include <map>
#include <mutex>

namespace qfuse::runtime::cuda {

/// Another library's stream may still read a block that has been given back,
/// and the pool cannot tell which. So such blocks rest until there are many.
/// One wait for the whole device then frees them all for reuse.
class Pool {
public:
  explicit Pool(Context &context) : context(context) {}

  /// Needs a current context. `mayWait` must be false while the caller captures
  /// a graph.
  DevicePointer take(uint64_t bytes, bool mayWait);
  /// Any thread may call this at any time. It does not call the driver.
  void giveBack(DevicePointer block, uint64_t bytes) noexcept;

private:
  /// By size.
  using Blocks = std::multimap<uint64_t, DevicePointer>;

  Context &context;
  Blocks idle;
  std::mutex mutex;
  Blocks resting;
  uint64_t restingBytes = 0;
};

} // namespace qfuse::runtime::cuda

#endif // QFUSE_LIB_RUNTIME_POOL_H
