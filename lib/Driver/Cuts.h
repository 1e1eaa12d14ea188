// How far each piece of an edited model is off, when its inputs are right.

#ifndef QFUSE_LIB_DRIVER_CUTS_H
#define QFUSE_LIB_DRIVER_CUTS_H

#include "Job.h"

namespace qfuse {

/// An operand or a result of an op that a model and its edited form both have.
/// The piece that ends in a result is the op. The piece that ends in an operand
/// is the quantizers and moves on the way there.
struct Cut {
  /// In the model without the edits. `use` is null for a result.
  mlir::Value value;
  mlir::OpOperand *use = nullptr;

  struct Deviation {
    std::vector<float> values;
    llvm::SmallVector<int64_t> shape;
  };
  /// What the edits of this piece alone add to the tensor, by batch. It has no
  /// values where they add nothing.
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
