// Which weights an x86 processor without VNNI multiplies together.
//
// Such a processor's `vpmaddubsw` multiplies uint8 inputs by int8 weights, and
// adds each two adjacent products in 16 bits. That sum can saturate if the two
// weights add up to more than 128 in magnitude.

#ifndef QFUSE_ANALYSIS_WEIGHTPAIRS_H
#define QFUSE_ANALYSIS_WEIGHTPAIRS_H

#include "qfuse/Dialect/Ops.h"
#include "qfuse/Policy/Target.h"

namespace qfuse {

/// Whether the target wants the input of `conv` padded to a multiple of four
/// channels.
bool wantsPaddedChannels(ConvOp conv, const Target &target);

/// Calls `visit` with the row-major indices of each pair that the target
/// limits. With `isPadded`, the pairs are those after the channels are padded.
void forEachWeightPair(WeightedOpInterface layer, const Target &target,
                       bool isPadded,
                       llvm::function_ref<void(size_t, size_t)> visit);

/// Whether the 8-bit weight of `layer`, taken as int8, is larger than the
/// target allows. The first function checks single codes, and the second checks
/// pairs.
bool exceedsWeightCodes(WeightedOpInterface layer, const Target &target);
bool exceedsPairSum(WeightedOpInterface layer, const Target &target);

/// The constant operand of `product` with scales that ONNX Runtime's integer
/// products do not take, or null.
mlir::OpOperand *findUnfitScales(MatMulOp product);

} // namespace qfuse

#endif // QFUSE_ANALYSIS_WEIGHTPAIRS_H
