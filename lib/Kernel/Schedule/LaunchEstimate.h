// The time of a launch, before the tensors have buffers.

#ifndef QFUSE_KERNEL_SCHEDULE_LAUNCHESTIMATE_H
#define QFUSE_KERNEL_SCHEDULE_LAUNCHESTIMATE_H

#include "mlir/IR/Operation.h"
#include "qfuse/Codegen/Architecture.h"

namespace qfuse::cuda {

/// The nanoseconds of one launch in which the first of `kernels` computes the
/// others on its way. Each kernel must produce the first operand of the one
/// before it in the list. The result is infinite if no such launch exists.
mlir::FailureOr<double>
estimateLaunch(llvm::ArrayRef<mlir::Operation *> kernels,
               const Architecture &architecture);

} // namespace qfuse::cuda

#endif // QFUSE_KERNEL_SCHEDULE_LAUNCHESTIMATE_H
