// A convolution and the global pool after it as one kernel.

#ifndef QFUSE_CODEGEN_GEMM_GLOBALPOOL_H
#define QFUSE_CODEGEN_GEMM_GLOBALPOOL_H

#include "Codegen/FusedKernel.h"
#include "Gemm.h"
#include "qfuse/Codegen/Architecture.h"

namespace qfuse::cuda {

/// `layer` gives 8-bit codes, and `pool` takes their sum over each image.
/// Returns null unless one tile can hold all rows of an image.
std::unique_ptr<FusedKernel>
createGlobalPoolKernel(InnerLayer layer, Operands pool,
                       const Architecture &architecture);

} // namespace qfuse::cuda

#endif // QFUSE_CODEGEN_GEMM_GLOBALPOOL_H
