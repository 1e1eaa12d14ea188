// Copies from global to shared memory that run while a block computes.

#ifndef QFUSE_LIB_CODEGEN_GEMM_COPIER_H
#define QFUSE_LIB_CODEGEN_GEMM_COPIER_H

#include "Codegen/Emitter.h"

#include <deque>

namespace qfuse::cuda {

/// Copies with `cp.async`. Turing lacks that instruction. There, starting a
/// copy loads it into registers, and waiting for the copy stores it.
class Copier {
public:
  Copier(Emitter &emitter, bool isAsync) : emitter(emitter), isAsync(isAsync) {}

  /// A place in shared memory. Its values must be defined outside any loop.
  struct Destination {
    mlir::Value base;
    int64_t offset = 0;
    /// Nothing is written unless this holds.
    mlir::Value condition;
  };
  struct Mask {
    /// Unless this holds, nothing is read and each byte becomes `fill`.
    mlir::Value valid;
    int32_t fill = 0;
    /// If set, all bytes after the first `live` become zeros. This cannot be
    /// combined with a `fill`.
    std::optional<Int> live;
  };

  void copy(Destination to, mlir::Value from, int64_t bytes, Mask mask);
  /// Like `copy`, for words that the caller has loaded.
  void put(Destination to, Values words);
  /// Ends a group of copies.
  void commit();
  /// Waits until at most `pending` of this thread's groups are unfinished.
  void await(size_t pending);

  /// The registers in flight, which a loop has to carry.
  llvm::SmallVector<mlir::Value *> getInFlight();

private:
  using Group = llvm::SmallVector<std::pair<Destination, Values>>;

  Emitter &emitter;
  bool isAsync;
  Group open;
  std::deque<Group> groups;
};

/// Zeroes all but the first `live` bytes of `words`.
void maskBytes(Emitter &emitter, llvm::MutableArrayRef<mlir::Value> words,
               Int live);

} // namespace qfuse::cuda

#endif // QFUSE_LIB_CODEGEN_GEMM_COPIER_H
