// Further outputs and inputs, by which the driver looks into a model.

#ifndef QFUSE_LIB_DRIVER_PROBES_H
#define QFUSE_LIB_DRIVER_PROBES_H

#include "Checkpoints.h"
#include "ModelLoader.h"

namespace qfuse {

class Probes {
public:
  explicit Probes(mlir::ModuleOp module) : module(module) {}

  /// Returns the position that `value` will have among the file's outputs.
  size_t add(mlir::Value value);
  /// The same for each checkpoint, unless the model has lost its tensor.
  llvm::SmallVector<std::optional<size_t>>
  add(llvm::ArrayRef<Checkpoint> checkpoints);

  llvm::Expected<std::string> write(Scratch &scratch) const {
    return scratch.write(module, values);
  }

private:
  mlir::ModuleOp module;
  llvm::SmallVector<mlir::Value> values;
  llvm::DenseMap<mlir::Value, size_t> positions;
};

/// Gives `module` one more input, with an id of its own.
mlir::Value addInput(mlir::ModuleOp module, mlir::Type type);

/// `Host::runWith`, for a visitor that may fail.
llvm::Error
runWith(Host &host, const std::string &model, size_t batch,
        llvm::ArrayRef<Host::Feed> feeds,
        llvm::function_ref<llvm::Error(llvm::ArrayRef<Host::Array>)> visit);

} // namespace qfuse

#endif // QFUSE_LIB_DRIVER_PROBES_H
