// Launches PTX on the simulator, through the runtime's own use of the driver
// API.

#ifndef QFUSE_TEST_PTXSIM_SIMULATOR_H
#define QFUSE_TEST_PTXSIM_SIMULATOR_H

#include "../Runtime/ErrorOf.h"
#include "Context.h"

namespace qfuse::runtime {

/// With PTXSIM_TESTS_ON_GPU set, a GPU takes the simulator's place, so that
/// hardware can confirm the results that the tests expect.
class Simulator {
public:
  Simulator();

  cuda::DevicePointer allocate(size_t bytes) {
    return context.allocate(bytes, "a test");
  }

  template <typename T>
  cuda::DevicePointer upload(const std::vector<T> &values) {
    size_t bytes = values.size() * sizeof(T);
    cuda::DevicePointer pointer = allocate(bytes);
    context.upload(pointer,
                   {reinterpret_cast<const uint8_t *>(values.data()), bytes},
                   "values");
    context.synchronize();
    return pointer;
  }

  template <typename T>
  std::vector<T> download(cuda::DevicePointer pointer, size_t count) {
    std::vector<T> values(count);
    context.download(
        {reinterpret_cast<uint8_t *>(values.data()), count * sizeof(T)},
        pointer, "values");
    context.synchronize();
    return values;
  }

  Counters launch(const std::string &ptx, const Launch &launch,
                  const std::vector<cuda::DevicePointer> &parameters);

private:
  cuda::Context context;
  cuda::Context::Scope scope;
};

/// A file that the build has compiled with nvcc.
std::string compiledPtx(const std::string &name);

/// A few lines of PTX, which start at line 2 of their kernel. They have
///
///     %t          the thread's index
///     %in         the address of `input`
///     %unwritten  the address of 256 bytes that nothing has written
///     %s          the address of 4096 bytes of shared memory
///     %own        %s + 16 %t
///     %d, %a, %b, %c, %r<16>, %rd<4>, %h<4>, %p, %q   free registers
///
/// and each thread's %d, which starts as 0, is the result.
struct Snippet {
  struct Result {
    std::vector<uint32_t> values;
    /// Less what the frame around the lines counts.
    Counters counters;
  };

  std::string lines;
  uint32_t threads = 32, blocks = 1;
  std::vector<uint32_t> input = std::vector<uint32_t>(1024);
  bool startsEarly = false;

  Result run() const;
  std::string error() const {
    return errorOf([&] { run(); });
  }
};

} // namespace qfuse::runtime

#endif // QFUSE_TEST_PTXSIM_SIMULATOR_H
