// Launches outside any graph.

#include "qfuse/Runtime/Kernel.h"

#include "Context.h"

#include <bit>

namespace qfuse::runtime {

struct Kernel::Impl {
  Impl(const SessionOptions &options, int ordinal)
      : context(cuda::CudaDriver::open(options), ordinal) {}

  cuda::Context context;
  cuda::BoundLaunch bound;
};

Kernel::Kernel(const Engine &engine, const SessionOptions &options, int ordinal)
    : impl(std::make_unique<Impl>(options, ordinal)) {
  cuda::Context &context = impl->context;
  cuda::Context::Scope scope(context);
  const Launch &first = engine.launches.at(0);
  impl->bound = {first,
                 context.function(
                     context.load(engine.modules.at(first.module), engine.arch),
                     first.kernel)};
}
Kernel::Kernel(Kernel &&) noexcept = default;
Kernel::~Kernel() = default;

void Kernel::launch(uint32_t blocks, std::span<const uint64_t> parameters,
                    uintptr_t stream) {
  cuda::Context::Scope scope(impl->context);
  impl->bound.launch.grid[0] = blocks;
  impl->bound.parameters.assign(parameters.begin(), parameters.end());
  impl->context.switchTo(std::bit_cast<cuda::StreamHandle>(stream));
  impl->context.launch(impl->bound);
}

} // namespace qfuse::runtime
