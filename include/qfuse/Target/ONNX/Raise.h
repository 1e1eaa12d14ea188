// Rewriting `opaque` and `pick` ops as the dialect's general ops, so that
// kernels can be built for them. This needs no protobuf.

#ifndef QFUSE_TARGET_ONNX_RAISE_H
#define QFUSE_TARGET_ONNX_RAISE_H

#include "mlir/IR/Block.h"
#include "llvm/ADT/DenseMap.h"

namespace qfuse {

/// The attribute of an `opaque` or `pick` that holds the node's attributes as a
/// dictionary. The other two names are keys of that dictionary. They list the
/// positions of the optional inputs and outputs that the node leaves out.
inline constexpr llvm::StringLiteral onnxAttributesName = "onnx.attributes",
                                     absentInputsName = "absent inputs",
                                     absentOutputsName = "absent outputs";
/// On the module: the version of the standard domain.
inline constexpr llvm::StringLiteral onnxOpsetName = "onnx.opset";

/// Why each remaining node could not be raised. The reason is empty if the
/// node's types are at fault.
using UnraisedNodes = llvm::DenseMap<mlir::Operation *, std::string>;

/// Replaces each `opaque` and `pick` of `body` by other ops of the dialect, if
/// it has static shapes and there is a rule for its node. The result can no
/// longer be exported to ONNX. Blocks and FP8 become float arithmetic too.
UnraisedNodes raiseOnnxNodes(mlir::Block &body);

} // namespace qfuse

#endif // QFUSE_TARGET_ONNX_RAISE_H
