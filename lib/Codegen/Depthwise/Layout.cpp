// Places of pixels, and packing the weights of a fused depthwise convolution.

#include "Layout.h"

using namespace qfuse;
using namespace qfuse::cuda;
using llvm::divideCeilSigned;

Places::Places(const WindowAxes &window, int64_t rows)
    : outputsDown(rows / outputsAcross), stride(window[1].stride),
      height((outputsDown - 1) * window[0].stride + window[0].taps),
      width((outputsAcross - 1) * stride + window[1].taps),
      phaseWidth(divideCeilSigned(width, stride)),
      count(llvm::alignTo(height * width, mmaRows)) {
  assert(stride <= 2 && "a row has one or two phases");
}

int64_t Places::locate(int64_t y, int64_t x) const {
  return y * width + x % stride * phaseWidth + x / stride;
}

std::array<Int, 2> Places::getPixel(Int place) const {
  Int inRow = place % width;
  return {place / width,
          stride == 1 ? inRow
                      : inRow % phaseWidth * stride + inRow / phaseWidth};
}

static int64_t countTaps(const Gemm &gemm) {
  return gemm.windowAxes[0].taps * gemm.windowAxes[1].taps;
}

Records::Records(const std::optional<InnerLayer> &expansion,
                 const InnerLayer &depthwise)
    : count(divideCeilSigned(depthwise.gemm.columns, channels)) {
  if (expansion) {
    rounds = divideCeilSigned(expansion->gemm.getDepth(), mmaDepth);
    firstTaps = rounds + 1 + expansion->operands.extras.size();
  }
  firstConstants = firstTaps + divideCeilSigned(countTaps(depthwise.gemm), 4);
  numQuads = firstConstants + 1 + depthwise.operands.extras.size();
}

Int Records::locate(int64_t quad, Int lane) const {
  return (quad < rounds
              ? lane + quad * warpLanes
              : lane % 4 + (rounds * warpLanes + (quad - rounds) * 4)) *
         chunkBytes;
}

std::vector<char> cuda::packRecords(const std::optional<InnerLayer> &expansion,
                                    const InnerLayer &depthwise) {
  Records records(expansion, depthwise);
  std::vector<char> packed(records.count * records.getBytes());
  const Gemm &filter = depthwise.gemm;
  for (int64_t channel : llvm::seq(filter.columns)) {
    // It is the `own`th channel of the lanes with this `t`.
    int64_t t = channel % Records::channels / 4, own = channel % 4;
    auto locate = [&](int64_t quad, int64_t lane, int64_t word) {
      return &packed[channel / Records::channels * records.getBytes() +
                     *records.locate(quad, lane).getConstant() + 4 * word];
    };
    auto putConstants = [&](const InnerLayer &layer, int64_t quad) {
      if (!layer.gemm.corrections.empty())
        std::memcpy(locate(quad, t, own), &layer.gemm.corrections[channel], 4);
      for (const auto &[index, words] : layer.operands.columnExtras)
        std::memcpy(locate(quad + 1 + index, t, own), &words[channel], 4);
    };
    putConstants(depthwise, records.firstConstants);
    int64_t inTap =
        filter.bundleColumns == 0 ? channel : channel % filter.bundleColumns;
    for (int64_t tap : llvm::seq(countTaps(filter)))
      locate(records.firstTaps + tap / 4, t, tap % 4)[own] =
          filter.weights[channel * filter.getDepth() + tap * filter.tapBytes +
                         inTap];
    if (!expansion)
      continue;
    putConstants(*expansion, records.rounds);
    int64_t depth = expansion->gemm.getDepth(), column = 2 * t + own % 2;
    for (int64_t k = 0; k < depth; k += 4)
      std::copy_n(&expansion->gemm.weights[channel * depth + k], 4,
                  locate(k / mmaDepth, 4 * column + k % chunkBytes / 4,
                         own / 2 * 2 + k % mmaDepth / chunkBytes));
  }
  return packed;
}
