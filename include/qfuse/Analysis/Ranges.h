// What a model says about the range of each float tensor, without any data.

#ifndef QFUSE_ANALYSIS_RANGES_H
#define QFUSE_ANALYSIS_RANGES_H

#include "qfuse/Analysis/Plan.h"

namespace qfuse {

class Ranges {
public:
  explicit Ranges(const Plan &plan);

  /// The grid that `value` is already on: it is dequantized, or only moved
  /// since. Null otherwise.
  Grid getGrid(mlir::Value value) const { return grids.lookup(value); }

  /// An interval that holds `value` whatever the model's input.
  numerics::Range getBounds(mlir::Value value) const {
    return bounds.lookup(value);
  }

  /// A per-tensor grid of at least 8 bits that was trained on all of `value`:
  /// that of a quantizer which reads it, or else reads it after ops that lose
  /// no element. Null if there is none.
  Grid getTrainedGrid(mlir::Value value) const { return trained.lookup(value); }

  /// The activation that `op` performs by saturating. Exporters delete a Relu
  /// or Clip whose quantizer clamps as much, so a grid that ends at zero, or is
  /// lopsided and spans a whole number, may be all that is left of one. Such a
  /// grid says nothing of the values that it cuts off, and must go on cutting
  /// them off. An end that nothing can reach is infinite.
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
