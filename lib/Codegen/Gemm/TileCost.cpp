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
  return rows * chunkBytes + getWeightBytes(tile, gemm);
}

BlockCost qfuse::cuda::estimateBlock(const Tile &tile, const Gemm &gemm,
                                     const Operands &operands,
                                     const Architecture &architecture,
                                     double copyRate) {
  // What one multiprocessor does in a nanosecond: bytes from shared memory, and
  // bytes of floats through FMA units.
  constexpr double sharedRate = 210, floatRate = 800;
  // The nanoseconds of a step's barrier.
  constexpr double perStep = 16;
  constexpr double setUpInstructions = 120;

  Tiling tiling(gemm, operands, tile);
  double issueRate = architecture.getIssueRate();
  double area = tile.rows * tile.columns,
         depth = static_cast<double>(tiling.depth) / tile.splits;
  double copied = countCopiedBytes(tile, gemm) * depth / tile.depth;
  if (gemm.producer)
    copied += PatchShape(gemm, tile).countPixels() * 4 * chunkBytes;
  double read = (tile.rows * tile.columnWarps * tile.depth +
                 getWeightBytes(tile, gemm) * tile.rowWarps) *
                depth / tile.depth;
  if (tile.depthWarps > 1)
    read += 8 * area * tile.depthWarps;
  if (tile.splits > 1)
    copied += 4 * area * (tile.splits + 1);
  // The three overlap, but not fully.
  double loop = std::hypot(
      area * depth /
          (gemm.usesTensorCores() ? architecture.tensorRate : floatRate),
      copied / copyRate, (read + copied) / sharedRate / 2);
  if (gemm.blockWeights)
    loop = std::hypot(loop, gemm.blockWeights->countInstructions(tile) *
                                tile.columns * depth * 8 /
                                gemm.inputElement.getIntOrFloatBitWidth() /
                                issueRate);
  double instructions =
      operands.epilogue ? operands.epilogue->getOperations().size() : 1;
  // A pool compares each sum, and leaves a quarter of them or less.
  double epilogue =
      area * (gemm.pool ? 2 + instructions / 4 : instructions) / issueRate;
  // Partial sums are stored, fenced, counted, fenced and loaded.
  double trips =
      (tile.splits > 1 ? 5 : 0) +
      std::max<double>(tiling.steps - tile.stages, 0) / (tile.stages - 1) / 2;
  BlockCost cost = gemm.prologue ? gemm.prologue->getCost(gemm, tile, copyRate)
                                 : BlockCost{};
  cost.work += tiling.turns * (loop + epilogue / 2) +
               setUpInstructions * tile.getThreads() / issueRate;
  cost.wait += l2Latency + tiling.turns * (trips * l2Latency +
                                           tiling.steps * perStep + epilogue);
  return cost;
}

double BlockCost::getTotal(int64_t blocks, int64_t residentBlocks,
                           const Architecture &architecture) const {
  int64_t each = divideCeilSigned(blocks, architecture.multiprocessors);
  return each * work + divideCeilSigned(each, residentBlocks) * wait;
}

double qfuse::cuda::estimateCost(const Tile &tile, const Gemm &gemm,
                                 const Operands &operands,
                                 const Architecture &architecture) {
  int64_t blocks = Tiling(gemm, operands, tile).blocks;
  return estimateBlock(tile, gemm, operands, architecture,
                       getCopyRate(blocks, architecture))
      .getTotal(blocks, tile.residentBlocks, architecture);
}

BlockCost BlockCost::of(double instructions, double copiedBytes, double trips,
                        const Architecture &architecture, double copyRate) {
  double issuing = instructions / architecture.getIssueRate();
  return {std::hypot(issuing, copiedBytes / copyRate),
          trips * l2Latency + issuing / 2};
}
