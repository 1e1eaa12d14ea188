// Fake quantization of tensors that are on a GPU.

#ifndef QFUSE_TARGET_CUDA_DEVICEFAKEQUANTIZER_H
#define QFUSE_TARGET_CUDA_DEVICEFAKEQUANTIZER_H

#include "qfuse/Codegen/FakeQuantizeKernel.h"
#include "qfuse/Numerics/FakeQuantize.h"
#include "qfuse/Runtime/Kernel.h"

#include <map>

namespace qfuse {

/// Compiles each variant when it is first needed. Throws `runtime::Error`.
class DeviceFakeQuantizer {
public:
  explicit DeviceFakeQuantizer(
      runtime::SessionOptions options = {runtime::Device::Gpu})
      : options(std::move(options)) {}

  /// Queues `job`, whose addresses are those of the device with this ordinal,
  /// on `stream`. The gradients of its grid are summed in no particular order.
  void run(const numerics::FakeQuantization &job, int ordinal,
           uintptr_t stream);

private:
  runtime::SessionOptions options;
  std::map<std::pair<int, cuda::FakeQuantizeVariant>, runtime::Kernel> kernels;
};

} // namespace qfuse

#endif // QFUSE_TARGET_CUDA_DEVICEFAKEQUANTIZER_H
