// The conversion to GPU kernels.

#ifndef QFUSE_CONVERSION_GPU_PASSES_H
#define QFUSE_CONVERSION_GPU_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace qfuse {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "qfuse/Conversion/GPU/Passes.h.inc"

namespace cuda {
/// The attributes that the pass leaves on the host function and its launches.
inline constexpr llvm::StringLiteral typeAttrName = "qkernel.type";
inline constexpr llvm::StringLiteral familyAttrName = "qkernel.family";
inline constexpr llvm::StringLiteral tensorCoresAttrName =
    "qkernel.tensor_cores";
inline constexpr llvm::StringLiteral startsEarlyAttrName =
    "qkernel.starts_early";
inline constexpr llvm::StringLiteral estimateAttrName = "qkernel.estimate";
inline constexpr llvm::StringLiteral tileAttrName = "qkernel.tile";
inline constexpr llvm::StringLiteral problemAttrName = "qkernel.problem";

/// The names that the pass option `tile` accepts.
std::vector<std::string> getTileNames();
} // namespace cuda

} // namespace qfuse

#endif // QFUSE_CONVERSION_GPU_PASSES_H
