// How far each piece of an edited model is off, when its inputs are right.

#ifndef QFUSE_LIB_DRIVER_CUTS_H
#define QFUSE_LIB_DRIVER_CUTS_H

#include "Job.h"

namespace qfuse {

/// The end of one *piece* of an edited model. A cut is an operand or a result
/// of an op that the model has both with and without its edits. If the cut is a
/// result, the piece is that op. If it is an operand, the piece is the
/// quantizers and moves that lead there.
struct Cut {
  /// The cut's place in the model without the edits. `use` is null for a
  /// result.
  mlir::Value value;
  mlir::OpOperand *use = nullptr;
  /// Whether the edits have replaced the op by others, as when they split a
  /// SiLU. Its operands then have no cuts, and their pieces are part of this
  /// one.
  bool includesOperands = false;

  struct Deviation {
    std::vector<float> values;
    llvm::SmallVector<int64_t> shape;
  };
  /// For each batch, the error that this piece's edits alone add to the tensor.
  /// An entry has no values if the edits add nothing.
  std::vector<Deviation> deviations;
  /// The relative error that this amounts to.
  double error = 0;
  size_t numElements = 0;
};

/// Cuts `edited` into pieces, and runs each on the tensors of `baseline` for
/// the kept `batches`. The cuts are in program order.
llvm::Expected<std::vector<Cut>> measureCuts(Job &job, mlir::ModuleOp baseline,
                                             mlir::ModuleOp edited,
                                             llvm::ArrayRef<size_t> batches);

} // namespace qfuse

#endif // QFUSE_LIB_DRIVER_CUTS_H
