// Building one task from the ops of a model.

#ifndef QFUSE_KERNEL_SCHEDULE_TASKBUILDER_H
#define QFUSE_KERNEL_SCHEDULE_TASKBUILDER_H

#include "Codegen/Epilogue.h"
#include "Codegen/Program.h"

namespace qfuse::cuda {

/// What a task will hold, while its ops are still those of the model.
struct TaskBuilder {
  /// Makes `use` read `view`. An operand that is not read so must be a constant
  /// or a result of another of `ops`.
  void read(mlir::OpOperand &use, View view) {
    inputs.emplace_back(&use, std::move(view));
  }
  /// The task for every `step`th index from `begin` on, along an axis of the
  /// outputs and extra inputs.
  TaskBuilder slice(unsigned along, int64_t begin, int64_t step) const;
  /// Copies the ops into a new task.
  kernel::TaskOp build(Program &program, mlir::Location location) const;

  /// The last op is the task's kernel. A copy has no ops, and has one input
  /// whose use is null.
  llvm::SmallVector<mlir::Operation *> ops;
  llvm::SmallVector<std::pair<mlir::OpOperand *, View>> inputs;
  llvm::SmallVector<Output> outputs;
  unsigned axis = 0;
};

} // namespace qfuse::cuda

#endif // QFUSE_KERNEL_SCHEDULE_TASKBUILDER_H
