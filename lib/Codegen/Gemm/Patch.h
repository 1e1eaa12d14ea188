// The rows of a first layer, from a piece of the image that the block computes.

#ifndef QFUSE_CODEGEN_GEMM_PATCH_H
#define QFUSE_CODEGEN_GEMM_PATCH_H

#include "ALoader.h"

namespace qfuse::cuda {

/// The pixels of a block whose rows come from a `Patch`. An `mma` has 16
/// adjacent pixels of one row of the convolution's result.
///
/// With a pool, a lane has two adjacent pixels of each of its warp's rows. The
/// lane thus holds a whole window of 2x2. It finds the last column of a wider
/// window four lanes further on.
struct PatchShape {
  /// Sets the rows of `tile`. Returns false if the tile does not suit `gemm`.
  static bool adapt(Tile &tile, const Gemm &gemm);
  PatchShape(const Gemm &gemm, const Tile &tile);

  int64_t countTiles() const { return images * tiles[0] * tiles[1]; }
  int64_t countPixels() const { return rows * columns; }

  int64_t images;
  /// Down and across: the outputs of a tile, and the tiles of an image.
  std::array<int64_t, 2> outputs, tiles;
  /// How many adjacent input pixels a thread computes at once.
  int64_t run;
  /// How many pixels come before the first window, so that runs are aligned.
  int64_t skew;
  /// The input pixels that a block keeps.
  int64_t rows, columns;
};

/// The block itself runs the kernel that produces the input, which is usually
/// the model's first quantizer. It does so for the pixels under its windows,
/// and keeps each pixel as one word of shared memory. A word of a fragment is
/// then one tap, so A needs no further copy.
class Patch final : public ALoader {
public:
  /// Whether `conv` reads a map, and has so few channels and so small a window
  /// that this pays.
  static bool accepts(kernel::ConvOp conv);
  /// Whether such a convolution can take the maxima of its sums over `pool`.
  static bool accepts(kernel::ConvOp conv, kernel::MaxPoolOp pool);

  explicit Patch(const GemmBlock &block);

  int64_t getResidentBytes() const override;
  void fill() override;
  Values loadFragments(int64_t step, int64_t round,
                       int64_t stageOffset) override;
  int64_t countOctets() const override {
    return gemm.pool ? tile.getRowMmas() / 2 : ALoader::countOctets();
  }
  Values reduce(Values sums) override;
  Row locate(Int row) override;

private:
  PatchShape shape;
  Int image;
  /// The block's first pixel: of the outputs, and of the convolution's result.
  std::array<Int, 2> corner, origin;
  /// This lane's first tap, for each octet.
  Values fragments;
};

} // namespace qfuse::cuda

#endif // QFUSE_CODEGEN_GEMM_PATCH_H
