// Reading the layouts that `--qkernel-assign-layouts` has chosen.

#ifndef QFUSE_KERNEL_SCHEDULE_LAYOUTS_H
#define QFUSE_KERNEL_SCHEDULE_LAYOUTS_H

#include "qfuse/Kernel/IR/Ops.h"

namespace qfuse::cuda {

/// The attribute that holds the layouts of an op's results, or of a function's
/// arguments.
inline constexpr llvm::StringLiteral layoutsAttrName = "qkernel.layouts";

/// The axis along which a kernel's reduction makes adjacent results. A map has
/// none.
std::optional<unsigned> getChannelAxis(kernel::KernelOpInterface op);

/// The axis that some reader of `value` wants *packed*, which means innermost.
/// A reader that gets another layout than it needs makes a copy.
std::optional<unsigned> getPreferredAxis(mlir::Value value);
/// The preferred axis of `value`, or else the axis that its writer prefers.
/// Nothing means row-major.
std::optional<unsigned> getPackedAxis(mlir::Value value);

} // namespace qfuse::cuda

#endif // QFUSE_KERNEL_SCHEDULE_LAYOUTS_H
