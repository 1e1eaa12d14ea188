// Quantizers that cut a layer off from an op that it could fuse with.

#ifndef QFUSE_ANALYSIS_INNERPAIRS_H
#define QFUSE_ANALYSIS_INNERPAIRS_H

#include "qfuse/Analysis/Plan.h"

namespace qfuse {

/// A Q/DQ pair between a layer and an op that the layer could fuse with.
struct InnerPair {
  /// The pair's quantizer. Only dequantize ops read its result.
  QuantizeOp quantize;
  /// The one op that reads the dequantized values.
  mlir::Operation *reader;
  /// Set if `reader` is the product of a SiLU. This sigmoid then reads the
  /// dequantized values too.
  SigmoidOp sigmoid;
};

/// Finds the inner pairs that can be dropped: another quantizer follows them,
/// and they do not stand in for a deleted activation. If two layers meet at a
/// sum, only the later layer's pair counts.
llvm::SmallVector<InnerPair> findInnerPairs(const Plan &plan);

/// Two pairs in a row, with nothing else reading the first.
struct DoublePair {
  QuantizeOp first, second;
  /// A grid for the range that both grids cover.
  Grid common;

  /// Leaves the first pair unread, and the second on the common grid.
  void merge();
};

std::optional<DoublePair> findDoublePair(QuantizeOp second);

} // namespace qfuse

#endif // QFUSE_ANALYSIS_INNERPAIRS_H
