// What every pass does around its own rewrites.

#ifndef QFUSE_LIB_TRANSFORMS_EDITOR_H
#define QFUSE_LIB_TRANSFORMS_EDITOR_H

#include "TargetedPass.h"
#include "mlir/IR/PatternMatch.h"
#include "qfuse/Analysis/Ledger.h"
#include "qfuse/Analysis/Ranges.h"
#include "qfuse/Transforms/Passes.h"

namespace qfuse {

/// One block, with all that a pass needs to edit it.
struct Editor {
  mlir::Block &block;
  const Target &target;
  Ledger &ledger;
  mlir::RewriterBase &rewriter;
};

/// Calls `edit` for each block of tensors inside `root`, outer ones first, and
/// erases what it leaves unused. Supergroups are left as they are.
mlir::LogicalResult
editBlocks(mlir::Operation *root, const Target &target, Ledger &ledger,
           llvm::function_ref<mlir::LogicalResult(Editor)> edit);

/// A pass that edits each block. `Generated` is its base from Passes.td.
template <typename Generated>
class EditingPass : public Generated {
public:
  using Base = EditingPass;
  using Generated::Generated;

protected:
  virtual mlir::LogicalResult edit(Editor editor) = 0;

  virtual bool concerns(const Target &) const { return true; }

  void runOnOperation() final {
    mlir::Operation *root = this->getOperation();
    mlir::FailureOr<Target> target =
        this->targetObject ? Target(*this->targetObject)
                           : Target::load(this->target, root->getLoc());
    if (failed(target))
      return this->signalPassFailure();
    if (!concerns(*target) ||
        !(this->requiredRule.empty() || target->allows(this->requiredRule)))
      return;
    Ledger ledger(root, this->getArgument(), this->exact, this->keep);
    if (failed(editBlocks(root, *target, ledger,
                          [&](Editor editor) { return edit(editor); })))
      this->signalPassFailure();
  }
};

/// `quantize` gives `floats` as codes on `grid`, and `dequantize` gives `codes`
/// as floats of `type`. Each reuses an op that already computes the value. The
/// result can be used wherever the input can.
mlir::Value quantize(mlir::Location location, mlir::Value floats, Grid grid);
mlir::Value dequantize(mlir::Location location, mlir::Value codes,
                       mlir::Type type);

/// Changes the type of `value`.
void retype(mlir::RewriterBase &rewriter, mlir::Value value, mlir::Type type);

/// Has `use` read its value rounded to `grid`.
void putOnGrid(mlir::OpOperand &use, Grid grid);

/// Call this before `op` moves to `grid`. If `op` performs an activation by
/// saturating, and `grid` would not, this writes the activation out as a clamp.
void keepImpliedClamp(QuantizeOp op, Grid grid, const Ranges &ranges);

} // namespace qfuse

#endif // QFUSE_LIB_TRANSFORMS_EDITOR_H
