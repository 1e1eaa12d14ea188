// Constant weights as the columns of a matrix product.

#ifndef QFUSE_LIB_CODEGEN_GEMM_FILTER_H
#define QFUSE_LIB_CODEGEN_GEMM_FILTER_H

#include "Gemm.h"

namespace qfuse::cuda {

/// The layout of a layer's constant weight. Offsets and strides count row-major
/// elements.
struct Filter {
  mlir::Value constant;
  int64_t offset = 0;
  /// `outputs` and `inputs` are the channels within one group.
  Dimension groups{1, 0}, outputs, inputs;
  std::array<Dimension, 2> taps{{{1, 0}, {1, 0}}};
};

/// The layout of the same weights in a column of B. Offsets and strides count
/// elements of the depth.
struct ColumnLayout {
  /// So many adjacent groups share their taps, each with its own channels.
  int64_t joinedGroups = 1;
  int64_t offset = 0;
  std::array<int64_t, 2> tapStrides{};
};

/// Sets the weights of `gemm`. For codes, it also sets their element type,
/// their zero points and the zero-point corrections. Where `layout` has no
/// weight, a column holds its zero point.
void setWeights(Gemm &gemm, const Filter &filter, const ColumnLayout &layout);

} // namespace qfuse::cuda

#endif // QFUSE_LIB_CODEGEN_GEMM_FILTER_H
