// Where a tensor is made of parts that concats have joined.

#ifndef QFUSE_ANALYSIS_CONCATBOUNDARIES_H
#define QFUSE_ANALYSIS_CONCATBOUNDARIES_H

#include "qfuse/Dialect/Ops.h"

#include <map>
#include <set>

namespace qfuse {

/// Per axis, the indices at which a part begins or ends.
using ConcatBoundaries = std::map<unsigned, std::set<int64_t>>;

/// Follows parts through ops that move whole axes or work on each element. An
/// axis of more than 16 parts counts as one.
llvm::DenseMap<mlir::Value, ConcatBoundaries>
findConcatBoundaries(mlir::Block &block);

} // namespace qfuse

#endif // QFUSE_ANALYSIS_CONCATBOUNDARIES_H
