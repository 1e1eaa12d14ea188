// The bytes of a model: the protobuf message and the external data beside it.

#ifndef QFUSE_LIB_TARGET_ONNX_PROTO_MODELFILE_H
#define QFUSE_LIB_TARGET_ONNX_PROTO_MODELFILE_H

#include "Tensor.h"

#include <set>

namespace qfuse::onnxio {

/// The most bytes that one protobuf message can have.
inline constexpr size_t maxMessageBytes = INT32_MAX;

/// Fills `model`, which then has a graph and holds all its data inline.
llvm::Error readModel(llvm::StringRef bytes, llvm::StringRef dataFolder,
                      ModelProto &model);

/// The locations of a model's external data, each once.
std::set<std::string> findLocations(llvm::StringRef bytes);

/// Parses a part of a model, as deeply nested as `readModel` allows.
bool parseMessage(llvm::StringRef bytes,
                  google::protobuf::MessageLite &message);

llvm::Error writeModel(const ModelProto &model, llvm::raw_ostream &os);

/// Moves the larger tensors out of a model that is too large for one message.
llvm::Error writeModelFile(ModelProto &model, llvm::StringRef path);

} // namespace qfuse::onnxio

#endif // QFUSE_LIB_TARGET_ONNX_PROTO_MODELFILE_H
