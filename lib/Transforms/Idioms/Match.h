// Small matchers that the idioms share.

#ifndef QFUSE_TRANSFORMS_IDIOMS_MATCH_H
#define QFUSE_TRANSFORMS_IDIOMS_MATCH_H

#include "qfuse/Dialect/Constants.h"
#include "qfuse/Transforms/Idioms.h"

namespace qfuse {

/// The op that defines `value`, if it is this function of `qfuse.math`.
inline MathOp getMath(mlir::Value value, MathKind kind) {
  auto op = value ? value.getDefiningOp<MathOp>() : MathOp();
  return op && op.getKind() == kind ? op : MathOp();
}

/// The input of that op, for a function of one operand; or null.
inline mlir::Value getArgument(mlir::Value value, MathKind kind) {
  MathOp op = getMath(value, kind);
  return op ? op.getInputs().front() : mlir::Value();
}

/// A tensor, and the number that a binary op combines it with.
struct WithNumber {
  mlir::Value tensor;
  double number = 0;

  explicit operator bool() const { return !!tensor; }
};

/// Matches `tensor op number`, and with `commutes` also `number op tensor`. The
/// number must not change the tensor's shape.
inline WithNumber splitNumber(mlir::Operation *op, bool commutes = true) {
  for (unsigned own = 0; op && own < (commutes ? 2U : 1U); ++own)
    if (std::optional<double> number = readSplat(op->getOperand(1 - own));
        number && op->getOperand(own).getType() == op->getResult(0).getType())
      return {op->getOperand(own), *number};
  return {};
}

template <typename Op>
WithNumber splitNumber(mlir::Value value) {
  return splitNumber(value ? value.getDefiningOp<Op>() : Op(),
                     std::is_same_v<Op, AddOp> || std::is_same_v<Op, MulOp>);
}

void populateDequantizeIdiomPatterns(mlir::RewritePatternSet &patterns);

/// `x`, if `value` is `1 / x`.
inline mlir::Value getInverted(mlir::Value value) {
  auto quotient = value.getDefiningOp<DivOp>();
  return quotient && readSplat(quotient.getLhs()) == 1 &&
                 quotient.getRhs().getType() == value.getType()
             ? quotient.getRhs()
             : getArgument(value, MathKind::Reciprocal);
}

} // namespace qfuse

#endif // QFUSE_TRANSFORMS_IDIOMS_MATCH_H
