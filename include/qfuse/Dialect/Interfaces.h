// The op interfaces, and how grids cross an op that commutes.

#ifndef QFUSE_DIALECT_INTERFACES_H
#define QFUSE_DIALECT_INTERFACES_H

#include "mlir/IR/OpDefinition.h"
#include "qfuse/Dialect/Grid.h"

namespace qfuse {

/// How a layer's weight meets the channels of its input. For a result channel
/// in group `g`, index `i` of `weightAxis` reads input channel `g * extent +
/// i`. The layer multiplies its sum by `factor`.
struct InputChannels {
  /// The input's axis; -1 is its last.
  int inputAxis = 1;
  unsigned weightAxis = 1;
  int64_t groups = 1;
  float factor = 1;
  /// Whether some results skip some of their channel's weights, as at a padded
  /// edge.
  bool isPadded = false;
};

namespace detail {
mlir::LogicalResult verifyCommutingOp(mlir::Operation *op);
} // namespace detail
} // namespace qfuse

#include "qfuse/Dialect/Interfaces.h.inc"

namespace qfuse {

using Grids = llvm::SmallVector<Grid>;

/// The grid of each result when the data operands of `op` are on `operands`.
/// Fails if the op cannot run on those.
mlir::FailureOr<Grids> getResultGrids(CommutingOpInterface op,
                                      llvm::ArrayRef<Grid> operands);

/// The grid of each data operand that puts the results of `op` on `results`,
/// in which null stands for any grid. Fails if there is none.
mlir::FailureOr<Grids> getOperandGrids(CommutingOpInterface op,
                                       llvm::ArrayRef<Grid> results);

} // namespace qfuse

#endif // QFUSE_DIALECT_INTERFACES_H
