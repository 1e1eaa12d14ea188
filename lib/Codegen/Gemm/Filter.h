// Constant weights as the columns of a matrix product.

#ifndef QFUSE_LIB_CODEGEN_GEMM_FILTER_H
#define QFUSE_LIB_CODEGEN_GEMM_FILTER_H

#include "Gemm.h"

namespace qfuse::cuda {

/// Where a constant has the weight of each product, in row-major elements.
struct Filter {
  mlir::Value constant;
  int64_t offset = 0;
  /// The last two are within a group.
  Dimension groups{1, 0}, outputs, inputs;
  std::array<Dimension, 2> taps{{{1, 0}, {1, 0}}};
};

/// Where a column of B has it, in elements of its depth.
struct ColumnLayout {
  /// So many adjacent groups share their taps, each with its own channels.
  int64_t joinedGroups = 1;
  int64_t offset = 0;
  std::array<int64_t, 2> tapStrides{};
};

/// Sets the weights of `gemm`, and for codes their element, their zero points
/// and its zero-point corrections. Where the layout has no weight, a column
/// holds its zero point.
void setWeights(Gemm &gemm, const Filter &filter, const ColumnLayout &layout);

} // namespace qfuse::cuda

#endif // QFUSE_LIB_CODEGEN_GEMM_FILTER_H
