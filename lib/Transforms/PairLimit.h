// Rounding a weight so that no pair of its codes exceeds the target's limit.

#ifndef QFUSE_LIB_TRANSFORMS_PAIRLIMIT_H
#define QFUSE_LIB_TRANSFORMS_PAIRLIMIT_H

#include "Editor.h"
#include "qfuse/Numerics/ChannelSums.h"

namespace qfuse {

/// Changes the `floats` of the weight of `layer`, and their symmetric `grid`,
/// so that the nearest codes are within the limit. `isOnGrid` says that the
/// floats are exactly on `grid`, so that keeping the grid costs no rounding.
/// `isPadded` is as for `forEachWeightPair`.
void fitPairs(WeightedOpInterface layer, const Target &target, bool isPadded,
              bool isOnGrid, std::vector<float> &floats, Grid &grid);

/// Keeps the sums of an integer layer from saturating. It uses `fitPairs` if
/// that changes the weight little. Otherwise it stores the weight as uint8,
/// which takes a slower kernel. The bias is corrected if `channels` describes
/// the input.
void limitPairs(Editor editor, WeightedOpInterface layer,
                llvm::ArrayRef<numerics::Channel> channels);

} // namespace qfuse

#endif // QFUSE_LIB_TRANSFORMS_PAIRLIMIT_H
