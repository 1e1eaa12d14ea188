// From a kernel's MLIR to PTX and cubin.

#ifndef QFUSE_LIB_TARGET_CUDA_DEVICECODE_H
#define QFUSE_LIB_TARGET_CUDA_DEVICECODE_H

#include "qfuse/Codegen/Architecture.h"
#include "llvm/Support/Error.h"

namespace qfuse::cuda {

/// Loads what `emitPtx` needs, which may then run on several threads.
void prepareContext(mlir::MLIRContext *context);

/// Lowers a `gpu.module` in place, and compiles it.
llvm::Expected<std::string> emitPtx(mlir::Operation *module,
                                    const Architecture &architecture);

/// Runs the program `ptxas`, and returns the cubin.
llvm::Expected<std::vector<uint8_t>>
assemble(llvm::StringRef ptx, llvm::StringRef arch, llvm::StringRef ptxas);

} // namespace qfuse::cuda

#endif // QFUSE_LIB_TARGET_CUDA_DEVICECODE_H
