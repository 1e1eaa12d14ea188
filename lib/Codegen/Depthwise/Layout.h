// Where a fused depthwise convolution keeps its pixels and weights.

#ifndef QFUSE_LIB_CODEGEN_DEPTHWISE_LAYOUT_H
#define QFUSE_LIB_CODEGEN_DEPTHWISE_LAYOUT_H

#include "Codegen/Gemm/Gemm.h"
#include "Codegen/Mma.h"

namespace qfuse::cuda {

/// A block has 8 output pixels across, and so many down as make its rows. Each
/// input pixel under their windows has a *place*. Within an input row, those
/// that leave one remainder by the stride come together, so that one tap of 8
/// adjacent outputs is 8 consecutive places.
struct Places {
  static constexpr int64_t outputsAcross = 8;

  Places(const WindowAxes &window, int64_t rows);

  /// The place of the pixel so far down and across from the first.
  int64_t locate(int64_t y, int64_t x) const;
  /// The inverse.
  std::array<Int, 2> getPixel(Int place) const;

  int64_t outputsDown, stride, height, width;
  /// How many pixels of a row are in its first phase.
  int64_t phaseWidth;
  /// Rounded up to the rows of an `mma`.
  int64_t count;
};

/// The weights and constants of 16 channels are a *record*, of which each lane
/// loads some *quads* of words. A lane holds the sums of four adjacent
/// channels.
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
  /// A record starts with the expansion's fragments, a quad for each round. The
  /// quads after those depend only on a lane's channels: the expansion's
  /// constants, the taps with a word each, and the depthwise constants.
  /// Constants are the zero point's correction and then the extra inputs.
  int64_t rounds = 0, firstTaps = 0, firstConstants, numQuads;
};

std::vector<char> packRecords(const std::optional<InnerLayer> &expansion,
                              const InnerLayer &depthwise);

} // namespace qfuse::cuda

#endif // QFUSE_LIB_CODEGEN_DEPTHWISE_LAYOUT_H
