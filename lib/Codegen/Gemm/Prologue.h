// Kernels that a product computes itself, for the rows of each block.

#ifndef QFUSE_CODEGEN_GEMM_PROLOGUE_H
#define QFUSE_CODEGEN_GEMM_PROLOGUE_H

#include "ALoader.h"

namespace qfuse::cuda {

/// How a block computes its rows of A. They then stay in shared memory, at
/// their whole depth, so only B passes through the ring of stages.
class Prologue {
public:
  virtual ~Prologue() = default;

  /// Of one block.
  struct Cost {
    /// Of single threads.
    double instructions;
    double copiedBytes;
    /// How often it waits for L2.
    double trips;
  };

  /// Lowercase letters.
  virtual llvm::StringRef getName() const = 0;
  virtual bool accepts(const Gemm &gemm, const Tile &tile) const = 0;
  virtual int64_t countRowTiles(const Gemm &gemm, const Tile &tile) const;
  /// The shared memory that it needs beside the rows.
  virtual int64_t getScratchBytes(const Tile &) const { return 0; }
  virtual Cost getCost(const Gemm &gemm, const Tile &tile) const = 0;
  /// Its own weights, which the loader finds last in the workspace; or none.
  virtual std::vector<char> pack() const { return {}; }
  virtual std::unique_ptr<ALoader>
  createLoader(const GemmBlock &block) const = 0;

  /// Rows and scratch.
  int64_t getSharedBytes(const Gemm &gemm, const Tile &tile) const;
};

/// A map, or with `input` a norm along the depth, whose epilogue gives the
/// codes.
std::unique_ptr<Prologue>
createRowPrologue(Operands operands, std::optional<View> input, NormAttr norm);

/// A convolution within a prologue. All its extra inputs are `columnExtras`.
struct InnerLayer {
  Gemm gemm;
  Operands operands;
};

/// A depthwise convolution, and the 1x1 convolution before it if that is given:
/// with the product itself, an inverted residual block. Null if their weights
/// or windows do not suit.
std::unique_ptr<Prologue>
createDepthwisePrologue(std::optional<InnerLayer> expansion,
                        InnerLayer depthwise);

/// The base of the prologues' loaders.
class ResidentRows : public ALoader {
public:
  explicit ResidentRows(const GemmBlock &block);

  /// The bytes from one row to the next. With an odd number of chunks, any
  /// eight rows cover all banks.
  static int64_t getPitch(int64_t depth) { return depth | chunkBytes; }

  int64_t getResidentBytes() const final {
    return gemm.prologue->getSharedBytes(gemm, tile);
  }
  Values loadFragments(int64_t step, int64_t round, int64_t stageOffset) final;

protected:
  /// The address of a byte of one of the tile's rows.
  mlir::Value getAddress(Int row, Int k);
  int64_t getScratchOffset() const { return tile.rows * pitch; }

private:
  int64_t pitch;
  Int laneRow, laneK;
};

} // namespace qfuse::cuda

#endif // QFUSE_CODEGEN_GEMM_PROLOGUE_H
