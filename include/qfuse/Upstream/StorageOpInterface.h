// The interface for ops that refuse quantized types, and upstream's models.

#ifndef QFUSE_UPSTREAM_STORAGEOPINTERFACE_H
#define QFUSE_UPSTREAM_STORAGEOPINTERFACE_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/OpDefinition.h"
#include "qfuse/Numerics/Quantizer.h"

#include "qfuse/Upstream/StorageOpInterface.h.inc"

namespace qfuse {

/// Lets propagation cross the ops of `tensor`, `linalg` and `tosa` that move
/// data or pool by maximum. None of those dialects is loaded by this call.
void registerUpstreamModels(mlir::DialectRegistry &registry);

} // namespace qfuse

#endif // QFUSE_UPSTREAM_STORAGEOPINTERFACE_H
