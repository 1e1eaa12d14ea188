// Quantizers that cut a layer off from an op that it could fuse with.

#ifndef QFUSE_ANALYSIS_INNERPAIRS_H
#define QFUSE_ANALYSIS_INNERPAIRS_H

#include "qfuse/Analysis/Plan.h"

namespace qfuse {

struct InnerPair {
  /// Only dequantize ops read it.
  QuantizeOp quantize;
  /// The one op that reads those.
  mlir::Operation *reader;
  /// Set if that is the product of a SiLU, and this reads them too.
  SigmoidOp sigmoid;
};

/// Those after which another quantizer follows, and that are no activation in
/// disguise. Of two layers that meet at a sum, only the later has one.
llvm::SmallVector<InnerPair> findInnerPairs(const Plan &plan);

/// Two pairs in a row, with nothing else reading the first.
struct DoublePair {
  QuantizeOp first, second;
  /// Spans what both grids do.
  Grid common;

  /// Leaves the first pair unread, and the second on the common grid.
  void merge();
};

std::optional<DoublePair> findDoublePair(QuantizeOp second);

} // namespace qfuse

#endif // QFUSE_ANALYSIS_INNERPAIRS_H
