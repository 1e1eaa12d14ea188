// A multiprocessor works through its blocks, and waits once for each wave.

#include "TileCost.h"

#include "Halo.h"
#include "Patch.h"

using namespace qfuse::cuda;
using llvm::divideCeilSigned;

/// The bytes that one step copies from L2 to shared memory. A narrow copy costs
/// as much as a whole chunk.
static int64_t countCopiedBytes(const Tile &tile, const Gemm &gemm) {
  int64_t rows = gemm.producer    ? 0
                 : tile.hasHalo() ? HaloLayout(gemm, tile).countPasses(tile) *
                                        tile.getThreads()
                                  : tile.rows * tile.depth / gemm.granule;
  return rows * chunkBytes + tile.columns * tile.depth;
}

double qfuse::cuda::estimateCost(const Tile &tile, const Gemm &gemm,
                                 const Operands &operands,
                                 const Architecture &architecture) {
  // What one multiprocessor does in a nanosecond: bytes from L2 and from shared
  // memory, a thread's instructions, and bytes of floats through FMA units.
  constexpr double copyRate = 60, sharedRate = 210, issueRate = 170,
                   floatRate = 800;
  // Nanoseconds of a round trip to L2, and of a step's barrier.
  constexpr double latency = 300, perStep = 16;
  constexpr double prologueInstructions = 120;

  Tiling tiling(gemm, operands, tile);
  double area = tile.rows * tile.columns,
         depth = static_cast<double>(tiling.depth) / tile.splits;
  double copied = countCopiedBytes(tile, gemm) * depth / tile.depth;
  if (gemm.producer)
    copied += Patch::countPixels(gemm) * 4 * chunkBytes;
  double read =
      (tile.rows * tile.columnWarps + tile.columns * tile.rowWarps) * depth;
  if (tile.depthWarps > 1)
    read += 8 * area * tile.depthWarps;
  if (tile.splits > 1)
    copied += 4 * area * (tile.splits + 1);
  // The three overlap, but not fully.
  double loop = std::hypot(
      area * depth /
          (gemm.usesTensorCores() ? architecture.tensorRate : floatRate),
      copied / copyRate, (read + copied) / sharedRate / 2);
  double epilogue =
      area *
      (operands.epilogue ? operands.epilogue->getOperations().size() : 1) /
      issueRate;
  double work = loop + epilogue / 2 +
                prologueInstructions * tile.getThreads() / issueRate;

  // Partial sums are stored, fenced, counted, fenced and loaded.
  double trips =
      1 + (tile.splits > 1 ? 5 : 0) +
      std::max<double>(tiling.steps - tile.stages, 0) / (tile.stages - 1) / 2;
  double wait = trips * latency + tiling.steps * perStep + epilogue;
  int64_t turns = divideCeilSigned(tiling.blocks, architecture.multiprocessors);
  return turns * work + divideCeilSigned(turns, tile.residentBlocks) * wait;
}
