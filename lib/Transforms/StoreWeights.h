// Computing what exporters leave between a weight's constant and its layer.

#ifndef QFUSE_LIB_TRANSFORMS_STOREWEIGHTS_H
#define QFUSE_LIB_TRANSFORMS_STOREWEIGHTS_H

#include "Editor.h"

namespace qfuse {

/// Folds quantizers, clamps on codes, transposes and reshapes of constants, so
/// that each weight is its codes and one dequantize.
void storeWeights(Editor editor);

} // namespace qfuse

#endif // QFUSE_LIB_TRANSFORMS_STOREWEIGHTS_H
