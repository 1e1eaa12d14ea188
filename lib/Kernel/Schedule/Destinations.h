// Deciding where each tensor is stored, from the model's results backwards.

#ifndef QFUSE_LIB_KERNEL_SCHEDULE_DESTINATIONS_H
#define QFUSE_LIB_KERNEL_SCHEDULE_DESTINATIONS_H

#include "Codegen/Precisions.h"
#include "Codegen/Program.h"
#include "Layouts.h"

namespace qfuse::cuda {

/// A *destination* is a place where a tensor is wanted. An op that only moves
/// data passes its result's destinations on to its inputs, so that the kernels
/// before it store there directly. That makes concats, upsampling and the
/// layout of the model's results free.
class Destinations {
public:
  struct Needs {
    /// The destinations that the value's defining op has yet to fill.
    llvm::SmallVector<View, 1> destinations;
    /// Whether anything reads the value, or a view of it.
    bool isRead = false;
    /// A place that earlier ops fill and that suits those readers.
    std::optional<View> storage;
  };

  Destinations(mlir::Block &body, Program &program, Precisions precisions);

  const Needs &getNeeds(mlir::Value value) { return needs[value]; }
  llvm::ArrayRef<View> getResults() const { return results; }
  /// The view in which a layer finds the operand `use` as narrow floats, if the
  /// layer multiplies in those.
  std::optional<View> getNarrow(mlir::OpOperand &use) const {
    return narrow.lookup(
        {use.get(),
         precisions.getFactorType(use.getOwner(), use.getOperandNumber())});
  }
  /// Whether the readers of `value` can use `view` as well as a buffer of its
  /// own.
  bool suits(const View &view, mlir::Value value) const;

  /// The part of `whole` that each of `parts` is, along `axis`.
  static llvm::SmallVector<View> cut(const View &whole, unsigned axis,
                                     mlir::ValueRange parts);

private:
  using Inverse = llvm::function_ref<llvm::SmallVector<View>(const View &)>;

  void visit(mlir::Operation *op);
  View allocateNarrow(mlir::Value value, mlir::Type element);
  void visitLayer(mlir::Operation *op);
  void visitConcat(ConcatOp concat);
  void visitSplit(SplitOp split);
  void visitReshape(ReshapeOp reshape);
  void visitGather(kernel::GatherOp gather);
  /// Passes destinations on through an op with one input and one result.
  /// `invert` maps a destination of the result to the destinations of the input
  /// that make it up. It returns none if that is impossible.
  void handOn(mlir::Operation *op, Inverse invert);
  void addDestination(mlir::Value value, View view);

  Program &program;
  Precisions precisions;
  llvm::DenseMap<mlir::Value, Needs> needs;
  llvm::DenseMap<std::pair<mlir::Value, mlir::Type>, std::optional<View>>
      narrow;
  /// The values that kernels write, themselves or through ops that move them.
  llvm::DenseSet<mlir::Value> computed;
  llvm::SmallVector<View> results;
};

/// Whether `op` is a convolution or a matrix product.
bool isLayer(mlir::Operation *op);
/// Whether the extra input `extra` is a constant with one word for each index
/// along `axis` of `op`, which can be packed with the weights.
bool isColumnConstant(mlir::Value extra, mlir::Operation *op, unsigned axis);
/// Whether the weight of a layer is packed at compile time.
bool hasPackedWeight(mlir::Operation *layer);

} // namespace qfuse::cuda

#endif // QFUSE_LIB_KERNEL_SCHEDULE_DESTINATIONS_H
