// ONNX's name for each op of the dialect, and what follows from a name alone.
// This needs no protobuf.

#ifndef QFUSE_TARGET_ONNX_OPTABLE_H
#define QFUSE_TARGET_ONNX_OPTABLE_H

#include "qfuse/Dialect/Ops.h"

namespace qfuse {

/// The type of the ONNX node that `op` is written as. If `op` takes several
/// nodes, this is the type of the last. Empty if ONNX has no such node, or if
/// `op` is null.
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
/// that a `Grid` cannot describe.
bool isOpaqueQuantize(mlir::Operation *op);
bool isOpaqueDequantize(mlir::Operation *op);

} // namespace qfuse

#endif // QFUSE_TARGET_ONNX_OPTABLE_H
