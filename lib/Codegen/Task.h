// A `qkernel.task`, as the code generator sees it.

#ifndef QFUSE_CODEGEN_TASK_H
#define QFUSE_CODEGEN_TASK_H

#include "Gemm/Tiles.h"
#include "Program.h"

namespace qfuse::cuda {

/// The view that an input of an op in a task stands for.
View getView(mlir::Value input);
/// The extra inputs and the outputs of `op`. Only a task's last kernel has
/// outputs.
Operands getOperands(mlir::Operation *op, unsigned axis);

/// Each family of kernels is a subclass.
class Task {
public:
  /// `chooser` picks a tile if `op` names none. Null after an error.
  static std::unique_ptr<Task> read(kernel::TaskOp op,
                                    const TileChooser &chooser);
  virtual ~Task() = default;

  struct Size {
    int64_t blocks, threads;
  };

  virtual LaunchKind getKind() const = 0;
  virtual Size getSize() const;
  /// The task's time in nanoseconds, with the GPU to itself and without the
  /// launch.
  virtual double estimate() const = 0;
  virtual llvm::SmallVector<View> createWorkspace(Program &) const {
    return {};
  }
  /// Fills `emitter`, and returns the number of blocks.
  virtual int64_t emit(Emitter &emitter,
                       llvm::ArrayRef<View> workspace) const = 0;

protected:
  Task(kernel::TaskOp op, const Architecture &architecture);

  /// The bytes of all inputs and outputs.
  double countBytes() const;

  mutable kernel::TaskOp op;
  Architecture architecture;
  /// The last op of the body. Null for a copy.
  mlir::Operation *kernel;
  Operands operands;
};

} // namespace qfuse::cuda

#endif // QFUSE_CODEGEN_TASK_H
