// The dialect's ops under their ONNX names, which is how a recipe refers to
// them.

#ifndef QFUSE_LIB_ANALYSIS_OPTYPES_H
#define QFUSE_LIB_ANALYSIS_OPTYPES_H

#include "qfuse/Dialect/Ops.h"
#include "qfuse/Policy/Recipe.h"

namespace qfuse {

/// The ONNX type of `op`, in lower case. An op that was several nodes has the
/// type of the last node.
std::string getOpType(mlir::Operation *op);

/// "weight", "bias" and so on; empty for an operand that is no parameter.
llvm::StringRef getParameterName(mlir::OpOperand &operand);

/// Ops that a recipe runs as one, of which only the last result is quantized.
struct Fused {
  llvm::SmallVector<mlir::Operation *> ops;
  /// Whether the constants of these ops stay float, except for `weight` if
  /// there is one.
  bool ownsConstants = false;
  mlir::OpOperand *weight = nullptr;
};

/// Every match of the recipe's supergroups. They may overlap.
llvm::SmallVector<Fused> findFused(mlir::Block &block, const Recipe &recipe);

} // namespace qfuse

#endif // QFUSE_LIB_ANALYSIS_OPTYPES_H
