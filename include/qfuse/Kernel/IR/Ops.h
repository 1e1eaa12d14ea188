// The qkernel dialect: integer kernels with float epilogues.

#ifndef QFUSE_KERNEL_IR_OPS_H
#define QFUSE_KERNEL_IR_OPS_H

#include "qfuse/Dialect/Ops.h"

namespace qfuse::kernel {

/// The integers that a tensor of codes, booleans or plain integers holds.
numerics::Storage getStorage(mlir::Type tensor);

/// The type in which an epilogue sees an element of `tensor`: f32, i32 or i64.
mlir::Type getScalarType(mlir::Type tensor);

inline constexpr llvm::StringLiteral float8AttrName = "qkernel.float8";
/// The FP8 type whose values the input (0) or the weight (1) of `layer` holds,
/// or null.
mlir::Type getFloat8Type(mlir::Operation *layer, unsigned operand);

/// Whether the weight of `layer` is known at compile time.
bool hasConstantWeight(mlir::Operation *layer);

/// Whether a GPU kernel that sums over `axis` can unpack the weight `blocks` in
/// its registers. `blocks` may be null.
bool isUnpackable(DequantizeBlocksOp blocks, unsigned axis);

/// `op` as the user knows it, such as "node 'head'".
std::string describeNode(mlir::Operation *op);

/// Starts the error that says why a back end cannot compile `op`, naming the
/// user's node.
mlir::InFlightDiagnostic refuse(mlir::Operation *op);

namespace detail {
mlir::LogicalResult verifyKernel(mlir::Operation *op);
} // namespace detail
} // namespace qfuse::kernel

#include "qfuse/Kernel/IR/Dialect.h.inc"
#include "qfuse/Kernel/IR/Interfaces.h.inc"

#define GET_ATTRDEF_CLASSES
#include "qfuse/Kernel/IR/Attributes.h.inc"

#define GET_OP_CLASSES
#include "qfuse/Kernel/IR/Ops.h.inc"

#endif // QFUSE_KERNEL_IR_OPS_H
