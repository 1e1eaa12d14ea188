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
    : ALoader(block), pitch(getPitch(gemm.getDepth())),
      laneRow(block.rowWarp * tile.getWarpRows() + block.lane % mmaRows),
      laneK(block.depthWarp * (tile.getRounds() * mmaDepth) +
            block.lane / mmaRows * chunkBytes) {
  assert(gemm.getDepth() % chunkBytes == 0 && "rows are whole chunks");
}

Value ResidentRows::getAddress(Int row, Int k) {
  return emitter.advance(block.shared, row * pitch + k);
}

Values ResidentRows::loadFragments(int64_t step, int64_t round, int64_t) {
  int64_t further = step * tile.depth + round * mmaDepth;
  // Past the end, the weights cancel any codes.
  Value first = (step + 1) * tile.depth > gemm.getDepth()
                    ? getAddress(laneRow, min(laneK + further,
                                              gemm.getDepth() - chunkBytes))
                    : emitter.advance(getAddress(laneRow, laneK), further);
  Values words;
  for (int64_t row = 0; row < tile.getWarpRows(); row += mmaRows)
    words.append(emitter.loadMatrices(emitter.advance(first, row * pitch)));
  return words;
}
