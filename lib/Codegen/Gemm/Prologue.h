// Kernels that a product computes itself, for the rows of each block.

#ifndef QFUSE_CODEGEN_GEMM_PROLOGUE_H
#define QFUSE_CODEGEN_GEMM_PROLOGUE_H

#include "ALoader.h"
#include "TileCost.h"

namespace qfuse::cuda {

/// How a block computes its rows of A. The rows then stay in shared memory at
/// their whole depth, so only B passes through the ring of stages.
class Prologue {
public:
  explicit Prologue(const Architecture &architecture)
      : architecture(architecture) {}
  virtual ~Prologue() = default;

  /// A name of lowercase letters.
  virtual llvm::StringRef getName() const = 0;
  virtual bool accepts(const Gemm &gemm, const Tile &tile) const = 0;
  virtual int64_t countRowTiles(const Gemm &gemm, const Tile &tile) const;
  /// The shared memory that the prologue needs beside the rows.
  virtual int64_t getScratchBytes(const Tile &) const { return 0; }
  /// The bytes of the ring that the prologue uses before the first copy into
  /// the ring.
  virtual int64_t getBorrowedBytes(const Tile &) const { return 0; }
  /// How many blocks its registers allow on a multiprocessor.
  virtual int64_t getMostBlocks(const Tile &) const { return INT64_MAX; }
  virtual BlockCost getCost(const Gemm &gemm, const Tile &tile,
                            double copyRate) const = 0;
  /// The prologue's own weights, if it has any. Its loader finds them last in
  /// the workspace.
  virtual std::vector<char> pack(const Tile &) const { return {}; }
  virtual std::unique_ptr<ALoader>
  createLoader(const GemmBlock &block) const = 0;

  /// The shared memory for the rows and the scratch together.
  int64_t getSharedBytes(const Gemm &gemm, const Tile &tile) const;

  const Architecture architecture;
};

/// A prologue that is a map, or with `input` a norm along the depth. Its
/// epilogue gives the codes of A.
std::unique_ptr<Prologue> createRowPrologue(Operands operands,
                                            std::optional<View> input,
                                            NormAttr norm,
                                            const Architecture &architecture);

/// A prologue that is a product of codes, such as the 3x3 convolution of a
/// bottleneck. Its columns must fit in one tile.
std::unique_ptr<Prologue>
createProductPrologue(InnerLayer layer, const Architecture &architecture);

/// The base of the prologues' loaders.
class ResidentRows : public ALoader {
public:
  explicit ResidentRows(const GemmBlock &block);

  /// The bytes from one row to the next. With an odd number of chunks, any
  /// eight rows cover all banks.
  static int64_t getPitch(int64_t depth) {
    return llvm::alignTo(depth, chunkBytes) | chunkBytes;
  }

  int64_t getResidentBytes() const final {
    return gemm.prologue->getSharedBytes(gemm, tile);
  }
  Values loadFragments(int64_t step, int64_t round, int64_t stageOffset) final;

protected:
  /// The address of a byte of one of the tile's rows.
  mlir::Value getAddress(Int row, Int k);

  /// The product's depth in whole chunks.
  const int64_t depth, pitch;

private:
  Int laneRow, laneK;
};

} // namespace qfuse::cuda

#endif // QFUSE_CODEGEN_GEMM_PROLOGUE_H
