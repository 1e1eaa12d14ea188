// Every call that the runtime makes to the CUDA driver.

#include "Context.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace qfuse::runtime::cuda {

Context::Scope::Scope(const Context &context) : driver(context.driver) {
  driver.check(driver.ctxPushCurrent(context.context), "enter the context");
  driver.exchangeCaptureMode(&mode);
}

Context::Scope::~Scope() {
  driver.exchangeCaptureMode(&mode);
  ContextHandle popped = nullptr;
  driver.ctxPopCurrent(&popped);
}

Context::Context(const CudaDriver &driver, int ordinal) : driver(driver) {
  driver.check(driver.deviceGet(&device, ordinal), "open device ", ordinal);
  std::array<char, 256> text{};
  driver.check(driver.deviceGetName(text.data(), text.size() - 1, device),
               "read the device's name");
  name = text.data();
  for (DeviceAttribute digit :
       {DeviceAttribute::Major, DeviceAttribute::Minor}) {
    int value = 0;
    driver.check(driver.deviceGetAttribute(&value, digit, device),
                 "read the compute capability of ", name);
    capability = capability * 10 + value;
  }

  driver.check(driver.primaryCtxRetain(&context, device), "use ", name);
  try {
    Scope scope(*this);
    driver.check(driver.streamCreate(&stream, streamNonBlocking),
                 "create a stream");
    ownStream = own(stream, driver.streamDestroy);
  } catch (...) {
    release();
    throw;
  }
}

Context::~Context() { release(); }

void Context::release() {
  if (driver.ctxPushCurrent(context) == Result::Success) {
    CaptureMode mode = CaptureMode::Relaxed;
    driver.exchangeCaptureMode(&mode);
    if (marked)
      driver.streamWaitEvent(ownStream, marked, 0);
    if (ownStream)
      driver.streamSynchronize(ownStream);
    for (; !destructors.empty(); destructors.pop_back())
      destructors.back()();
    driver.exchangeCaptureMode(&mode);
    driver.ctxPopCurrent(&context);
  }
  driver.primaryCtxRelease(device);
}

DevicePointer Context::allocate(uint64_t bytes, std::string_view what) {
  DevicePointer pointer = 0;
  // The driver refuses an allocation of no bytes.
  driver.check(driver.memAlloc(&pointer, std::max<uint64_t>(bytes, 1)),
               "allocate ", bytes, " bytes for ", what, " on ", name);
  return own(pointer, driver.memFree);
}

void Context::switchTo(std::optional<StreamHandle> other) {
  makeWait(other.value_or(ownStream));
  stream = other.value_or(ownStream);
}

bool Context::isCapturing(StreamHandle other) const {
  CaptureStatus status = CaptureStatus::None;
  driver.check(driver.streamIsCapturing(other, &status), "use the stream");
  return status != CaptureStatus::None;
}

EventHandle Context::createEvent(unsigned flags) {
  EventHandle event = nullptr;
  driver.check(driver.eventCreate(&event, flags), "create an event");
  return own(event, driver.eventDestroy);
}

void Context::mark() {
  bool captures = isCapturing();
  if (!captures) {
    countPending();
    if (spare.empty())
      spare.push_back(createEvent(eventWithoutTiming));
    driver.check(driver.eventRecord(spare.back(), stream, 0),
                 "record an event");
    pending.push_back(spare.back());
    spare.pop_back();
  }
  if (!marked)
    marked = createEvent(eventWithoutTiming);
  driver.check(driver.eventRecord(marked, stream, captures ? eventExternal : 0),
               "record an event");
}

size_t Context::countPending() {
  for (; !pending.empty(); pending.pop_front()) {
    Result result = driver.eventQuery(pending.front());
    if (result == Result::NotReady)
      break;
    driver.check(result, "finish the work on ", name);
    spare.push_back(pending.front());
  }
  return pending.size();
}

void Context::makeWait(StreamHandle other) {
  bool captures = isCapturing(other);
  // A graph must wait for whatever runs between its replays.
  if (captures && !marked)
    marked = createEvent(eventWithoutTiming);
  if (marked)
    driver.check(
        driver.streamWaitEvent(other, marked, captures ? eventExternal : 0),
        "have a stream wait for the last inference");
}

void Context::copy(DevicePointer to, DevicePointer from, uint64_t bytes,
                   std::string_view what) {
  driver.check(driver.memcpyDtoDAsync(to, from, bytes, stream), "copy ", what);
}

void Context::upload(DevicePointer to, std::span<const uint8_t> bytes,
                     std::string_view what) {
  if (!bytes.empty())
    driver.check(driver.memcpyHtoDAsync(to, bytes.data(), bytes.size(), stream),
                 "upload ", what);
}

void Context::download(std::span<uint8_t> bytes, DevicePointer from,
                       std::string_view what) {
  if (!bytes.empty())
    driver.check(
        driver.memcpyDtoHAsync(bytes.data(), from, bytes.size(), stream),
        "download ", what);
}

void Context::synchronize() {
  driver.check(driver.streamSynchronize(stream), "finish the work on ", name);
}

ModuleHandle Context::load(const Module &module, uint32_t moduleArch) {
  ModuleHandle handle = nullptr;
  // A cubin runs on later minor revisions of its own major revision only. Even
  // then, a driver that is older than the assembler may refuse it.
  bool cubinFits = !module.cubin.empty() && moduleArch <= capability &&
                   moduleArch / 10 == capability / 10;
  if (cubinFits && driver.moduleLoadDataEx(&handle, module.cubin.data(), 0,
                                           nullptr, nullptr) == Result::Success)
    return own(handle, driver.moduleUnload);

  std::array<char, 4096> log{};
  JitOption options[] = {JitOption::ErrorLog, JitOption::ErrorLogBytes};
  void *values[] = {log.data(), std::bit_cast<void *>(log.size() - 1)};
  Result result = driver.moduleLoadDataEx(&handle, module.ptx.c_str(),
                                          std::size(options), options, values);
  if (result != Result::Success)
    fail<DeviceError>("cannot load the engine's PTX: ", driver.explain(result),
                      log[0] ? "\n" : "", log.data());
  return own(handle, driver.moduleUnload);
}

FunctionHandle Context::function(ModuleHandle module,
                                 const std::string &symbol) {
  FunctionHandle handle = nullptr;
  driver.check(driver.moduleGetFunction(&handle, module, symbol.c_str()),
               "find kernel '", symbol, "'");
  return handle;
}

void Context::allowDynamicShared(const BoundLaunch &bound) {
  uint32_t bytes = bound.launch.dynamicSharedBytes;
  driver.check(driver.funcSetAttribute(bound.function,
                                       FunctionAttribute::MaxDynamicSharedBytes,
                                       static_cast<int>(bytes)),
               "give kernel '", bound.launch.kernel, "' ", bytes,
               " bytes of shared memory on ", name);
}

void Context::launch(const BoundLaunch &bound) {
  // One buffer with its size: given a list of pointers instead, the driver
  // would read past its end if the kernel declared more parameters.
  size_t bytes = bound.parameters.size() * sizeof(DevicePointer);
  void *extra[] = {std::bit_cast<void *>(LaunchKey::Buffer),
                   const_cast<DevicePointer *>(bound.parameters.data()),
                   std::bit_cast<void *>(LaunchKey::BufferBytes), &bytes,
                   std::bit_cast<void *>(LaunchKey::End)};
  const Launch &l = bound.launch;
  LaunchAttribute early{LaunchAttribute::Id::StartsEarly, {1}};
  LaunchConfig config{{l.grid[0], l.grid[1], l.grid[2]},
                      {l.block[0], l.block[1], l.block[2]},
                      l.dynamicSharedBytes,
                      stream,
                      &early,
                      1};
  void **parameters = bytes ? extra : nullptr;
  driver.check(
      l.startsEarly && driver.launchWith
          ? driver.launchWith(&config, bound.function, nullptr, parameters)
          : driver.launchKernel(bound.function, l.grid[0], l.grid[1], l.grid[2],
                                l.block[0], l.block[1], l.block[2],
                                l.dynamicSharedBytes, stream, nullptr,
                                parameters),
      "run '", l.label.empty() ? l.kernel : l.label, "'");
}

GraphExecHandle Context::capture(std::span<const BoundLaunch> launches) {
  // Another library's stream may be one that cannot be captured.
  StreamHandle previous = std::exchange(stream, ownStream);
  driver.check(driver.streamBeginCapture(stream, CaptureMode::ThreadLocal),
               "begin a CUDA graph");
  GraphHandle graph = nullptr;
  auto endCapture = [&] {
    Result result =
        driver.streamEndCapture(std::exchange(stream, previous), &graph);
    if (result == Result::Success)
      own(graph, driver.graphDestroy);
    return result;
  };
  try {
    for (const BoundLaunch &bound : launches)
      launch(bound);
  } catch (...) {
    endCapture();
    throw;
  }
  driver.check(endCapture(), "finish the CUDA graph");
  GraphExecHandle executable = nullptr;
  driver.check(driver.graphInstantiate(&executable, graph, 0),
               "instantiate the CUDA graph");
  return own(executable, driver.graphExecDestroy);
}

void Context::replay(GraphExecHandle graph) {
  driver.check(driver.graphLaunch(graph, stream), "run the engine");
}

void Context::record(size_t event) {
  while (events.size() <= event)
    events.push_back(createEvent(0));
  driver.check(driver.eventRecord(events[event], stream, 0), "record an event");
}

/// The time from one event to the next.
double Context::microsecondsAfter(size_t event) {
  float milliseconds = 0;
  driver.check(
      driver.eventElapsedTime(&milliseconds, events[event], events[event + 1]),
      "read the time between two events");
  return milliseconds * 1e3;
}

double Context::time(GraphExecHandle graph, unsigned repeats) {
  constexpr unsigned warmUps = 10, maxRepeats = 100000;
  if (simulated())
    fail<DeviceError>(
        "timing needs a GPU: the simulator gives counts, never times");
  if (repeats < 1 || repeats > maxRepeats)
    fail("the number of timed runs must be from 1 to ", maxRepeats);
  // Everything is queued before one wait, so that the GPU does not idle.
  for (unsigned i = 0; i < warmUps; ++i)
    replay(graph);
  record(0);
  for (unsigned i = 0; i < repeats; ++i) {
    replay(graph);
    record(i + 1);
  }
  synchronize();
  std::vector<double> times(repeats);
  for (unsigned i = 0; i < repeats; ++i)
    times[i] = microsecondsAfter(i);
  std::ranges::sort(times);
  return (times[(repeats - 1) / 2] + times[repeats / 2]) / 2;
}

LaunchProfile Context::measure(const BoundLaunch &bound) {
  record(0);
  launch(bound);
  record(1);
  driver.check(driver.streamSynchronize(stream), "finish kernel '",
               bound.launch.kernel, "'");

  LaunchProfile profile{bound.launch.kernel, bound.launch.label};
  if (simulated())
    driver.lastCounters(&profile.counters.emplace());
  else
    profile.microseconds = microsecondsAfter(0);
  return profile;
}

} // namespace qfuse::runtime::cuda
