// Convolutions and matrix products as one implicit matrix product.

#ifndef QFUSE_LIB_CODEGEN_GEMM_GEMM_H
#define QFUSE_LIB_CODEGEN_GEMM_GEMM_H

#include "BlockWeights.h"
#include "Codegen/Epilogue.h"
#include "qfuse/Kernel/IR/Ops.h"

namespace qfuse::cuda {

class Prologue;

/// Multiplies a matrix A, which is never stored, by a matrix B. A has a row for
/// each output pixel. A *tap* is one position in that pixel's window, and the
/// row holds `tapBytes` of input channels for each tap. B has a column for each
/// output channel. The *depth* is the summed axis, and is counted in bytes.
struct Gemm {
  /// The most taps, over all padded axes, that a row's mask can tell apart.
  static constexpr int64_t maxMaskedTaps = 31;

  /// The layer's input, as a view of bytes.
  View input;
  /// What A and B hold: 8-bit integers, FP8, f16 or f32.
  mlir::Type inputElement, weightElement;
  Dimension batch{1, 0};
  WindowAxes windowAxes;
  /// The bytes that one copy from the input moves: 4, 8 or 16.
  int64_t granule = 0;
  int64_t tapBytes = 0;
  /// If not 0, only the first `liveBytes` of each tap hold channels. The rest
  /// must read as zeros.
  int64_t liveBytes = 0;
  /// The input's zero point, which also stands for padding.
  int32_t zeroPoint = 0;
  /// If given, there is no `input`: the kernel computes these codes itself.
  std::optional<Operands> producer;
  /// If given, `input` has no buffer: each block first computes its rows.
  std::shared_ptr<const Prologue> prologue;

  /// If given, the epilogue gets the largest sum in each of these windows.
  std::optional<WindowAxes> pool;

  /// The number of output channels.
  int64_t columns = 0;
  /// If not 0, each `bundleColumns` columns read their own `tapBytes` channels.
  int64_t bundleColumns = 0;
  /// A constant B: `columns` rows of `getDepth()`.
  std::vector<char> weights;
  /// Or a constant B that is unpacked to A's type.
  std::optional<BlockWeights> blockWeights;
  /// Otherwise B is this view, whose last axes are the columns and the depth.
  std::optional<View> factor;
  /// If B is a view, there is one product for each index of its other axes.
  /// These are the matching dimensions of the input.
  llvm::SmallVector<Dimension> products;
  /// B's zero point for each column; none if they are all zero.
  std::vector<int32_t> weightZeroPoints;
  /// What the input's zero point adds to the sum of each column of a constant
  /// B. It may be empty.
  std::vector<int32_t> corrections;

  /// Whether no input can take a sum beyond `maxSmallInteger`.
  bool hasSmallSums = false;

  bool isInteger() const { return !llvm::isa<mlir::FloatType>(inputElement); }
  bool computesRows() const { return producer || prologue; }
  bool usesTensorCores() const { return !inputElement.isF32(); }
  /// The rows of A in one product.
  int64_t getRows() const {
    return batch.extent * windowAxes[0].count * windowAxes[1].count;
  }
  int64_t getNumProducts() const;
  int64_t countWeightBytes() const {
    return blockWeights ? blockWeights->countBytes() : weights.size();
  }
  int64_t getDepth() const {
    return windowAxes[0].taps * windowAxes[1].taps * tapBytes;
  }
  /// Whether each step of that depth stays within one tap.
  bool isUniform(int64_t stepDepth) const {
    return tapBytes % stepDepth == 0 || tapBytes == getDepth();
  }

  /// Whether asynchronous copies can read the channels, on `axis`, of `input`.
  static bool canRead(const View &input, unsigned axis);

  /// The functions below describe `op` as a product, or report an error on
  /// `op`. `input` must satisfy `canRead`.
  static mlir::FailureOr<Gemm> get(kernel::ConvOp op, const View &input);
  /// The outputs whose coordinates leave the remainder `phase` by the stride.
  static mlir::FailureOr<Gemm> get(kernel::ConvTransposeOp op,
                                   const View &input,
                                   llvm::ArrayRef<int64_t> phase);
  /// `weight` is the view of the second operand, unless that operand is a
  /// constant matrix.
  static mlir::FailureOr<Gemm> get(kernel::MatMulOp op, const View &input,
                                   std::optional<View> weight);
  /// For a convolution that `Patch` accepts.
  static mlir::FailureOr<Gemm> get(kernel::ConvOp op, Operands producer);
};

/// A product that another kernel computes on its way.
struct InnerLayer {
  Gemm gemm;
  Operands operands;
};

} // namespace qfuse::cuda

#endif // QFUSE_LIB_CODEGEN_GEMM_GEMM_H
