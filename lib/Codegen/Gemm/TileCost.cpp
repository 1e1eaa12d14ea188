// A multiprocessor works through its blocks, and waits once for each wave.

#include "TileCost.h"

#include "Codegen/Cost.h"
#include "Halo.h"
#include "Patch.h"
#include "Prologue.h"

using namespace qfuse::cuda;
using llvm::divideCeilSigned;

/// The bytes that one step copies from L2 to shared memory. A narrow copy costs
/// as much as a whole chunk.
static int64_t countCopiedBytes(const Tile &tile, const Gemm &gemm) {
  int64_t rows = gemm.computesRows() ? 0
                 : tile.hasHalo() ? HaloLayout(gemm, tile).countPasses(tile) *
                                        tile.getThreads()
                                  : tile.rows * tile.depth / gemm.granule;
  return rows * chunkBytes + tile.columns * tile.depth;
}

double qfuse::cuda::estimateCost(const Tile &tile, const Gemm &gemm,
                                 const Operands &operands,
                                 const Architecture &architecture) {
  // What one multiprocessor does in a nanosecond: bytes from shared memory, and
  // bytes of floats through FMA units.
  constexpr double sharedRate = 210, floatRate = 800;
  // The nanoseconds of a step's barrier.
  constexpr double perStep = 16;
  constexpr double setUpInstructions = 120;

  Tiling tiling(gemm, operands, tile);
  double copyRate = getCopyRate(tiling.blocks, architecture),
         issueRate = architecture.getIssueRate();
  Prologue::Cost prologue =
      gemm.prologue ? gemm.prologue->getCost(gemm, tile) : Prologue::Cost{};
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
                setUpInstructions * tile.getThreads() / issueRate +
                std::hypot(prologue.instructions / issueRate,
                           prologue.copiedBytes / copyRate);

  // Partial sums are stored, fenced, counted, fenced and loaded.
  double trips =
      1 + prologue.trips + (tile.splits > 1 ? 5 : 0) +
      std::max<double>(tiling.steps - tile.stages, 0) / (tile.stages - 1) / 2;
  double wait = trips * l2Latency + tiling.steps * perStep + epilogue +
                prologue.instructions / issueRate / 2;
  int64_t turns = divideCeilSigned(tiling.blocks, architecture.multiprocessors);
  return turns * work + divideCeilSigned(turns, tile.residentBlocks) * wait;
}
