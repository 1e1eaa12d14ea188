// The two kernels that have a fused depthwise convolution.

#ifndef QFUSE_CODEGEN_DEPTHWISE_DEPTHWISE_H
#define QFUSE_CODEGEN_DEPTHWISE_DEPTHWISE_H

#include "Codegen/FusedKernel.h"
#include "Codegen/Gemm/Prologue.h"
#include "DepthwiseBlock.h"

namespace qfuse::cuda {

/// A prologue that computes `layers`. Together with the product that reads it,
/// that makes a separable convolution or an inverted residual block. Null if
/// the layers are not supported.
std::unique_ptr<Prologue>
createDepthwisePrologue(DepthwiseLayers layers,
                        const Architecture &architecture);

/// A kernel for an expansion and its depthwise convolution alone. It serves
/// where no product follows directly, or where that product would have too few
/// blocks. Null if the layers are not supported.
std::unique_ptr<FusedKernel>
createDepthwiseKernel(DepthwiseLayers layers, const Architecture &architecture);

} // namespace qfuse::cuda

#endif // QFUSE_CODEGEN_DEPTHWISE_DEPTHWISE_H
