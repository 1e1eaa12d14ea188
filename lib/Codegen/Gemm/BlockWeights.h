// Weights of 4 or 8 bits with a scale per block, which lanes unpack in
// registers.

#ifndef QFUSE_CODEGEN_GEMM_BLOCKWEIGHTS_H
#define QFUSE_CODEGEN_GEMM_BLOCKWEIGHTS_H

#include "Codegen/Emitter.h"
#include "qfuse/Dialect/Ops.h"

namespace qfuse::cuda {

struct GemmBlock;
struct Tile;

/// A stage of B is a list of *groups*. A group has one block of every column,
/// or the part of that block which one step takes. A group stores the scales,
/// then the zero points if there are any, and then the codes. Scales and zero
/// points have A's type.
///
/// A lane turns a code into a float by or-ing it into the last bits of a power
/// of two. So the zero points are stored with that power added.
class BlockWeights {
public:
  /// `element` is the type of A: f16 or f32.
  BlockWeights(DequantizeBlocksOp op, mlir::Type element);

  /// The bytes that go with the first `depth` bytes of a step of A.
  int64_t getStageBytes(const Tile &tile, int64_t depth) const;
  /// Roughly the bytes of all codes and scales.
  int64_t countBytes() const;
  /// The instructions that a block's threads issue to unpack one weight.
  double countInstructions(const Tile &tile) const;

  /// Fills the steps of each tile of columns, which are `tileBytes` apart.
  void pack(const Tile &tile, int64_t tileBytes,
            llvm::MutableArrayRef<char> packed) const;
  /// As `BLoader::loadFragments`.
  Values loadFragments(const GemmBlock &block, int64_t round,
                       int64_t offset) const;

  /// The stored scales are divided by this power of two, so that they fit in
  /// halves. The epilogue must multiply the sums by it.
  float unit = 1;

private:
  int64_t getCodeBytes(int64_t count) const { return count * bits / 8; }
  int64_t getGroupSize(const Tile &tile) const;
  int64_t getHeaderBytes(const Tile &tile) const;
  int64_t getGroupBytes(const Tile &tile) const;
  /// Where the group of weight `k` starts, and the codes of its round.
  Int locateGroup(const Tile &tile, Int k) const;
  Int locateRound(const Tile &tile, Int k) const;
  /// The code that stands for zero, where the op has no zero points.
  int32_t getPlainZero() const;

  /// Appends the fragments of two columns, whose scales and zeros share a word.
  void unpackHalves(Emitter &emitter, llvm::ArrayRef<mlir::Value> codes,
                    mlir::Value scales, mlir::Value zeros,
                    Values &fragments) const;
  /// Appends eight weights of one column.
  void unpackFloats(Emitter &emitter, llvm::ArrayRef<mlir::Value> codes,
                    mlir::Value scale, mlir::Value zero,
                    Values &fragments) const;

  mutable DequantizeBlocksOp op;
  /// The bytes of an element of A, and the bits of a code.
  int64_t size, bits;
};

} // namespace qfuse::cuda

#endif // QFUSE_CODEGEN_GEMM_BLOCKWEIGHTS_H
