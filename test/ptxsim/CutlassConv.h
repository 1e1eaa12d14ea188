// How the host describes a problem to the kernels of CutlassConv.cu.

#ifndef QFUSE_TEST_PTXSIM_CUTLASSCONV_H
#define QFUSE_TEST_PTXSIM_CUTLASSCONV_H

#include <cstdint>

namespace qfuse {

/// An int8 convolution from NHWC to NHWC with KRSC filters, which computes
/// `saturate(round(relu(scale * sum + bias[k])))`. Both channel counts must be
/// multiples of the kernel's access widths.
struct ConvProblem {
  int32_t batch, height, width, inChannels, outChannels;
  int32_t filterSize, padding, stride, dilation;
  float scale;

  constexpr int32_t outputSize(int32_t inputSize) const {
    return (inputSize + 2 * padding - dilation * (filterSize - 1) - 1) /
               stride +
           1;
  }
};

/// What `cutlassConvSetUp` works out for a launch of `cutlassConv`.
struct ConvLaunch {
  uint32_t grid[3], threads, sharedBytes, parameterBytes;
  uint64_t parameters[64];
};

} // namespace qfuse

#endif // QFUSE_TEST_PTXSIM_CUTLASSCONV_H
