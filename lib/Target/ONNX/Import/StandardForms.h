// Rewriting the quantized nodes that only one runtime has as standard ones.

#ifndef QFUSE_LIB_TARGET_ONNX_IMPORT_STANDARDFORMS_H
#define QFUSE_LIB_TARGET_ONNX_IMPORT_STANDARDFORMS_H

#include "Target/ONNX/Proto/Node.h"
#include "qfuse/Target/ONNX/Import.h"

namespace qfuse::onnxio {

/// The opset that the nodes of `standardize` need; 0 if there will be none.
int64_t findStandardOpset(const ModelProto &model,
                          const ImportOptions &options);

/// Rewrites ModelOpt's FP8 nodes in the main graph, and those that `options`
/// ask for. A node that is malformed stays. Returns the names of the layers
/// that it has rewritten.
std::vector<std::string> standardize(ModelProto &model,
                                     const ImportOptions &options);

} // namespace qfuse::onnxio

#endif // QFUSE_LIB_TARGET_ONNX_IMPORT_STANDARDFORMS_H
