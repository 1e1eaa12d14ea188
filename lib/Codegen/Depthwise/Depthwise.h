// The two kernels that have a fused depthwise convolution.

#ifndef QFUSE_CODEGEN_DEPTHWISE_DEPTHWISE_H
#define QFUSE_CODEGEN_DEPTHWISE_DEPTHWISE_H

#include "Codegen/FusedKernel.h"
#include "Codegen/Gemm/Prologue.h"
#include "DepthwiseBlock.h"

namespace qfuse::cuda {

/// With the product itself, a separable convolution or an inverted residual
/// block. Null if the layers do not suit.
std::unique_ptr<Prologue>
createDepthwisePrologue(DepthwiseLayers layers,
                        const Architecture &architecture);

/// An expansion and its depthwise convolution, where no product follows at
/// once, or where too few pixels would leave that product few blocks. Null if
/// the layers do not suit.
std::unique_ptr<FusedKernel>
createDepthwiseKernel(DepthwiseLayers layers, const Architecture &architecture);

} // namespace qfuse::cuda

#endif // QFUSE_CODEGEN_DEPTHWISE_DEPTHWISE_H
