// Taking the maximum of sums, in place of that of the values made from them.

#ifndef QFUSE_KERNEL_SCHEDULE_POOLEDSUMS_H
#define QFUSE_KERNEL_SCHEDULE_POOLEDSUMS_H

#include "qfuse/Kernel/IR/Ops.h"

namespace qfuse::cuda {

/// Whether a larger sum never gives `conv` a smaller result, with a function
/// that depends on the channel alone.
bool hasRisingEpilogue(kernel::ConvOp conv);

/// Moves such an epilogue behind `pool`, the one reader of `conv`. The results
/// keep their bits.
void poolSums(kernel::ConvOp conv, kernel::MaxPoolOp pool);

} // namespace qfuse::cuda

#endif // QFUSE_KERNEL_SCHEDULE_POOLEDSUMS_H
