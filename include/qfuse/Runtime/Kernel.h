// One kernel, launched on memory and streams that the caller owns.

#ifndef QFUSE_RUNTIME_KERNEL_H
#define QFUSE_RUNTIME_KERNEL_H

#include "qfuse/Runtime/Session.h"

namespace qfuse::runtime {

/// Every failure is an `Error`.
class Kernel {
public:
  /// Loads the kernel of the first launch of `engine`, on the device with this
  /// ordinal.
  Kernel(const Engine &engine, const SessionOptions &options, int ordinal);
  Kernel(Kernel &&) noexcept;
  ~Kernel();

  /// Queues the kernel on `stream`, which is a `CUstream`.
  void launch(uint32_t blocks, std::span<const uint64_t> parameters,
              uintptr_t stream);

private:
  struct Impl;
  std::unique_ptr<Impl> impl;
};

} // namespace qfuse::runtime

#endif // QFUSE_RUNTIME_KERNEL_H
