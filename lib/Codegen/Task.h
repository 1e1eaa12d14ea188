// A `qkernel.task`, as the code generator sees it.

#ifndef QFUSE_CODEGEN_TASK_H
#define QFUSE_CODEGEN_TASK_H

#include "Gemm/Tiles.h"
#include "Program.h"

namespace qfuse::cuda {

/// On a kernel that its one reader computes on its way.
inline constexpr llvm::StringLiteral innerAttrName = "qkernel.inner";
/// Whether `op` has that attribute, and a layer as its one reader.
bool isInner(mlir::Operation *op);
/// The axis along which `layer` takes runs of the kernel that it computes.
unsigned getInnerAxis(mlir::Operation *layer);

/// The views that `op`, which is in a task, reads and writes.
View getView(mlir::Value input);
/// Those of a kernel that is not the task's last have no outputs.
Operands getOperands(mlir::Operation *op, unsigned axis);

/// How a layer and the kernels within it are seen: in a task, or before there
/// are buffers.
struct LayerReader {
  /// The view of an operand whose channels are on an axis.
  llvm::function_ref<View(mlir::Value, unsigned)> getView;
  llvm::function_ref<Operands(mlir::Operation *, unsigned)> getOperands;

  /// The convolution or product `layer` of constant weights, which computes the
  /// `inner` kernels before it. Where they do not suit, it has no prologue.
  mlir::FailureOr<Gemm> read(mlir::Operation *layer, unsigned inner) const;
};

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
  /// In nanoseconds, with the GPU to itself and without the launch.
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
