// A layer's float weight as a table of result channels by input channels.

#ifndef QFUSE_LIB_TRANSFORMS_FLOATLAYER_H
#define QFUSE_LIB_TRANSFORMS_FLOATLAYER_H

#include "qfuse/Dialect/Ops.h"

#include <vector>

namespace qfuse {

struct FloatLayer {
  /// Fails unless `op` is a layer with input channels, whose weight is a float
  /// constant that is not quantized.
  static std::optional<FloatLayer> read(mlir::Operation *op);
  /// The same for `weights` that stand in for the layer's own.
  static std::optional<FloatLayer> with(WeightedOpInterface layer,
                                        std::vector<float> weights);

  size_t getNumInputs() const { return inputsPerGroup * inputs.groups; }

  /// Calls `visit(index, result channel, input channel)` for each weight.
  template <typename Visit>
  void forEach(Visit visit) const {
    bool resultsFirst = inputs.weightAxis == 1;
    size_t rows = resultsFirst ? numResults : inputsPerGroup;
    size_t columns = resultsFirst ? inputsPerGroup : numResults;
    size_t taps = weights.size() / (rows * columns), index = 0;
    for (size_t row = 0; row < rows; ++row) {
      // Only a weight with its results first has groups.
      size_t first = row * inputs.groups / rows * inputsPerGroup;
      for (size_t column = 0; column < columns; ++column)
        for (size_t tap = 0; tap < taps; ++tap)
          visit(index++, resultsFirst ? row : column,
                resultsFirst ? first + column : row);
    }
  }

  WeightedOpInterface op;
  InputChannels inputs;
  size_t numResults, inputsPerGroup;
  std::vector<float> weights;
};

/// The operand of `op` that is a float constant with one value for each of
/// `channels` along the last axis, or null.
mlir::OpOperand *findChannelConstant(mlir::Operation *op, size_t channels);

} // namespace qfuse

#endif // QFUSE_LIB_TRANSFORMS_FLOATLAYER_H
