// What the entry points of the driver API share.

#ifndef QFUSE_TOOLS_PTXSIM_API_H
#define QFUSE_TOOLS_PTXSIM_API_H

#include "CudaApi.h"
#include "GlobalMemory.h"
#include "Ordering.h"

#include <functional>
#include <mutex>

// NOLINTBEGIN(readability-identifier-naming): the names are the driver's.
struct CUctx_st {
  int ordinal = 0, retained = 0;
};

#pragma GCC visibility push(default)
extern "C" {
// These declarations make a definition with another signature an error.
#define QFUSE_DECLARE(name, symbol, ...) Result symbol(__VA_ARGS__);
using namespace qfuse::runtime::cuda;
QFUSE_CUDA_ENTRY_POINTS(QFUSE_DECLARE)
#undef QFUSE_DECLARE
LaunchWithFunction cuLaunchKernelEx;
LastErrorFunction ptxsimLastError;
LastCountersFunction ptxsimLastCounters;
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)

namespace qfuse::ptxsim {

/// The simulated cards share one address space, as real ones do.
struct Machine {
  static constexpr int numDevices = 2;

  std::mutex mutex;
  CUctx_st contexts[numDevices] = {{0}, {1}};
  GlobalMemory memory;
  Hazards hazards;
  /// The card of each allocation, by `GlobalMemory::getAllocation`.
  std::map<uint64_t, int> owners;
  /// The work that the host has waited for.
  Clock host;
};
extern Machine machine;

Result failWith(Result result, std::string message);
/// Runs the body of a call that needs a context. An `Error` gives `onError`.
Result inContext(Result onError, const std::function<void()> &body);

/// Notes that work at `now` on the current card uses the memory at `address`.
void access(DevicePointer address, const Clock &now, bool writes);

/// An operation on a stream. Its argument is the stream's clock.
using Work = std::function<void(Clock &)>;
/// Runs `work`, or adds it to the graph that `stream` is capturing.
void submit(StreamHandle stream, Work work);
/// Throws if `stream` is capturing, and else has the host wait for it.
void synchronize(StreamHandle stream);
void synchronizeAll();
/// Throws if a capture forbids this thread the calls that may wait.
void refuseWhileCapturing(std::string_view action);

} // namespace qfuse::ptxsim

#endif // QFUSE_TOOLS_PTXSIM_API_H
