// Moving a model to a later opset without changing what any node computes.

#ifndef QFUSE_LIB_TARGET_ONNX_IMPORT_RAISEOPSET_H
#define QFUSE_LIB_TARGET_ONNX_IMPORT_RAISEOPSET_H

#include "Target/ONNX/Proto/Node.h"
#include "llvm/ADT/STLFunctionalExtras.h"

namespace qfuse::onnxio {

/// The changes of each op are known up to this opset.
inline constexpr int64_t newestRaisedOpset = 21;

/// The type and shape of a tensor of the main graph, as far as they are known.
using FactFinder = llvm::function_ref<Facts(llvm::StringRef)>;

/// Rewrites the nodes of the graph, its subgraphs and the local functions.
/// Fails with the name of a node whose meaning the later opset cannot keep.
llvm::Error raiseOpset(ModelProto &model, int64_t opset, FactFinder find);

} // namespace qfuse::onnxio

#endif // QFUSE_LIB_TARGET_ONNX_IMPORT_RAISEOPSET_H
