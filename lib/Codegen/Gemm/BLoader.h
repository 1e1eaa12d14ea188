// Bringing tiles of B, and the constants of each column, into shared memory.

#ifndef QFUSE_LIB_CODEGEN_GEMM_BLOADER_H
#define QFUSE_LIB_CODEGEN_GEMM_BLOADER_H

#include "Copier.h"
#include "GemmBlock.h"

namespace qfuse::cuda {

/// A stage holds B in the order in which `ldmatrix` reads it: by round, then by
/// 8 columns, then by 16 bytes of depth, then by column. Constant weights are
/// packed in that order at compile time, so copying them is linear. The
/// constants of a tile's columns follow that tile's weights. `BlockWeights`
/// have an order of their own.
class BLoader {
public:
  static std::vector<char> pack(const Gemm &gemm, const Operands &operands,
                                const Tile &tile);

  BLoader(const GemmBlock &block, Copier &copier);

  int64_t getStageBytes() const { return getWeightBytes(tile, gemm); }
  int64_t getConstantBytes() const {
    return constants.size() * tile.columns * 4;
  }

  /// Makes later copies read the tile of columns that is `turn` tiles further
  /// on. Past the last tile, they read nothing.
  void setTurn(Int turn);
  /// Starts the copies for step `first + further` of this block, to `offset` in
  /// shared memory. For a last step that is not full, `further` must be 0.
  void copy(int64_t first, Int further, int64_t offset);
  void copyConstants(int64_t offset);

  /// This lane's part of one round: two words for each 8 columns, or for floats
  /// eight values for each of its own columns.
  Values loadFragments(int64_t round, int64_t offset);

  /// Each list has one word for each of this lane's columns, or is empty if
  /// there is no such constant. The zero points are for the columns that the
  /// lane sums. The others are for the columns that it takes through the
  /// epilogue.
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
  /// The bytes that all threads copy together in one pass.
  int64_t passBytes;
  llvm::SmallVector<llvm::ArrayRef<int32_t>> constants;
  /// Set if B is a view whose depth is not in whole chunks: the bytes between
  /// two elements along the depth.
  std::optional<int64_t> depthStride;
  llvm::SmallVector<Chunk> chunks;
  mlir::Value constantSource, fragments;
  Int turnOffset;
  mlir::Value turnExists;
};

} // namespace qfuse::cuda

#endif // QFUSE_LIB_CODEGEN_GEMM_BLOADER_H
