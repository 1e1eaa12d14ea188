// Rows of A that stay in shared memory.

#include "Prologue.h"

using namespace mlir;
using namespace qfuse::cuda;

int64_t Prologue::countRowTiles(const Gemm &gemm, const Tile &tile) const {
  return llvm::divideCeil(gemm.getRows(), tile.rows);
}

int64_t Prologue::getSharedBytes(const Gemm &gemm, const Tile &tile) const {
  return llvm::alignTo(tile.rows * ResidentRows::getPitch(gemm.getDepth()) +
                           getScratchBytes(tile),
                       allBanksBytes);
}

ResidentRows::ResidentRows(const GemmBlock &block)
    : ALoader(block), depth(llvm::alignTo(gemm.getDepth(), chunkBytes)),
      pitch(getPitch(depth)),
      laneRow(block.rowWarp * tile.getWarpRows() + block.lane % mmaRows),
      laneK(block.depthWarp * (tile.getRounds() * mmaDepth) +
            block.lane / mmaRows * chunkBytes) {}

Value ResidentRows::getAddress(Int row, Int k) {
  return emitter.advance(block.shared, row * pitch + k);
}

Values ResidentRows::loadFragments(int64_t step, int64_t round, int64_t) {
  int64_t further = step * tile.depth + round * mmaDepth;
  // Past the end, the weights cancel any codes.
  Value first =
      (step + 1) * tile.depth > depth
          ? getAddress(laneRow, min(laneK + further, depth - chunkBytes))
          : emitter.advance(getAddress(laneRow, laneK), further);
  Values words;
  for (int64_t row = 0; row < tile.getWarpRows(); row += mmaRows)
    words.append(emitter.loadMatrices(emitter.advance(first, row * pitch)));
  return words;
}
