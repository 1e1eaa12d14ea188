// The cost model of the matrix kernel.

#ifndef QFUSE_CODEGEN_GEMM_TILECOST_H
#define QFUSE_CODEGEN_GEMM_TILECOST_H

#include "Tiles.h"

namespace qfuse::cuda {

/// The time of one block, in nanoseconds.
struct BlockCost {
  /// How long one block keeps its multiprocessor busy.
  double work;
  /// How long the block waits. Other resident blocks can work in that time.
  double wait;

  /// The cost of code whose threads issue `instructions` in all, and that waits
  /// for `trips` round trips to L2.
  static BlockCost of(double instructions, double copiedBytes, double trips,
                      const Architecture &architecture, double copyRate);
  /// The time of a kernel that has `blocks` such blocks.
  double getTotal(int64_t blocks, int64_t residentBlocks,
                  const Architecture &architecture) const;
};

/// `copyRate` is the bytes that the block's multiprocessor gets from L2 in a
/// nanosecond.
BlockCost estimateBlock(const Tile &tile, const Gemm &gemm,
                        const Operands &operands,
                        const Architecture &architecture, double copyRate);

/// The nanoseconds of a kernel whose tensors are in L2, without its launch.
double estimateCost(const Tile &tile, const Gemm &gemm,
                    const Operands &operands, const Architecture &architecture);

} // namespace qfuse::cuda

#endif // QFUSE_CODEGEN_GEMM_TILECOST_H
