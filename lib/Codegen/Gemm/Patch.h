// The rows of a first layer, from a piece of the image that the block computes.

#ifndef QFUSE_LIB_CODEGEN_GEMM_PATCH_H
#define QFUSE_LIB_CODEGEN_GEMM_PATCH_H

#include "ALoader.h"

namespace qfuse::cuda {

/// A block has 8 by 16 output pixels. It runs the input's producer, as a rule
/// the model's first quantizer, on the pixels under their windows, and keeps
/// each as one word of shared memory. A word of a fragment is then one tap, so
/// A is read from there without being copied.
class Patch final : public ALoader {
public:
  static constexpr int64_t height = 8, width = 16, rows = height * width;

  /// Whether `conv` has so few channels and so small a window that this pays.
  static bool accepts(kernel::ConvOp conv);
  static int64_t countTiles(const Gemm &gemm);
  static int64_t countPixels(const Gemm &gemm);

  explicit Patch(const GemmBlock &block);

  int64_t getResidentBytes() const override;
  void fill() override;
  Values loadFragments(int64_t step, int64_t round,
                       int64_t stageOffset) override;
  Row locate(Int row) override;

private:
  /// The first output pixel.
  Int image, top, left;
  mlir::Value fragments;
};

} // namespace qfuse::cuda

#endif // QFUSE_LIB_CODEGEN_GEMM_PATCH_H
