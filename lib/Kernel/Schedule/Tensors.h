// Where each tensor of a model is, as the kernels before it have left it.

#ifndef QFUSE_LIB_KERNEL_SCHEDULE_TENSORS_H
#define QFUSE_LIB_KERNEL_SCHEDULE_TENSORS_H

#include "Destinations.h"
#include "TaskBuilder.h"

namespace qfuse::cuda {

/// Fills the places that `Destinations` has planned, in the order of the model.
/// Ops that only move data become arithmetic on views where they can, and
/// copies where they cannot.
class Tensors {
public:
  Tensors(Destinations &places, Program &program)
      : places(places), program(program) {}

  /// Where the readers of `value` find it.
  View getView(mlir::Value value);
  void setView(mlir::Value value, View view);
  /// A copy of `view` with another layout. It is made once.
  View relayOut(mlir::Value value, const View &view,
                std::optional<unsigned> packed, mlir::Location location);
  kernel::TaskOp copy(const View &from, const View &to,
                      mlir::Location location);

  /// Starts the task of `op` with its outputs, and their axis unless `axis` is
  /// given. The op reads `inputs` element by element.
  TaskBuilder place(mlir::Operation *op, std::optional<unsigned> axis,
                    llvm::ArrayRef<View> inputs);
  /// Has `task` read the extra inputs of `op`, whose threads go along `axis`.
  /// With `keepsColumns`, constants along that axis are packed with the
  /// weights.
  void readExtraInputs(TaskBuilder &task, kernel::KernelOpInterface op,
                       unsigned axis, bool keepsColumns = false);

  /// Whether some place holds `value`, as it does unless it was fused away.
  bool has(mlir::Value value) const { return views.contains(value); }
  /// If `op` only moves data and needs no kernel, this gives its results their
  /// views and returns true.
  bool move(mlir::Operation *op);
  /// Copies `value` to the places that want it and that no kernel has filled.
  void finish(mlir::Value value);

private:
  void split(SplitOp op);
  void reshape(ReshapeOp op);
  bool slice(kernel::GatherOp op);

  Destinations &places;
  Program &program;
  llvm::DenseMap<mlir::Value, View> views;
  /// For the results of kernels, the destinations that are left.
  llvm::DenseMap<mlir::Value, llvm::SmallVector<View, 1>> unfilled;
  /// By the type of an element and the packed axis, with -1 for row-major.
  llvm::DenseMap<std::tuple<mlir::Value, mlir::Type, int>, View> copies;
};

} // namespace qfuse::cuda

#endif // QFUSE_LIB_KERNEL_SCHEDULE_TENSORS_H
