// What the passes on kernels share.

#ifndef QFUSE_KERNEL_TRANSFORMS_UTILITIES_H
#define QFUSE_KERNEL_TRANSFORMS_UTILITIES_H

#include "mlir/IR/Builders.h"
#include "qfuse/Kernel/IR/Ops.h"
#include "qfuse/Kernel/Transforms/Passes.h"

namespace qfuse::kernel {

/// Erases the ops of `body` that make tensors which nothing reads.
void eraseDeadOps(mlir::Block &body);

/// Turns the gathers that cut one tensor into adjacent parts into a split.
/// First, a map that reads only that tensor moves below the gather of its
/// result, if only one part of the result is read.
void joinSlices(mlir::Block &body);

/// Whether `tensor` holds no codes, or codes with one scale for all.
bool hasOneScale(mlir::Value tensor);

/// `value` in `shape`. No op is built if it has that shape already.
mlir::Value reshape(mlir::ImplicitLocOpBuilder &builder, mlir::Value value,
                    llvm::ArrayRef<int64_t> shape);

/// A pass that applies `rewrite` to each block. `Generated` is its base from
/// Passes.td.
template <typename Generated, void (*rewrite)(mlir::Block &)>
class BlockPass : public Generated {
  void runOnOperation() final {
    this->getOperation()->walk([](mlir::Block *block) {
      rewrite(*block);
      eraseDeadOps(*block);
    });
  }
};

} // namespace qfuse::kernel

#endif // QFUSE_KERNEL_TRANSFORMS_UTILITIES_H
