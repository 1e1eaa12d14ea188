// Keeping ONNX Runtime from running an op on integers where that would be
// wrong.
//
// The runtime takes any op between a DQ and a Q for an integer kernel. A
// *shield* is a LeakyRelu of slope 1 after the DQ. It changes no value, and the
// runtime neither removes it nor moves a quantizer across it.

#ifndef QFUSE_LIB_TRANSFORMS_SHIELDS_H
#define QFUSE_LIB_TRANSFORMS_SHIELDS_H

#include "Editor.h"

namespace qfuse {

void addShields(Editor editor);
/// Removes the shields, for a target that needs none.
void removeShields(Editor editor);

/// Has `use` read its value through a LeakyRelu of slope 1.
void putShield(mlir::OpOperand &use);

} // namespace qfuse

#endif // QFUSE_LIB_TRANSFORMS_SHIELDS_H
