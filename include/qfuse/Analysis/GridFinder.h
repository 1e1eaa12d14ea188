// What a calibration says about each float tensor of a model.

#ifndef QFUSE_ANALYSIS_GRIDFINDER_H
#define QFUSE_ANALYSIS_GRIDFINDER_H

#include "qfuse/Calibration/Calibration.h"
#include "qfuse/Dialect/Ops.h"
#include "qfuse/Policy/Target.h"

namespace qfuse {

/// The kind of a per-tensor grid.
struct GridKind {
  numerics::Storage storage = {8, false};
  bool isSymmetric = false;

  /// That of the target's activations, which is the default if it has none.
  static GridKind of(const Target &target) {
    return {target.activationType.value_or(
                numerics::Storage{8, target.symmetricActivations}),
            target.symmetricActivations};
  }

  numerics::Quantizer fit(numerics::Range range) const;
  /// The finest such grid over `range` for floats of `type`, or null.
  Grid cover(numerics::Range range, mlir::Type type) const;
};

class GridFinder {
public:
  struct Choice {
    Grid grid;
    /// Where the grid comes from, or why there is none.
    std::string reason;
  };
  /// The reason if calibration data would have given a grid.
  static constexpr llvm::StringLiteral noRange = "no range is known for it";

  GridFinder(mlir::Block &block, const Calibration &calibration);

  /// A grid from an encoding comes as it is, whatever the kind of grid. Each
  /// finite end of `constraint` replaces that of the statistics.
  Choice find(mlir::Value value, GridKind gridKind,
              numerics::Range constraint = {}) const;

  /// All that `value` was seen to hold; unbounded if that is unknown.
  numerics::Range getRange(mlir::Value value) const;
  /// Empty unless they were collected along `axis`.
  std::vector<numerics::Channel> getChannels(mlir::Value value, int axis) const;
  const TensorStatistics *getStatistics(mlir::Value value) const;

  /// Describes a tensor that the model did not have when it was calibrated.
  void setChannels(mlir::Value value, int axis,
                   std::vector<numerics::Channel> channels);

private:
  const Calibration &calibration;
  /// A tensor that is only moved has the encoding of its source.
  llvm::DenseMap<mlir::Value, const Encoding *> encodings;
  llvm::DenseMap<mlir::Value, std::pair<int, std::vector<numerics::Channel>>>
      derived;
};

} // namespace qfuse

#endif // QFUSE_ANALYSIS_GRIDFINDER_H
