// Bringing tiles of B, and the constants of each column, into shared memory.

#ifndef QFUSE_LIB_CODEGEN_GEMM_BLOADER_H
#define QFUSE_LIB_CODEGEN_GEMM_BLOADER_H

#include "Copier.h"
#include "GemmBlock.h"

namespace qfuse::cuda {

/// A stage holds B in the order in which `ldmatrix` reads it: by round, then 8
/// columns, then 16 bytes of depth, then column. Constant weights are packed
/// that way at compile time, so copying them is linear, and each tile's are
/// followed by its columns' constants. `BlockWeights` have an order of their
/// own.
class BLoader {
public:
  static std::vector<char> pack(const Gemm &gemm, const Operands &operands,
                                const Tile &tile);

  BLoader(const GemmBlock &block, Copier &copier);

  int64_t getStageBytes() const { return getWeightBytes(tile, gemm); }
  int64_t getConstantBytes() const {
    return constants.size() * tile.columns * 4;
  }

  /// Has later copies read the tile of columns that is `turn` further on. Past
  /// the last, they read nothing.
  void setTurn(Int turn);
  /// Starts the copies for step `first + further` of this block, to `offset` in
  /// shared memory. A last step that is not full has no `further`.
  void copy(int64_t first, Int further, int64_t offset);
  void copyConstants(int64_t offset);

  /// This lane's part of one round: two words for each 8 columns, or for floats
  /// eight values for each of its own columns.
  Values loadFragments(int64_t round, int64_t offset);

  /// One word for each of this lane's columns; none if there is no such
  /// constant. All but the zero points are for the sums that it finishes.
  struct Constants {
    Values zeroPoints, corrections;
    /// As `Operands::columnExtras`.
    llvm::SmallVector<Values> extras;
  };
  Constants loadConstants(int64_t offset);

private:
  /// What this thread copies in one pass of each step.
  struct Chunk {
    Copier::Destination to;
    mlir::Value from;
    /// Its first byte within the step's depth, and whether its column exists.
    Int k;
    mlir::Value exists;
  };

  void addChunks(mlir::Value source);
  /// Whether `chunk` holds weights, if a step has only `rest` bytes of depth.
  mlir::Value isInDepth(const Chunk &chunk, int64_t done, int64_t rest);
  Values gather(const Chunk &chunk, Int k, std::optional<Int> live);

  const GemmBlock &block;
  Copier &copier;
  Emitter &emitter;
  const Gemm &gemm;
  const Tile &tile;
  /// What all threads copy together.
  int64_t passBytes;
  llvm::SmallVector<llvm::ArrayRef<int32_t>> constants;
  /// Of a view whose depth is not in whole chunks: its bytes between elements.
  std::optional<int64_t> depthStride;
  llvm::SmallVector<Chunk> chunks;
  mlir::Value constantSource, fragments;
  Int turnOffset;
  mlir::Value turnExists;
};

} // namespace qfuse::cuda

#endif // QFUSE_LIB_CODEGEN_GEMM_BLOADER_H
