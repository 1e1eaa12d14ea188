// Max-pooling a convolution's sums before its epilogue, so that the epilogue
// runs less often.

#ifndef QFUSE_KERNEL_SCHEDULE_POOLEDSUMS_H
#define QFUSE_KERNEL_SCHEDULE_POOLEDSUMS_H

#include "qfuse/Kernel/IR/Ops.h"

namespace qfuse::cuda {

/// Whether the epilogue of `conv` depends only on the sum and the channel, and
/// never falls as the sum rises.
bool hasRisingEpilogue(kernel::ConvOp conv);

/// Moves such an epilogue behind `pool`, the one reader of `conv`. The results
/// keep their bits.
void poolSums(kernel::ConvOp conv, kernel::MaxPoolOp pool);

} // namespace qfuse::cuda

#endif // QFUSE_KERNEL_SCHEDULE_POOLEDSUMS_H
