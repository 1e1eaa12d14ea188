// Loading a model into a context of its own.

#ifndef QFUSE_LIB_DRIVER_MODELLOADER_H
#define QFUSE_LIB_DRIVER_MODELLOADER_H

#include "mlir/IR/DialectResourceBlobManager.h"
#include "qfuse/Policy/Target.h"
#include "qfuse/Runtime/Outputs.h"
#include "qfuse/Target/ONNX/Import.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Error.h"

namespace qfuse {

/// Imports `path` and runs `job` on it. The first error diagnostic becomes the
/// result. All memory is released afterwards, that of replaced weights too.
llvm::Error
withModel(llvm::StringRef path, const ImportOptions &options,
          llvm::function_ref<mlir::LogicalResult(mlir::ModuleOp)> job);

/// The data of a module's large constants, which their context owns.
using Blobs = llvm::DenseSet<mlir::DialectResourceBlobManager::BlobEntry *>;
Blobs findBlobs(mlir::ModuleOp module);
/// Frees the blobs in `earlier` that `module` no longer uses. No other module
/// may use them.
void freeUnusedBlobs(const Blobs &earlier, mlir::ModuleOp module);

/// These two functions convert between an `llvm::Error` and a diagnostic with a
/// failure.
llvm::Error captureError(mlir::MLIRContext *context,
                         llvm::function_ref<mlir::LogicalResult()> job);
mlir::LogicalResult toResult(mlir::ModuleOp module, llvm::Error error);

/// What must be known of a target before a model is read.
struct TargetTraits {
  bool floatMoves = false, usesFloat16 = false, isOnnxRuntime = false;
  /// TensorRT takes neither MatMulNBits nor dynamically quantized products.
  bool isTensorRt = false;
};
llvm::Error readTarget(llvm::StringRef name, TargetTraits &traits);
/// Gives `use` the target of this name.
llvm::Error withTarget(llvm::StringRef name,
                       llvm::function_ref<llvm::Error(const Target &)> use);

mlir::Block &getBody(mlir::ModuleOp module);
/// The float results of all ops by their ids, inside supergroups too.
llvm::StringMap<mlir::Value> findFloats(mlir::ModuleOp module);

/// A temporary folder that is made when first needed.
class Scratch {
public:
  llvm::Expected<std::string> getPath(llvm::StringRef name);
  /// Exports `module` under a new name, with `probes` as further outputs.
  llvm::Expected<std::string> write(mlir::ModuleOp module,
                                    mlir::ValueRange probes);
  /// Deletes what `write` has written.
  void remove(llvm::StringRef path) const;

private:
  unsigned numWritten = 0;
  std::optional<runtime::TemporaryFolder> folder;
};

} // namespace qfuse

#endif // QFUSE_LIB_DRIVER_MODELLOADER_H
