// What a recipe asks of each tensor of a model.

#ifndef QFUSE_ANALYSIS_RECIPEDECISIONS_H
#define QFUSE_ANALYSIS_RECIPEDECISIONS_H

#include "qfuse/Dialect/Ops.h"
#include "qfuse/Policy/Recipe.h"
#include "llvm/ADT/MapVector.h"

namespace qfuse {

struct RecipeDecisions {
  struct Activation {
    bool isSymmetric = false;
    /// Replaces each end of the tensor's range that is finite here.
    numerics::Range constraint;
  };
  struct Constant {
    bool isSymmetric = false, isPerChannel = false;
  };

  /// The tensors to quantize, in program order.
  llvm::MapVector<mlir::Value, Activation> activations;
  /// The operands to quantize that are constants, in program order.
  llvm::MapVector<mlir::OpOperand *, Constant> constants;
};

/// Applies the sections of `recipe` in AIMET's order. Fails with an error if
/// the rules of two ops disagree about the tensor between them.
mlir::FailureOr<RecipeDecisions> findRecipeDecisions(mlir::Block &block,
                                                     const Recipe &recipe);

} // namespace qfuse

#endif // QFUSE_ANALYSIS_RECIPEDECISIONS_H
