// Rounding a float constant, and making up for it in a layer's bias.

#ifndef QFUSE_LIB_TRANSFORMS_WEIGHTGRIDS_H
#define QFUSE_LIB_TRANSFORMS_WEIGHTGRIDS_H

#include "qfuse/Analysis/GridFinder.h"

namespace qfuse {

/// A float constant and the grid that it is about to be put on.
class Rounding {
public:
  /// Covers the extremes of the constant, or of each channel if it is a layer's
  /// weight and `isPerChannel`. Given the grid of the layer's `input`, scales
  /// are large enough for an int32 bias. Fails if a value is not finite.
  static std::optional<Rounding> choose(mlir::OpOperand &use, bool isSymmetric,
                                        bool isPerChannel, Grid input = {});

  /// Takes the grid of `encoding` instead, unless it is for other values, as
  /// when a batch norm has been folded into them since.
  [[nodiscard]] bool adopt(const Encoding &encoding);

  /// Keeps the codes of a layer's symmetric weight within the target's limits.
  void fitTarget(const Target &target);

  /// Stores the codes. Given the `channels` of a layer's input, the bias then
  /// cancels the mean of the error.
  void apply(llvm::ArrayRef<numerics::Channel> channels = {});

  Grid getGrid() const { return grid; }

private:
  Rounding(mlir::OpOperand &use, std::vector<float> floats)
      : use(&use), floats(std::move(floats)) {}

  Grid cover(GridKind gridKind, std::optional<unsigned> axis,
             llvm::ArrayRef<double> minScales = {}) const;
  double getError(Grid candidate) const;
  std::optional<unsigned> getChannelAxis() const;
  llvm::ArrayRef<int64_t> getShape() const;

  mlir::OpOperand *use;
  std::vector<float> floats;
  /// If not empty, these are rounded in place of `floats`.
  std::vector<float> limited;
  Grid grid;
};

/// Adds to the bias what the layer's result loses on average because its weight
/// is not `exact`. Does nothing unless `channels` describes each channel of its
/// input.
void correctBias(WeightedOpInterface layer, std::vector<float> exact,
                 llvm::ArrayRef<numerics::Channel> channels);

} // namespace qfuse

#endif // QFUSE_LIB_TRANSFORMS_WEIGHTGRIDS_H
