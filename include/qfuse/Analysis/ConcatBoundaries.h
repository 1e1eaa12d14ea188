// Where a tensor is made of parts that concats have joined.

#ifndef QFUSE_ANALYSIS_CONCATBOUNDARIES_H
#define QFUSE_ANALYSIS_CONCATBOUNDARIES_H

#include "qfuse/Dialect/Ops.h"

#include <map>
#include <set>

namespace qfuse {

/// Per axis, the indices at which a part begins or ends.
using ConcatBoundaries = std::map<unsigned, std::set<int64_t>>;

/// Finds the boundaries in each tensor of `block`. Boundaries pass through
/// pointwise ops, and through ops that move whole axes. An axis with more than
/// 16 parts counts as one part.
llvm::DenseMap<mlir::Value, ConcatBoundaries>
findConcatBoundaries(mlir::Block &block);

} // namespace qfuse

#endif // QFUSE_ANALYSIS_CONCATBOUNDARIES_H
