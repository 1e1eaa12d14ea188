// The NVIDIA driver or ptxsim, loaded at run time.

#ifndef QFUSE_LIB_RUNTIME_CUDADRIVER_H
#define QFUSE_LIB_RUNTIME_CUDADRIVER_H

#include "CudaApi.h"
#include "Message.h"
#include "qfuse/Runtime/Session.h"

namespace qfuse::runtime::cuda {

/// The entry points of an initialised driver. Its library stays loaded for the
/// life of the process, as NVIDIA's must.
struct CudaDriver {
  static CudaDriver open(const SessionOptions &options);

#define QFUSE_DECLARE(name, symbol, ...) Result (*name)(__VA_ARGS__) = nullptr;
  QFUSE_CUDA_ENTRY_POINTS(QFUSE_DECLARE)
#undef QFUSE_DECLARE

  /// Null if the driver is too old to start a kernel early.
  LaunchWithFunction *launchWith = nullptr;
  /// Null on NVIDIA's driver.
  LastErrorFunction *lastError = nullptr;
  LastCountersFunction *lastCounters = nullptr;

  bool simulated() const { return lastError && lastCounters; }

  /// Why the latest call failed with `result`.
  std::string explain(Result result) const;

  /// Throws "cannot <action>: <reason>" unless `result` is a success.
  template <typename... Parts>
  void check(Result result, const Parts &...action) const {
    if (result != Result::Success)
      fail<DeviceError>("cannot ", action..., ": ", explain(result));
  }
};

} // namespace qfuse::runtime::cuda

#endif // QFUSE_LIB_RUNTIME_CUDADRIVER_H
