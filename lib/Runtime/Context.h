// One device's primary context, and what has been created in it.

#ifndef QFUSE_LIB_RUNTIME_CONTEXT_H
#define QFUSE_LIB_RUNTIME_CONTEXT_H

#include "CudaDriver.h"

#include <deque>
#include <functional>

namespace qfuse::runtime::cuda {

/// A kernel with everything needed to launch it.
struct BoundLaunch {
  Launch launch;
  FunctionHandle function = nullptr;
  std::vector<DevicePointer> parameters;
};

/// Holds the primary context of a device, which it shares with any
/// other CUDA library in the process, and a stream of its own.
/// What it creates lives as long as it does.
class Context {
public:
  /// Makes the context current on this thread, and restores the caller's
  /// context afterwards. All methods of `Context` need a scope. Within it,
  /// allocating and querying events are allowed even while the caller captures
  /// a graph.
  class Scope {
  public:
    explicit Scope(const Context &context);
    Scope(const Scope &) = delete;
    ~Scope();

  private:
    const CudaDriver &driver;
    CaptureMode mode = CaptureMode::Relaxed;
  };

  explicit Context(const CudaDriver &driver, int ordinal = 0);
  Context(const Context &) = delete;
  ~Context();

  bool simulated() const { return driver.simulated(); }
  const std::string &deviceName() const { return name; }
  /// The device's compute capability: 86 means sm_86.
  uint32_t arch() const { return capability; }

  DevicePointer allocate(uint64_t bytes, std::string_view what);

  /// Sends later copies and replays to the stream `other`, ordered after all
  /// work so far. Without `other`, they go to the context's own stream.
  void switchTo(std::optional<StreamHandle> other = std::nullopt);
  /// Marks the end of the work so far, for `switchTo` and `makeWait`.
  void mark();
  void makeWait(StreamHandle other);
  /// Whether the work goes into a graph that the caller is capturing.
  bool isCapturing() const { return isCapturing(stream); }
  bool isCapturing(StreamHandle other) const;
  /// How many of the marks outside captures the device has yet to reach.
  size_t countPending();

  void copy(DevicePointer to, DevicePointer from, uint64_t bytes,
            std::string_view what);
  /// `bytes` must stay valid until `synchronize` returns.
  void upload(DevicePointer to, std::span<const uint8_t> bytes,
              std::string_view what);
  void download(std::span<uint8_t> bytes, DevicePointer from,
                std::string_view what);
  void synchronize();
  /// Waits for the streams of other libraries too.
  void synchronizeAll() {
    driver.check(driver.ctxSynchronize(), "finish the work on ", name);
  }

  /// Loads the cubin if the device takes it, and the PTX otherwise.
  ModuleHandle load(const Module &module, uint32_t moduleArch);
  FunctionHandle function(ModuleHandle module, const std::string &symbol);
  void allowDynamicShared(const BoundLaunch &bound);

  void launch(const BoundLaunch &bound);
  GraphExecHandle capture(std::span<const BoundLaunch> launches);
  void replay(GraphExecHandle graph);
  /// The median microseconds of `repeats` replays, after a few to warm up.
  double time(GraphExecHandle graph, unsigned repeats);
  /// Runs one kernel to its end.
  LaunchProfile measure(const BoundLaunch &bound);

private:
  EventHandle createEvent(unsigned flags);
  void record(size_t event);
  double microsecondsAfter(size_t event);
  void release();

  template <typename Handle>
  Handle own(Handle handle, Result (*destroy)(Handle)) {
    destructors.emplace_back([=] { destroy(handle); });
    return handle;
  }

  CudaDriver driver;
  int device = 0;
  std::string name;
  uint32_t capability = 0;
  ContextHandle context = nullptr;
  StreamHandle ownStream = nullptr, stream = nullptr;
  EventHandle marked = nullptr;
  /// One for each pending mark, oldest first, and those that are free again.
  std::deque<EventHandle> pending;
  std::vector<EventHandle> spare;
  /// For timing.
  std::vector<EventHandle> events;
  std::vector<std::function<void()>> destructors;
};

} // namespace qfuse::runtime::cuda

#endif // QFUSE_LIB_RUNTIME_CONTEXT_H
