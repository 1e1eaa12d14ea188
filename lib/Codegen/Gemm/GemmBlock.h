// The part of a matrix product that one block has, and one thread within it.

#ifndef QFUSE_LIB_CODEGEN_GEMM_GEMMBLOCK_H
#define QFUSE_LIB_CODEGEN_GEMM_GEMMBLOCK_H

#include "Tiles.h"

namespace qfuse::cuda {

struct GemmBlock {
  /// The product's shared memory starts at `sharedOffset`.
  GemmBlock(Emitter &emitter, const Gemm &gemm, const Operands &operands,
            const Tile &tile, const Architecture &architecture,
            llvm::ArrayRef<View> workspace, int64_t sharedOffset = 0)
      : emitter(emitter), gemm(gemm), operands(operands), tile(tile),
        architecture(architecture), workspace(workspace),
        tiling(gemm, operands, tile), sharedOffset(sharedOffset),
        shared(emitter.advance(emitter.allocateShared(0), sharedOffset)),
        thread(emitter.getThread()), lane(thread % warpLanes),
        depthWarp(thread / warpLanes % tile.depthWarps),
        columnWarp(thread / (warpLanes * tile.depthWarps) % tile.columnWarps),
        rowWarp(tile.rowWarps == 1
                    ? 0
                    : thread / (emitter.threads / tile.rowWarps)),
        finished{lane, columnWarp} {
    // Sums that pass through shared memory come out by rows, so that a warp
    // stores whole sectors.
    if (int64_t lanes = warpLanes / tile.columnWarps;
        tile.depthWarps > 1 && tile.columnWarps > 1)
      finished = {columnWarp * lanes + lane % lanes, lane / lanes};

    // Blocks that read the same rows run together, and so meet in L2.
    Int rest = emitter.getBlockIndex();
    int64_t remaining = tiling.blocks;
    auto take = [&](int64_t count) -> Int {
      remaining /= count;
      if (count == 1)
        return 0;
      return remaining == 1 ? rest : std::exchange(rest, rest / count) % count;
    };
    split = take(tile.splits);
    index = tiling.blocks == tile.splits ? 0 : rest;
    columnTile = take(tiling.columnTiles / tiling.turns);
    firstColumn = columnTile * tile.columns;
    rowTile = take(tiling.rowTiles);
    product = take(gemm.getNumProducts());
  }

  void reserveShared(int64_t bytes) const {
    emitter.allocateShared(sharedOffset + bytes);
  }
  /// Where the channels that this block reads start, in the input's first
  /// pixel.
  Int getFirstInputByte() const {
    Int first = getOffset(product, gemm.products);
    if (gemm.bundleColumns == 0)
      return first;
    return first + min(firstColumn, gemm.columns - 1) / gemm.bundleColumns *
                       gemm.tapBytes;
  }
  /// Whether this thread has a chunk, if each takes one of so many `bytes`.
  mlir::Value hasChunkBelow(int64_t bytes) const {
    return bytes < emitter.threads * chunkBytes
               ? emitter.isBelow(thread, bytes / chunkBytes)
               : mlir::Value();
  }

  Emitter &emitter;
  const Gemm &gemm;
  const Operands &operands;
  const Tile &tile;
  const Architecture &architecture;
  /// The workspace, in the order that `emitGemm` describes.
  llvm::ArrayRef<View> workspace;
  Tiling tiling;
  int64_t sharedOffset;
  mlir::Value shared;
  Int thread, lane, depthWarp, columnWarp, rowWarp;
  /// The thread whose sums this one takes through the epilogue.
  struct {
    Int lane, columnWarp;
  } finished;
  /// The blocks that share a tile have one `index`, and differ in `split`.
  Int index, split;
  Int product, rowTile, columnTile, firstColumn;
};

} // namespace qfuse::cuda

#endif // QFUSE_LIB_CODEGEN_GEMM_GEMMBLOCK_H
