// Where a fused depthwise convolution keeps its pixels and weights.

#ifndef QFUSE_LIB_CODEGEN_DEPTHWISE_LAYOUT_H
#define QFUSE_LIB_CODEGEN_DEPTHWISE_LAYOUT_H

#include "Codegen/Gemm/Gemm.h"
#include "Codegen/Mma.h"

namespace qfuse::cuda {

/// A block's `rows` output pixels form a rectangle that is 8 pixels wide. Each
/// input pixel under their windows has a *place* in shared memory. Within an
/// input row, the pixels are grouped into *phases* by their remainder modulo
/// the stride. So one tap of 8 adjacent outputs reads 8 consecutive places.
struct Places {
  static constexpr int64_t outputsAcross = 8;

  Places(const WindowAxes &window, int64_t rows);

  /// The place of the pixel so far down and across from the first.
  int64_t locate(int64_t y, int64_t x) const;
  /// The inverse of `locate`.
  std::array<Int, 2> getPixel(Int place) const;

  int64_t outputsDown, stride, height, width;
  /// How many pixels of a row are in its first phase.
  int64_t phaseWidth;
  /// The number of places, rounded up to the rows of an `mma`.
  int64_t count;
};

/// A *record* holds the weights and constants of 16 channels. A lane loads its
/// part of a record in *quads* of four words. A lane holds the sums of four
/// adjacent channels.
struct Records {
  static constexpr int64_t channels = 16;

  Records(const std::optional<InnerLayer> &expansion,
          const InnerLayer &depthwise);

  /// The channel that a column of the first or second `mma` stands for.
  static Int getChannel(int64_t half, Int column) {
    return column / 2 * 4 + column % 2 + 2 * half;
  }
  /// Where the lane finds a quad, in the bytes of its record.
  Int locate(int64_t quad, Int lane) const;
  int64_t getBytes() const { return *locate(numQuads, 0).getConstant(); }

  int64_t count;
  /// A record starts with the expansion's fragments, one quad for each round.
  /// The later quads depend only on a lane's channels. They hold the
  /// expansion's constants, then the taps with a word each, and then the
  /// depthwise constants. A layer's constants are its zero-point correction and
  /// then its extra inputs.
  int64_t rounds = 0, firstTaps = 0, firstConstants, numQuads;
};

std::vector<char> packRecords(const std::optional<InnerLayer> &expansion,
                              const InnerLayer &depthwise);

} // namespace qfuse::cuda

#endif // QFUSE_LIB_CODEGEN_DEPTHWISE_LAYOUT_H
