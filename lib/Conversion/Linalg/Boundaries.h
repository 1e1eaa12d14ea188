// Where the lowered ops meet the host's ops and the functions' signatures.

#ifndef QFUSE_CONVERSION_LINALG_BOUNDARIES_H
#define QFUSE_CONVERSION_LINALG_BOUNDARIES_H

#include "mlir/IR/Builders.h"

namespace qfuse {

/// `type` as the lowered ops hold it. Integers become signless. Codes that are
/// not 8 bits wide, which only weights have, become `i32`.
mlir::RankedTensorType getStoredType(mlir::Type type);

/// The same bits as a tensor of `type`.
mlir::Value castTo(mlir::ImplicitLocOpBuilder &builder, mlir::Value tensor,
                   mlir::Type type);

/// Has the functions inside `root` take and return codes as their integers.
/// Then drops the casts that cancel.
void convertSignatures(mlir::Operation *root);

} // namespace qfuse

#endif // QFUSE_CONVERSION_LINALG_BOUNDARIES_H
