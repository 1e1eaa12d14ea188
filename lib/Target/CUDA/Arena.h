// Placing buffers in one arena by their lifetimes.

#ifndef QFUSE_LIB_TARGET_CUDA_ARENA_H
#define QFUSE_LIB_TARGET_CUDA_ARENA_H

#include "llvm/ADT/ArrayRef.h"

namespace qfuse::cuda {

/// What buffers and constants are aligned to.
inline constexpr uint64_t bufferAlignment = 256;

struct Lifetime {
  uint64_t bytes = 0;
  /// The first and the last moment at which the buffer is in use.
  unsigned first = 0, last = 0;
  uint64_t offset = 0;
};

/// Sets the offsets so that buffers in use at the same moment do not overlap,
/// and returns the arena's size.
uint64_t planArena(llvm::MutableArrayRef<Lifetime> buffers);

/// The most bytes that are in use at one moment, which no plan can go below.
uint64_t getPeakBytes(llvm::ArrayRef<Lifetime> buffers);

} // namespace qfuse::cuda

#endif // QFUSE_LIB_TARGET_CUDA_ARENA_H
