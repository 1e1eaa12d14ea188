// The rows of a convolution, from input pixels that are copied once.

#ifndef QFUSE_LIB_CODEGEN_GEMM_HALO_H
#define QFUSE_LIB_CODEGEN_GEMM_HALO_H

#include "ALoader.h"

namespace qfuse::cuda {

/// Where a stage keeps the input pixels under the windows of a tile.
///
/// A tile's rows are consecutive output pixels, in row-major order over all
/// images. The input lies in the same order, with a gap after each image row
/// and after each image. The gaps stand for the padding, so every tap is a
/// constant distance away. Each gap is a multiple of 8 pixels, so any 8
/// consecutive pixels cover all banks.
///
/// With a stride, the input is first split into *phases*. A phase has the
/// pixels whose coordinates leave the same remainders, and has the output's
/// extents. A phase is stored as *planes*, each of which has 16 bytes of every
/// pixel.
struct HaloLayout {
  static constexpr int64_t rowGap = 8;

  /// Whether the windows of `gemm` overlap, and its padding fits in the gaps.
  static bool accepts(const Gemm &gemm);
  HaloLayout(const Gemm &gemm, const Tile &tile);

  struct Phase {
    std::array<int64_t, 2> remainders;
    /// The pixels to copy, counted from the tile's first.
    int64_t begin, end;
  };

  /// The place of a pixel, counted in pixels and gaps from the very first.
  Int locate(Int pixel) const;
  int64_t getStageBytes() const { return phases.size() * planes * planeBytes; }
  /// How many copies each of a tile's threads makes in a step.
  int64_t countPasses(const Tile &tile) const;

  int64_t width, imagePixels, imageGap = 0;
  /// The places in a plane: before the tile's first pixel, and in all.
  int64_t lead = 0, places;
  int64_t planes, planeBytes;
  llvm::SmallVector<Phase, 4> phases;
  /// The bytes from an output pixel's place in the first plane to each tap.
  llvm::SmallVector<int64_t> taps;
};

/// Loads A in that layout. A step has a slice of the channels, and one round
/// for each tap.
class Halo final : public ALoader {
public:
  Halo(const GemmBlock &block, Copier &copier);

  int64_t getStageBytes() const override { return layout.getStageBytes(); }
  void prepare(llvm::ArrayRef<int64_t> stageOffsets) override;
  void copy(Int step, Int periods, int64_t stageOffset) override;
  Values loadFragments(int64_t step, int64_t round,
                       int64_t stageOffset) override;

private:
  struct Pass {
    mlir::Value from, to, exists;
  };

  Copier &copier;
  HaloLayout layout;
  /// This thread's first byte within a slice.
  Int threadK;
  llvm::SmallVector<Pass> passes;
  /// Where this lane points `ldmatrix`, for each 16 rows of its warp.
  Values fragments;
};

} // namespace qfuse::cuda

#endif // QFUSE_LIB_CODEGEN_GEMM_HALO_H
