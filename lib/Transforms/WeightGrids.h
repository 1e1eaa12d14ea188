// Rounding a float constant, and making up for it in a layer's bias.

#ifndef QFUSE_LIB_TRANSFORMS_WEIGHTGRIDS_H
#define QFUSE_LIB_TRANSFORMS_WEIGHTGRIDS_H

#include "qfuse/Analysis/GridFinder.h"

namespace qfuse {

/// A float constant and the grid that it is about to be put on.
class Rounding {
public:
  /// Chooses a grid that covers the constant's extremes. With `isPerChannel`, a
  /// layer's weight gets a scale for each channel. If `input` has the grid of
  /// the layer's input, the scales are large enough for an int32 bias. Fails if
  /// a value is not finite.
  static std::optional<Rounding> choose(mlir::OpOperand &use, bool isSymmetric,
                                        bool isPerChannel, Grid input = {});

  /// Takes the grid of `encoding` instead. Returns false if the encoding was
  /// made for other values, as happens when a batch norm has been folded in
  /// since.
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

/// Corrects the bias for the mean error that comes from rounding the weight.
/// `exact` is the weight before rounding. Does nothing unless `channels`
/// describes each channel of the layer's input.
void correctBias(WeightedOpInterface layer, std::vector<float> exact,
                 llvm::ArrayRef<numerics::Channel> channels);

} // namespace qfuse

#endif // QFUSE_LIB_TRANSFORMS_WEIGHTGRIDS_H
