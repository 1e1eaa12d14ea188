// What a calibration says about each float tensor of a model.

#ifndef QFUSE_ANALYSIS_GRIDFINDER_H
#define QFUSE_ANALYSIS_GRIDFINDER_H

#include "qfuse/Calibration/Calibration.h"
#include "qfuse/Dialect/Ops.h"
#include "qfuse/Policy/Target.h"

namespace qfuse {

/// The storage type and the symmetry of a per-tensor grid.
struct GridKind {
  numerics::Storage storage = {8, false};
  bool isSymmetric = false;

  /// The kind of grid that `target` wants for activations, or 8 bits if the
  /// target names no type.
  static GridKind of(const Target &target) {
    return {target.activationType.value_or(
                numerics::Storage{8, target.symmetricActivations}),
            target.symmetricActivations};
  }

  numerics::Quantizer fit(numerics::Range range) const;
  /// The finest grid of this kind that covers `range`, for floats of `type`.
  /// Null if there is none.
  Grid cover(numerics::Range range, mlir::Type type) const;
};

/// Chooses a grid for a float tensor, from its encoding or from its statistics.
class GridFinder {
public:
  struct Choice {
    Grid grid;
    /// Where the grid comes from, or why there is none.
    std::string reason;
  };
  /// The reason that is given when only calibration data is missing.
  static constexpr llvm::StringLiteral noRange = "no range is known for it";

  GridFinder(mlir::Block &block, const Calibration &calibration);

  /// Chooses a grid for `value`. An encoding's grid is taken as it is, whatever
  /// `gridKind` says. Each finite end of `constraint` replaces that end of the
  /// calibrated range.
  Choice find(mlir::Value value, GridKind gridKind,
              numerics::Range constraint = {}) const;

  /// The range of all values that calibration saw in `value`. It is unbounded
  /// if there are no statistics.
  numerics::Range getRange(mlir::Value value) const;
  /// The statistics of each channel of `value`. Empty unless calibration
  /// collected them along `axis`.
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
