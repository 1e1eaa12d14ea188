// Fake quantization on the memory of a framework's tensors.

#include "Bindings.h"
#include "qfuse/Target/CUDA/DeviceFakeQuantizer.h"
#include "llvm/Support/Parallel.h"

#include <nanobind/stl/array.h>

#include <bit>
#include <dlfcn.h>
#include <mutex>

namespace nb = nanobind;
using namespace qfuse;

/// PyTorch's OpenMP threads spin between its ops, so threads of our own would
/// fight them for the cores. Where they exist, they do the work.
static void parallelFor(unsigned threads, size_t count,
                        const std::function<void(size_t)> &work) {
  using Parallel = void(void (*)(void *), void *, unsigned, unsigned);
  static void *library = dlopen("libgomp.so.1", RTLD_LAZY | RTLD_NOLOAD);
  static auto *parallel = reinterpret_cast<Parallel *>(
      library ? dlsym(library, "GOMP_parallel") : nullptr);
  if (!parallel)
    return llvm::parallelFor(0, count, work);
  std::atomic<size_t> next = 0;
  auto drain = [&] {
    for (size_t task = next++; task < count; task = next++)
      work(task);
  };
  parallel([](void *own) { (*static_cast<decltype(drain) *>(own))(); }, &drain,
           threads, 0);
}

/// `device` is the ordinal of a GPU, or -1 for the CPU.
static void fakeQuantize(std::array<uintptr_t, 7> addresses, size_t size,
                         size_t channels, size_t inner, int min, int max,
                         bool isRectified, int device, uintptr_t stream,
                         unsigned threads) {
  auto at = [&](size_t index) {
    return std::bit_cast<float *>(addresses[index]);
  };
  numerics::FakeQuantization job{at(0),
                                 at(1),
                                 at(2),
                                 at(3),
                                 at(4),
                                 at(5),
                                 std::bit_cast<uint8_t *>(addresses[6]),
                                 size,
                                 channels,
                                 inner,
                                 static_cast<float>(min),
                                 static_cast<float>(max),
                                 isRectified};
  if (device < 0)
    return numerics::run(job, std::bind_front(parallelFor, threads));
  // Never destroyed, since the driver may be gone by then.
  static auto *quantizer = new DeviceFakeQuantizer();
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  quantizer->run(job, device, stream);
}

void qfuse::bindTraining(nb::module_ &module) {
  module.def("fake_quantize", fakeQuantize,
             nb::call_guard<nb::gil_scoped_release>());
}
