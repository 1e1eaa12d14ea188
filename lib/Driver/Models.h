// Loading a model into a context of its own.

#ifndef QFUSE_LIB_DRIVER_MODELS_H
#define QFUSE_LIB_DRIVER_MODELS_H

#include "qfuse/Target/ONNX/Import.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/Error.h"

namespace qfuse {

/// Imports `path` and runs `job` on it. The first error diagnostic becomes the
/// result. All memory is released afterwards, that of replaced weights too.
llvm::Error
withModel(llvm::StringRef path, const ImportOptions &options,
          llvm::function_ref<mlir::LogicalResult(mlir::ModuleOp)> job);

/// What must be known of a target before a model is read.
struct TargetTraits {
  bool floatMoves = false, usesFloat16 = false;
};
llvm::Error readTarget(llvm::StringRef name, TargetTraits &traits);

mlir::Block &getBody(mlir::ModuleOp module);

/// A temporary folder that is made when first needed.
class Scratch {
public:
  Scratch() = default;
  Scratch(const Scratch &) = delete;
  ~Scratch();

  llvm::Expected<std::string> getPath(llvm::StringRef name);

private:
  llvm::SmallString<128> folder;
};

} // namespace qfuse

#endif // QFUSE_LIB_DRIVER_MODELS_H
