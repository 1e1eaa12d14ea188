// Writes a module of the qfuse dialect as an ONNX model.

#ifndef QFUSE_TARGET_ONNX_EXPORT_H
#define QFUSE_TARGET_ONNX_EXPORT_H

#include "mlir/IR/BuiltinOps.h"

namespace qfuse {

/// Writes the one function of `module`, which stays as it is. On failure, emits
/// one error and writes nothing. A stream cannot take a model over 2 GB.
mlir::LogicalResult exportOnnx(mlir::ModuleOp module, llvm::raw_ostream &os);

/// Writes `path` whole or not at all. The weights of a model over 2 GB go to
/// `path` + ".data". `probes` become further outputs, after the model's own.
mlir::LogicalResult exportOnnxFile(mlir::ModuleOp module, llvm::StringRef path,
                                   mlir::ValueRange probes = {});

} // namespace qfuse

#endif // QFUSE_TARGET_ONNX_EXPORT_H
