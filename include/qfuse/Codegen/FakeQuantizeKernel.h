// Fake quantization on a GPU, for tensors of any size.

#ifndef QFUSE_CODEGEN_FAKEQUANTIZEKERNEL_H
#define QFUSE_CODEGEN_FAKEQUANTIZEKERNEL_H

#include "mlir/IR/BuiltinOps.h"

namespace qfuse::cuda {

/// What a kernel is specialised to. Its 64-bit parameters are the other fields
/// of `numerics::FakeQuantization`, from `input` to `inner`.
struct FakeQuantizeVariant {
  static constexpr int64_t blockElements = 1024;

  bool isBackward, hasMask, isPerChannel, isRectified;
  int32_t min, max;

  auto operator<=>(const FakeQuantizeVariant &) const = default;
};

/// A module as `--convert-qfuse-to-gpu` leaves it, with that one kernel.
mlir::OwningOpRef<mlir::ModuleOp>
buildFakeQuantizeProgram(mlir::MLIRContext *context,
                         FakeQuantizeVariant variant);

} // namespace qfuse::cuda

#endif // QFUSE_CODEGEN_FAKEQUANTIZEKERNEL_H
