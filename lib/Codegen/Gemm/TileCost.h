// The cost model of the matrix kernel.

#ifndef QFUSE_CODEGEN_GEMM_TILECOST_H
#define QFUSE_CODEGEN_GEMM_TILECOST_H

#include "Tiles.h"

namespace qfuse::cuda {

/// In nanoseconds.
struct BlockCost {
  /// How long one block keeps its multiprocessor busy.
  double work;
  /// How long it waits, which the other resident blocks can use.
  double wait;

  /// Of code whose threads issue so many instructions in all, and which waits
  /// for L2 in so many `trips`.
  static BlockCost of(double instructions, double copiedBytes, double trips,
                      const Architecture &architecture, double copyRate);
  /// The time of a kernel with so many such blocks.
  double getTotal(int64_t blocks, int64_t residentBlocks,
                  const Architecture &architecture) const;
};

/// `copyRate` is what its multiprocessor gets from L2.
BlockCost estimateBlock(const Tile &tile, const Gemm &gemm,
                        const Operands &operands,
                        const Architecture &architecture, double copyRate);

/// The nanoseconds of a kernel whose tensors are in L2, without its launch.
double estimateCost(const Tile &tile, const Gemm &gemm,
                    const Operands &operands, const Architecture &architecture);

} // namespace qfuse::cuda

#endif // QFUSE_CODEGEN_GEMM_TILECOST_H
