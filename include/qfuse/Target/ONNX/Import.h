// Reads an ONNX model into the qfuse dialect.

#ifndef QFUSE_TARGET_ONNX_IMPORT_H
#define QFUSE_TARGET_ONNX_IMPORT_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/MemoryBufferRef.h"

#include <map>
#include <string>
#include <vector>

namespace qfuse {

struct ImportOptions {
  /// The folder that holds the model's external data, which may not leave it.
  /// Without one, a model that has external data is refused.
  std::string dataFolder;
  /// Shapes for inputs, by name. Each must fit the shape that the model states.
  std::map<std::string, std::vector<int64_t>> inputShapes;
  /// Makes a constant of each input that has a default, so that callers can no
  /// longer override it. Some exporters list all weights that way.
  bool freezeDefaults = false;
  /// Like `freezeDefaults`, but only if the file lists all its weights as
  /// inputs.
  bool freezeWeights = false;
  /// Set this for a runtime that has no ops on plain integers. Import then
  /// reads every DQ, op, Q on one grid as the op on codes. Export writes all
  /// ops on codes in that form.
  bool floatMoves = false;
  /// Raises a model with an older opset to this one, from 11 to 21. A node
  /// whose meaning that opset cannot keep is refused by name.
  int64_t minOpset = 0;
  /// Reads each MatMulNBits as a product with a weight in blocks, and each
  /// DynamicQuantizeLSTM as an LSTM with the floats that its codes stand for.
  bool expandsMicrosoft = false;
  /// Reads each dynamically quantized product as one with the same weight and a
  /// float input.
  bool dropsDynamic = false;
};

/// Returns a verified module with one function, `@main`, that owns all its
/// data. On failure, emits one error that names the cause and returns null.
mlir::OwningOpRef<mlir::ModuleOp> importOnnx(llvm::MemoryBufferRef file,
                                             mlir::MLIRContext *context,
                                             const ImportOptions &options = {});

/// Imports the file at `path`. `dataFolder` defaults to the file's own folder.
mlir::OwningOpRef<mlir::ModuleOp> importOnnxFile(llvm::StringRef path,
                                                 mlir::MLIRContext *context,
                                                 ImportOptions options = {});

/// The paths at which the model says that its external data lies. They are not
/// checked.
std::vector<std::string> findExternalFiles(llvm::StringRef path);

/// The version of the standard domain in an imported model; 0 if it has none.
int64_t getOnnxOpset(mlir::ModuleOp module);

/// The inputs of the file that import has made constants.
llvm::SmallVector<llvm::StringRef> getFrozenInputs(mlir::ModuleOp module);

/// The layers that `expandsMicrosoft` and `dropsDynamic` have rewritten.
llvm::SmallVector<llvm::StringRef> getStandardizedLayers(mlir::ModuleOp module);

/// Whether the file had `op` as a QLinearConv or the like.
bool wasQOperator(mlir::Operation *op);
/// Whether a reshape was a Flatten.
bool wasFlatten(mlir::Operation *op);
/// Whether `op` is on codes because the file had it work on plain integers.
bool wasOnIntegers(mlir::Operation *op);

} // namespace qfuse

#endif // QFUSE_TARGET_ONNX_IMPORT_H
