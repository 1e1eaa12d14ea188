// Layers and quantizers that the dialect holds only as opaque ops.

#ifndef QFUSE_ANALYSIS_UNMODELLED_H
#define QFUSE_ANALYSIS_UNMODELLED_H

#include "qfuse/Dialect/Ops.h"

namespace qfuse {

/// The layers that an opaque op is or holds, such as an LSTM or those in the
/// branches of an If.
struct HiddenLayers {
  size_t floats = 0, quantized = 0;

  static HiddenLayers of(mlir::Operation *op);
  size_t getTotal() const { return floats + quantized; }
};

/// Whether the layer's input or weight is quantized in a format that a `Grid`
/// cannot describe: as FP8, in blocks, or with a scale that is computed at run
/// time.
bool readsOtherFormat(WeightedOpInterface layer);

} // namespace qfuse

#endif // QFUSE_ANALYSIS_UNMODELLED_H
