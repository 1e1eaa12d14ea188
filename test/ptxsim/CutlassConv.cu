// CUTLASS's int8 convolution: the peer that ptxsim must run exactly and that
// our kernels are measured against. For sm_89 it is in FP8. The benchmarks
// define the macros below.

#ifndef BLOCK_ROWS
#define BLOCK_ROWS 128
#define BLOCK_COLUMNS 128
#define DEPTH 64
#define WARP_ROWS 64
#define WARP_COLUMNS 64
#define STORE_WIDTH 16
#define LOAD_WIDTH 16
#define ALGORITHM kOptimized
#endif

#include "CutlassConv.h"

#include <cutlass/conv/kernel/default_conv2d_fprop.h>
#include <cutlass/epilogue/thread/linear_combination_relu.h>

using cutlass::gemm::GemmShape;
using Layout = cutlass::layout::TensorNHWC;
using Swizzle = cutlass::gemm::threadblock::GemmIdentityThreadblockSwizzle<>;
using BlockShape = GemmShape<BLOCK_ROWS, BLOCK_COLUMNS, DEPTH>;

#if __CUDA_ARCH_LIST__ == 890
using Code = cutlass::float_e4m3_t;
using Sum = float;
using Multiply = cutlass::arch::OpMultiplyAdd;
#else
using Code = int8_t;
using Sum = int32_t;
using Multiply = cutlass::arch::OpMultiplyAddSaturate;
#endif

#if __CUDA_ARCH_LIST__ >= 800
using Arch = std::conditional_t<__CUDA_ARCH_LIST__ == 890, cutlass::arch::Sm89,
                                cutlass::arch::Sm80>;
using MmaShape = GemmShape<16, 8, 32>;
constexpr int stages = 3;
#else
using Arch = cutlass::arch::Sm75;
using MmaShape = GemmShape<8, 8, 16>;
constexpr int stages = 2;
#endif

using Conv = cutlass::conv::kernel::DefaultConv2dFprop<
    Code, Layout, Code, Layout, Code, Layout, Sum,
    cutlass::arch::OpClassTensorOp, Arch, BlockShape,
    GemmShape<WARP_ROWS, WARP_COLUMNS, DEPTH>, MmaShape,
    cutlass::epilogue::thread::LinearCombinationRelu<Code, STORE_WIDTH, Sum,
                                                     float>,
    Swizzle, stages, Multiply, cutlass::conv::IteratorAlgorithm::ALGORITHM,
    cutlass::conv::StrideSupport::kUnity, LOAD_WIDTH, LOAD_WIDTH>::Kernel;

extern "C" __global__ void cutlassConv(Conv::Params params) {
  extern __shared__ int4 storage[];
  Conv()(params, *reinterpret_cast<Conv::SharedStorage *>(storage));
}

/// One thread runs CUTLASS's own constructor of `Params`. Doing so on the
/// device means that PTX is all that this file has to be compiled to.
extern "C" __global__ void cutlassConvSetUp(qfuse::ConvLaunch *launch,
                                            const qfuse::ConvProblem *problem,
                                            Code *input, Code *filters,
                                            Code *bias, Code *output) {
  const qfuse::ConvProblem p = *problem;
  cutlass::conv::Conv2dProblemSize size(
      p.batch, p.height, p.width, p.inChannels, p.outChannels, p.filterSize,
      p.filterSize, p.outputSize(p.height), p.outputSize(p.width), p.padding,
      p.padding, p.stride, p.stride, p.dilation, p.dilation,
      cutlass::conv::Mode::kCrossCorrelation);
  Conv::Arguments arguments(
      size, {input, Layout::packed(size.activation_extent())},
      {filters, Layout::packed(size.filter_extent())}, {bias, Layout(0, 0, 0)},
      {output, Layout::packed(size.output_extent())}, {p.scale, 1.0F});
  static_assert(sizeof(Conv::Params) <= sizeof launch->parameters);
  auto *params = new (launch->parameters) Conv::Params(arguments);
  dim3 grid = Swizzle::get_grid_shape(params->grid_tiled_shape);
  launch->grid[0] = grid.x;
  launch->grid[1] = grid.y;
  launch->grid[2] = grid.z;
  launch->threads = Conv::kThreadCount;
  launch->sharedBytes = sizeof(Conv::SharedStorage);
  launch->parameterBytes = sizeof(Conv::Params);
}
