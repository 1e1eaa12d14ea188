// Finding the sets of tensors that should share one grid, and choosing that
// grid.

#ifndef QFUSE_ANALYSIS_SCALECLASSES_H
#define QFUSE_ANALYSIS_SCALECLASSES_H

#include "qfuse/Analysis/Plan.h"

namespace qfuse {

/// Tensors of codes that meet at a concat, or quantize the same floats,
/// directly or through other ops that commute.
struct ScaleClass {
  /// In program order.
  llvm::SmallVector<mlir::Value> codes;
  /// The concats and other joins that tie them together.
  llvm::SmallVector<mlir::Operation *> joins;
  /// The grid for the whole class. Null if the tensors should keep their own
  /// grids.
  Grid grid;
  /// The bits of precision that the tensor with the finest scale loses on
  /// `grid`.
  double lostBits = 0;
  /// Why there is no grid.
  std::string refusal;
};

/// The classes that hold more than one grid, in program order.
llvm::SmallVector<ScaleClass> findScaleClasses(const Plan &plan);

/// Activations that commuting ops connect as codes, so that one cannot change
/// its grid without the others.
struct CodeClass {
  /// In program order.
  llvm::SmallVector<mlir::Value> codes;
  llvm::SmallVector<QuantizeOp, 1> quantizers;
  /// Where commuting ops take in the codes of constants, such as a table.
  llvm::SmallVector<mlir::OpOperand *, 1> constants;
  /// Whether some are read or written as plain integers, which fixes the grid.
  bool isSeenAsIntegers = false;
  /// Whether the grid cannot change by itself, because of such integers or
  /// because of a constant.
  bool isPinned = false;
};

llvm::SmallVector<CodeClass> findCodeClasses(mlir::Block &block);

/// The scale classes that are on one grid already. Moving only some of a class
/// would have it unified again.
llvm::SmallVector<CodeClass> findUnifiedClasses(const Plan &plan);

} // namespace qfuse

#endif // QFUSE_ANALYSIS_SCALECLASSES_H
