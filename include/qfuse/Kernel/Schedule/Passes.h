// The passes that schedule kernels on a GPU.

#ifndef QFUSE_KERNEL_SCHEDULE_PASSES_H
#define QFUSE_KERNEL_SCHEDULE_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace qfuse::cuda {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "qfuse/Kernel/Schedule/Passes.h.inc"

} // namespace qfuse::cuda

#endif // QFUSE_KERNEL_SCHEDULE_PASSES_H
