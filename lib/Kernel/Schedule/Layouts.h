// Reading the layouts that `--qkernel-assign-layouts` has chosen.

#ifndef QFUSE_KERNEL_SCHEDULE_LAYOUTS_H
#define QFUSE_KERNEL_SCHEDULE_LAYOUTS_H

#include "qfuse/Kernel/IR/Ops.h"

namespace qfuse::cuda {

/// On an op for its results, and on a function for its arguments.
inline constexpr llvm::StringLiteral layoutsAttrName = "qkernel.layouts";

/// The axis along which a kernel's reduction makes adjacent results. A map has
/// none.
std::optional<unsigned> getChannelAxis(kernel::KernelOpInterface op);

/// The axis that some reader wants packed. A reader that gets another layout
/// than it needs makes a copy.
std::optional<unsigned> getPreferredAxis(mlir::Value value);
/// That, or else the one that its writer prefers. None means row-major.
std::optional<unsigned> getPackedAxis(mlir::Value value);

} // namespace qfuse::cuda

#endif // QFUSE_KERNEL_SCHEDULE_LAYOUTS_H
