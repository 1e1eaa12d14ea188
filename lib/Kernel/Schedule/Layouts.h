// The layout that each tensor's readers would like it in.

#ifndef QFUSE_LIB_KERNEL_SCHEDULE_LAYOUTS_H
#define QFUSE_LIB_KERNEL_SCHEDULE_LAYOUTS_H

#include "Codegen/View.h"
#include "qfuse/Kernel/IR/Ops.h"

namespace qfuse::cuda {

/// The axis along which a kernel's reduction makes adjacent results. A map has
/// none.
std::optional<unsigned> getChannelAxis(kernel::KernelOpInterface op);

/// Kernels want their channels packed. That flows backwards from those that
/// read a tensor, as a preferred layout, and forwards from those that write
/// one. A reader that gets another layout than it needs makes a copy.
class Layouts {
public:
  Layouts(mlir::Block &body, bool allowsHalves);

  /// The axis that some reader wants packed.
  std::optional<unsigned> getPreferredAxis(mlir::Value value) const;
  /// That, or else the one that its writer prefers. None means row-major.
  std::optional<unsigned> getPackedAxis(mlir::Value value) const;

private:
  void flowForwards(mlir::Operation *op);
  void flowBackwards(mlir::Operation *op);

  bool allowsHalves;
  llvm::DenseMap<mlir::Value, std::optional<unsigned>> preferred, preferences;
};

} // namespace qfuse::cuda

#endif // QFUSE_LIB_KERNEL_SCHEDULE_LAYOUTS_H
