// Arithmetic on a layer's constant weight and bias, however they are stored.

#ifndef QFUSE_LIB_TRANSFORMS_WEIGHTS_H
#define QFUSE_LIB_TRANSFORMS_WEIGHTS_H

#include "qfuse/Dialect/Ops.h"
#include "llvm/Support/Error.h"

#include <vector>

namespace qfuse {

/// `x * scale[c] + shift[c]` along the channel axis.
struct ChannelAffine {
  std::vector<double> scale, shift;
};

/// New values for a layer's parameters, worked out but not yet in the IR.
struct Parameters {
  /// The weight, either as floats or as codes on `grid`. If both are empty, the
  /// weight stays as it is.
  std::vector<float> floats;
  std::vector<int32_t> codes;
  Grid grid;
  /// Empty if the layer needs no bias.
  std::vector<float> bias;
  /// How many codes are one step from where they should be.
  size_t saturated = 0;
};

/// The number of channels in the result of `layer`, if its weight says.
std::optional<size_t> getNumChannels(WeightedOpInterface layer);

/// The parameters with which `layer` computes `affine(layer(x))`, or why there
/// are none. `input` is the grid of `x`, if it has one.
llvm::Expected<Parameters> foldAfter(WeightedOpInterface layer,
                                     const ChannelAffine &affine, Grid input);

/// The same for `layer(affine(x))`.
llvm::Expected<Parameters> foldBefore(WeightedOpInterface layer,
                                      const ChannelAffine &affine);

/// Gives `layer` constants of its own with these values.
void setParameters(WeightedOpInterface layer, const Parameters &parameters);

/// A grid along the same axis as `grid`.
Grid withChannels(Grid grid, llvm::ArrayRef<numerics::Quantizer> channels);
/// The same values as codes of another type of the same width.
Grid shiftTo(Grid grid, numerics::Storage storage);
/// `grid` with each scale multiplied by `factor`.
Grid scaleBy(Grid grid, double factor);

/// What the layer adds to each channel, its bias factor included.
llvm::Expected<std::vector<double>> readBias(WeightedOpInterface layer);

/// The largest int32 bias that leaves the other half of the range to the sum.
inline constexpr double maxBiasCode = 1 << 30;

/// Gives `use` a constant of its own, with the old constant's names. The new
/// constant holds `floats`, or with `grid` the codes nearest to them.
void setConstant(mlir::OpOperand &use, const std::vector<float> &floats,
                 Grid grid = {});

/// Stores the bias as int32 at the scale of the layer's sums, or as floats if
/// it does not fit there. `input` is the grid of the layer's input. `propose`,
/// if given, can forbid the change. Returns whether the bias was changed.
bool quantizeBias(WeightedOpInterface layer, Grid input,
                  llvm::function_ref<bool()> propose = nullptr);

/// The same for a bias that is int32 already.
bool rescaleBias(WeightedOpInterface layer, Grid input);

} // namespace qfuse

#endif // QFUSE_LIB_TRANSFORMS_WEIGHTS_H
