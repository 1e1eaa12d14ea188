// Runs an engine on a GPU or on the PTX simulator.

#ifndef QFUSE_RUNTIME_SESSION_H
#define QFUSE_RUNTIME_SESSION_H

#include "qfuse/Runtime/Engine.h"
#include "qfuse/Runtime/Profile.h"

#include <memory>

namespace qfuse::runtime {

enum class Device {
  /// The simulator if there is no NVIDIA driver or no card, and else a GPU. A
  /// driver that fails to start is an error.
  Auto,
  Gpu,
  Simulator,
};

/// Reads "auto", "gpu" or "sim".
std::optional<Device> parseDevice(std::string_view name);

struct SessionOptions {
  Device device = Device::Auto;
  /// The path of libptxsim.so. If empty, it is looked for beside the program or
  /// library that holds the runtime, then in `../lib` from there.
  std::filesystem::path simulator;
  /// The index of the card, as the driver counts.
  int ordinal = 0;
};

/// A dense row-major array that the caller owns.
struct Input {
  /// May be empty if the engine has one input.
  std::string name;
  DType dtype = DType::F32;
  std::vector<int64_t> shape;
  std::span<const uint8_t> data;
  /// If not 0, the array is at this address of the device instead.
  uint64_t deviceAddress = 0;
};

struct Output {
  std::string name;
  DType dtype = DType::F32;
  std::vector<int64_t> shape;
  std::vector<uint8_t> data;
};

/// How one launch differs between two devices.
struct LaunchCheck {
  std::string kernel, label;
  /// Counts of 4-byte words. `written` counts those that either device changed,
  /// and `different` those that differ. `wrong` counts those that differ by
  /// more than approximate instructions explain.
  uint64_t written = 0, different = 0, wrong = 0;
};

/// An engine loaded on a device. Any thread may use a session, one at a time.
/// Every failure is an `Error`.
class Session {
public:
  /// Loads the code and the weights. `engine` need not outlive the session.
  explicit Session(const Engine &engine, const SessionOptions &options = {});
  Session(Session &&) noexcept;
  Session &operator=(Session &&) noexcept;
  ~Session();

  /// The `deviceName` that a session with these options would have.
  static std::string findDevice(const SessionOptions &options);
  /// The card that holds `address`.
  static int findOrdinal(const SessionOptions &options, uint64_t address);

  bool simulated() const;
  /// The card's name as the driver gives it, or "ptxsim".
  const std::string &deviceName() const;
  /// The engine's first plan has the number 0.
  const std::vector<Tensor> &inputs(size_t plan = 0) const;
  const std::vector<Tensor> &outputs(size_t plan = 0) const;
  size_t countLaunches(size_t plan = 0) const;
  /// The number of the plan that runs for inputs of these names and shapes. A
  /// batch that is smaller than a compiled one gets a number after those of the
  /// engine's own plans.
  size_t findPlan(std::span<const Input> inputs) const;

  /// Waits for all that any library in this process has queued on the device.
  void awaitDevice();

  /// Runs one inference as one CUDA graph and returns the outputs in the
  /// engine's order. With `profile`, it launches the kernels one by one instead
  /// and measures each.
  std::vector<Output> run(std::span<const Input> inputs,
                          Profile *profile = nullptr);

  /// Runs each launch both here and on `reference`, which is a session of the
  /// same engine, and compares the results. Each launch starts from the memory
  /// that earlier launches have left in `reference`.
  std::vector<LaunchCheck> check(std::span<const Input> inputs,
                                 Session &reference);

  /// Queues one inference on `stream`, which is a `CUstream`, and returns at
  /// once. The outputs go to the device addresses in `outputs`. Kernels read
  /// and write the arrays in place where they can.
  ///
  /// Inferences run in the order of their calls, whatever their streams. All
  /// arrays must live until `countPending` says that the inference is done.
  /// Returns true if the inference joined a graph that the caller is capturing
  /// on `stream`.
  bool enqueue(std::span<const Input> inputs, std::span<const Input> outputs,
               uintptr_t stream);
  /// The number of queued inferences that have not finished. Captured ones do
  /// not count.
  size_t countPending();
  /// Waits until `countPending` is 0.
  void wait();
  /// Has later work on `stream` wait for the inferences queued so far.
  void makeWait(uintptr_t stream);
  /// Allocates device memory for an inference on `stream`, and returns its
  /// address. The memory lives as long as the pointer does. Dropping the
  /// pointer waits for nothing.
  std::shared_ptr<const uint64_t> allocate(uint64_t bytes,
                                           uintptr_t stream = 0);
  /// Waits for the queued inferences, and then copies device memory to the
  /// host.
  void read(uint64_t address, std::span<uint8_t> bytes);

  /// The median time of each launch in microseconds, when it is repeated on
  /// random data. Throws on the simulator.
  std::vector<double> timeLaunches();
  /// The median time of an inference on the GPU, in microseconds and without
  /// copies. The graph is replayed `repeats` times, from 1 to 100,000. Each
  /// replay starts from what the one before has left in the arena. Throws on
  /// the simulator.
  double time(std::span<const Input> inputs, unsigned repeats);

private:
  class Impl;
  std::shared_ptr<Impl> impl;
};

} // namespace qfuse::runtime

#endif // QFUSE_RUNTIME_SESSION_H
