// Counting the layers in nodes that qfuse only passes through.

#ifndef QFUSE_LIB_TARGET_ONNX_IMPORT_HIDDENLAYERS_H
#define QFUSE_LIB_TARGET_ONNX_IMPORT_HIDDENLAYERS_H

#include "Target/ONNX/Proto/Tensor.h"

#include <map>

namespace qfuse::onnxio {

class HiddenLayers {
public:
  struct Counts {
    int64_t floats = 0, quantized = 0;
    void operator+=(Counts other);
  };

  explicit HiddenLayers(const ModelProto &model);

  /// Counts `node` itself if it is a layer, or the layers in its subgraphs or
  /// in the function that it calls.
  Counts count(const NodeProto &node) const;

private:
  Counts
  count(const google::protobuf::RepeatedPtrField<NodeProto> &nodes) const;

  /// By domain and name.
  std::map<std::pair<llvm::StringRef, llvm::StringRef>, Counts> functions;
};

} // namespace qfuse::onnxio

#endif // QFUSE_LIB_TARGET_ONNX_IMPORT_HIDDENLAYERS_H
