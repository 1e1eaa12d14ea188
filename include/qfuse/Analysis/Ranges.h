// What a model says about the range of each float tensor, without any data.

#ifndef QFUSE_ANALYSIS_RANGES_H
#define QFUSE_ANALYSIS_RANGES_H

#include "qfuse/Analysis/Plan.h"

namespace qfuse {

class Ranges {
public:
  explicit Ranges(const Plan &plan);

  /// The grid that the floats `value` are already on, or null. Floats are on a
  /// grid if they come from a dequantize and have only been moved since.
  Grid getGrid(mlir::Value value) const { return grids.lookup(value); }

  /// An interval that holds `value` whatever the model's input.
  numerics::Range getBounds(mlir::Value value) const {
    return bounds.lookup(value);
  }

  /// A per-tensor grid of at least 8 bits that was trained on all elements of
  /// `value`, or null. It is the grid of a quantizer that reads `value`, either
  /// directly or through ops that drop no element.
  Grid getTrainedGrid(mlir::Value value) const { return trained.lookup(value); }

  /// The bounds of the activation that `op` may perform by saturating. An end
  /// that no value can reach is infinite.
  ///
  /// Exporters delete a Relu or Clip when the next quantizer saturates at the
  /// same bounds. So a grid may be all that is left of an activation if the
  /// grid ends at zero, or is asymmetric and spans a whole number. Such a grid
  /// says nothing about the values that it cuts off, and passes must keep
  /// cutting them off.
  numerics::Range getImpliedClamp(QuantizeOp op) const;

private:
  void visitForward(const Plan &plan, mlir::Operation *op);
  void findTrainedGrid(mlir::Value value);

  llvm::DenseMap<mlir::Value, Grid> grids, trained;
  llvm::DenseMap<mlir::Value, numerics::Range> bounds;
  /// For an op that loses no element, a grid that covers all its results.
  llvm::DenseMap<mlir::Operation *, Grid> trainedResults;
};

/// Whether dequantizing codes on `grid` to `floatType` and quantizing them
/// again gives the same codes. Moving a quantizer is exact only then.
bool survivesRoundTrip(Grid grid, mlir::Type floatType);

/// The grid that `floats` is dequantized from, or null.
Grid getSourceGrid(mlir::Value floats);

/// Whether `op` is a LeakyRelu of slope 1, which changes no value and only
/// keeps a runtime from fusing.
bool isShield(mlir::Operation *op);

} // namespace qfuse

#endif // QFUSE_ANALYSIS_RANGES_H
