// What the passes of the schedule share.

#ifndef QFUSE_KERNEL_SCHEDULE_SCHEDULEPASS_H
#define QFUSE_KERNEL_SCHEDULE_SCHEDULEPASS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "qfuse/Codegen/Architecture.h"
#include "qfuse/Kernel/IR/Ops.h"
#include "qfuse/Kernel/Schedule/Passes.h"

namespace qfuse::cuda {

/// The GPU that tiles were chosen for.
inline constexpr llvm::StringLiteral gpuAttrName = "qkernel.gpu";

/// The one function of `module`, or null after an error.
mlir::func::FuncOp findFunction(mlir::ModuleOp module);
/// Reports an error unless `model` holds only ops that a GPU can run.
mlir::LogicalResult checkKernels(mlir::func::FuncOp model);
/// Reports an error unless tiles have been chosen.
mlir::FailureOr<Architecture> getArchitecture(mlir::func::FuncOp host);

/// A pass on the module's one function. `Generated` is its base from Passes.td.
template <typename Generated>
class SchedulePass : public Generated {
public:
  using Generated::Generated;

private:
  virtual mlir::LogicalResult runOn(mlir::func::FuncOp function) = 0;

  void runOnOperation() final {
    mlir::func::FuncOp function = findFunction(this->getOperation());
    if (!function || failed(runOn(function)))
      this->signalPassFailure();
  }
};

} // namespace qfuse::cuda

#endif // QFUSE_KERNEL_SCHEDULE_SCHEDULEPASS_H
