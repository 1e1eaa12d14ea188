// Other ways to write a quantized layer, which a runtime has better kernels
// for.

#ifndef QFUSE_LIB_TRANSFORMS_LAYERFORMS_H
#define QFUSE_LIB_TRANSFORMS_LAYERFORMS_H

#include "Editor.h"

namespace qfuse {

/// Applies to `layer` those of the target's rewrites that suit it. Its input
/// must be dequantized. The layer may be left unused.
void rewriteLayer(Editor editor, WeightedOpInterface layer);

} // namespace qfuse

#endif // QFUSE_LIB_TRANSFORMS_LAYERFORMS_H
