// Compiles and launches the kernels of fake quantization.

#include "qfuse/Target/CUDA/DeviceFakeQuantizer.h"

#include "Assemble.h"

#include <bit>

using namespace mlir;
using namespace qfuse;
using cuda::FakeQuantizeVariant;

/// The driver assembles this PTX for any later card too.
static runtime::Engine compile(FakeQuantizeVariant variant) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  EngineInfo info;
  FailureOr<runtime::Engine> engine = cuda::assembleEngine(
      *cuda::buildFakeQuantizeProgram(&context, variant),
      *cuda::Architecture::find("sm_75", UnknownLoc::get(&context)),
      /*ptxas=*/"", info);
  if (failed(engine))
    throw runtime::Error("cannot compile the kernel of fake quantization");
  return std::move(*engine);
}

void DeviceFakeQuantizer::run(const numerics::FakeQuantization &job,
                              int ordinal, uintptr_t stream) {
  if (job.size == 0)
    return;
  if (job.size > INT32_MAX - FakeQuantizeVariant::blockElements)
    throw runtime::Error("a GPU quantizes at most 2^31 - 1025 values at once");
  FakeQuantizeVariant variant{job.gradient != nullptr,
                              job.mask && !job.gridGradients,
                              job.channels > 1,
                              job.isRectified,
                              static_cast<int32_t>(job.min),
                              static_cast<int32_t>(job.max)};
  std::pair key(ordinal, variant);
  if (!kernels.contains(key))
    kernels.try_emplace(key, compile(variant), options, ordinal);
  auto address = [](const void *pointer) {
    return std::bit_cast<uint64_t>(pointer);
  };
  uint64_t parameters[] = {address(job.input),
                           address(job.gradient),
                           address(job.result),
                           address(job.scales),
                           address(job.zeroPoints),
                           address(job.gridGradients),
                           address(job.mask),
                           job.size,
                           job.channels,
                           job.inner};
  kernels.at(key).launch(
      llvm::divideCeil(job.size, FakeQuantizeVariant::blockElements),
      parameters, stream);
}
