// Cross-layer equalization and SmoothQuant.

#ifndef QFUSE_LIB_TRANSFORMS_EQUALIZE_H
#define QFUSE_LIB_TRANSFORMS_EQUALIZE_H

#include "Editor.h"
#include "qfuse/Analysis/GridFinder.h"

namespace qfuse {

enum class Granularity { Float, PerTensor, PerChannel };

/// Divides each channel of a layer's input by a factor, and multiplies the
/// weights by the same factor, wherever that lowers the expected noise.
/// `getGranularity` says how a layer's weight will be quantized. `finder` gets
/// the ranges of the rescaled tensors.
void equalize(
    Editor editor, GridFinder &finder, GridKind gridKind,
    llvm::function_ref<Granularity(WeightedOpInterface)> getGranularity);

} // namespace qfuse

#endif // QFUSE_LIB_TRANSFORMS_EQUALIZE_H
