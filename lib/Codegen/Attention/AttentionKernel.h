// Attention in one kernel, which never stores its scores.

#ifndef QFUSE_LIB_CODEGEN_ATTENTION_ATTENTIONKERNEL_H
#define QFUSE_LIB_CODEGEN_ATTENTION_ATTENTIONKERNEL_H

#include "Codegen/Epilogue.h"
#include "qfuse/Codegen/Architecture.h"
#include "qfuse/Dialect/Ops.h"

namespace qfuse::cuda {

struct AttentionInputs {
  /// Each holds codes or narrow floats. Its axes are the result's leading axes,
  /// the tokens, and last the channels in aligned chunks.
  View queries, keys, values;
  /// The epilogue that turns a product of a query and a key into a score. It
  /// has no outputs.
  Operands scores;
  /// The grids of the scores and of the probabilities. Each is null if its
  /// tensor is not quantized.
  Grid scoreGrid, probabilityGrid;
  /// Whether a query that sees no key gives zeros, and not NaNs.
  bool isSafe = false;
  /// If not null, the probabilities are divided by `float8Scale` and rounded to
  /// this type.
  mlir::Type float8;
  float float8Scale = 1;

  bool roundsProbabilities() const { return probabilityGrid || float8; }
};

/// Returns the number of blocks.
int64_t emitAttention(Emitter &emitter, const Operands &operands,
                      const AttentionInputs &inputs,
                      const Architecture &architecture);

} // namespace qfuse::cuda

#endif // QFUSE_LIB_CODEGEN_ATTENTION_ATTENTIONKERNEL_H
