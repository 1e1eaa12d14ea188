// The cost model that chooses among tiles.

#ifndef QFUSE_LIB_CODEGEN_GEMM_TILECOST_H
#define QFUSE_LIB_CODEGEN_GEMM_TILECOST_H

#include "Tiles.h"

namespace qfuse::cuda {

/// The part of a launch's time that depends on the tile, in nanoseconds.
double estimateCost(const Tile &tile, const Gemm &gemm,
                    const Operands &operands, const Architecture &architecture);

} // namespace qfuse::cuda

#endif // QFUSE_LIB_CODEGEN_GEMM_TILECOST_H
