// Integers in blocks and 8-bit floats, as float arithmetic.

#ifndef QFUSE_LIB_TARGET_ONNX_RAISE_LOWPRECISION_H
#define QFUSE_LIB_TARGET_ONNX_RAISE_LOWPRECISION_H

#include "qfuse/Target/ONNX/Raise.h"

namespace qfuse::raising {

/// Replaces each such weight of `body` by its floats, and each FP8 pair by
/// arithmetic that rounds as the pair does. Notes the ops that must stay.
void expandLowPrecision(mlir::Block &body, UnraisedNodes &unraised);

} // namespace qfuse::raising

#endif // QFUSE_LIB_TARGET_ONNX_RAISE_LOWPRECISION_H
