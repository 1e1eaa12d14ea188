// Giving the nodes that import carries through the meaning that ONNX defines.
// This needs no protobuf.

#ifndef QFUSE_TARGET_ONNX_RAISE_H
#define QFUSE_TARGET_ONNX_RAISE_H

#include "mlir/IR/Block.h"
#include "llvm/ADT/DenseMap.h"

namespace qfuse {

/// On an `opaque` or `pick`: a dictionary of the node's attributes. The entries
/// below list the positions of the inputs and outputs that it leaves out.
inline constexpr llvm::StringLiteral onnxAttributesName = "onnx.attributes",
                                     absentInputsName = "absent inputs",
                                     absentOutputsName = "absent outputs";
/// On the module: the version of the standard domain.
inline constexpr llvm::StringLiteral onnxOpsetName = "onnx.opset";

/// Why each node has stayed. The reason is empty if its types are at fault.
using UnraisedNodes = llvm::DenseMap<mlir::Operation *, std::string>;

/// Replaces each `opaque` and `pick` of `body` that has static shapes by other
/// ops of the dialect, if its op is known. Those ops have no form in ONNX.
/// Blocks and FP8 become float arithmetic too.
UnraisedNodes raiseOnnxNodes(mlir::Block &body);

} // namespace qfuse

#endif // QFUSE_TARGET_ONNX_RAISE_H
