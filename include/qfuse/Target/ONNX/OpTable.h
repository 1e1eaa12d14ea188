// ONNX's name for each op of the dialect, and what follows from a name alone.
// This needs no protobuf.

#ifndef QFUSE_TARGET_ONNX_OPTABLE_H
#define QFUSE_TARGET_ONNX_OPTABLE_H

#include "qfuse/Dialect/Ops.h"

namespace qfuse {

/// The type of the node that `op` is written as; of the last one, if there are
/// several. Empty if ONNX has none, or `op` is null.
llvm::StringRef getOnnxOpType(mlir::Operation *op);

/// The function that a node of this type computes, whatever its attributes.
std::optional<MathKind> findMathKind(llvm::StringRef opType);
std::optional<ReduceKind> findReduceKind(llvm::StringRef opType);

/// Whether two runs of `op` may differ.
bool isRandom(mlir::Operation *op);
/// Whether a small change of an input can make a large one in a result.
bool isDiscontinuous(mlir::Operation *op);

/// Whether `op` picks from its first operand by the indices in its second.
bool isLookup(mlir::Operation *op);
/// Whether `op` only changes the shape or the type of its first operand.
bool keepsElements(mlir::Operation *op);

/// Whether `op` is an opaque node that quantizes or dequantizes, in a format
/// that is no grid.
bool isOpaqueQuantize(mlir::Operation *op);
bool isOpaqueDequantize(mlir::Operation *op);

} // namespace qfuse

#endif // QFUSE_TARGET_ONNX_OPTABLE_H
