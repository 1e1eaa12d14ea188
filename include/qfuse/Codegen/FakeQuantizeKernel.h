// Fake quantization on a GPU, for tensors of any size.

#ifndef QFUSE_CODEGEN_FAKEQUANTIZEKERNEL_H
#define QFUSE_CODEGEN_FAKEQUANTIZEKERNEL_H

#include "mlir/IR/BuiltinOps.h"

namespace qfuse::cuda {

/// The settings that are compiled into a kernel. The kernel takes the other
/// fields of `numerics::FakeQuantization`, from `input` to `inner`, as 64-bit
/// parameters.
struct FakeQuantizeVariant {
  static constexpr int64_t blockElements = 1024;

  bool isBackward, hasMask, isPerChannel, isRectified;
  int32_t min, max;

  auto operator<=>(const FakeQuantizeVariant &) const = default;
};

/// A module like the result of `--convert-qfuse-to-gpu`, which holds the one
/// kernel for `variant`.
mlir::OwningOpRef<mlir::ModuleOp>
buildFakeQuantizeProgram(mlir::MLIRContext *context,
                         FakeQuantizeVariant variant);

} // namespace qfuse::cuda

#endif // QFUSE_CODEGEN_FAKEQUANTIZEKERNEL_H
