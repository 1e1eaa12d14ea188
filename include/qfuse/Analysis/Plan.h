// Which ops a target would fuse, and which are left for quantizers to cross.

#ifndef QFUSE_ANALYSIS_PLAN_H
#define QFUSE_ANALYSIS_PLAN_H

#include "qfuse/Dialect/Ops.h"
#include "qfuse/Policy/Target.h"

namespace qfuse {

/// Finds the chains of ops in one block that a target would fuse. Placement,
/// unification, propagation and fusion all read this analysis, so they agree.
/// `Ranges` and `findScaleClasses` build on it.
class Plan {
public:
  /// Float ops that would run as one kernel, each the only reader of the one
  /// before. A layer can only come first.
  using Group = llvm::SmallVector<mlir::Operation *, 4>;

  /// `reader` would join the group that ends in `producer` but for `other`,
  /// which needs the value between them.
  struct Blocker {
    mlir::Operation *producer, *reader, *other;
  };

  Plan(mlir::Block &block, const Target &target);

  mlir::Block &getBlock() const { return block; }
  const Target &getTarget() const { return target; }
  /// In the order of their first ops.
  llvm::ArrayRef<Group> getGroups() const { return groups; }
  llvm::ArrayRef<Blocker> getBlockers() const { return blockers; }

  /// `op`, if it works on floats, commutes with quantization and fuses with
  /// nothing. Otherwise null. So a Relu after a convolution stays where it is,
  /// and one after a max pool does not.
  CommutingOpInterface getMovable(mlir::Operation *op) const;

private:
  Group grow(mlir::Operation *head);
  bool canFollow(mlir::Operation *reader, mlir::Value value) const;

  mlir::Block &block;
  const Target &target;
  llvm::SmallVector<Group> groups;
  llvm::SmallVector<Blocker> blockers;
  llvm::DenseMap<mlir::Operation *, unsigned> groupSizes;
  /// If two chains could continue into one op, this has the last value of the
  /// chain that does.
  llvm::DenseMap<mlir::Operation *, mlir::Value> predecessors;
};

/// Whether `op` looks only at the shape of its input.
bool readsOnlyShape(mlir::Operation *op);

} // namespace qfuse

#endif // QFUSE_ANALYSIS_PLAN_H
