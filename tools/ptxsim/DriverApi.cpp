// The CUDA driver API, as far as the runtime uses it.
//
// Work runs inside the call that submits it, so a fault is that call's result
// and streams have nothing to wait for.

#include "CudaApi.h"
#include "Launch.h"

#include <bit>
#include <cstdio>
#include <map>
#include <mutex>
#include <set>

using namespace qfuse::ptxsim;
using namespace qfuse::runtime::cuda;

// NOLINTBEGIN(readability-identifier-naming): the names are the driver's.
struct CUctx_st {
  GlobalMemory memory;
  int retained = 0;
};
struct CUfunc_st {
  Kernel kernel;
  uint32_t maxDynamicSharedBytes;
};
struct CUmod_st {
  std::map<std::string, CUfunc_st, std::less<>> functions;
};
struct CUgraph_st {
  std::vector<Launch> launches;
};
struct CUgraphExec_st : CUgraph_st {};
struct CUstream_st {
  /// Set while the stream is being captured.
  std::unique_ptr<CUgraph_st> graph;
};
struct CUevent_st {};
// NOLINTEND(readability-identifier-naming)

namespace {

/// The newest architecture, so that it takes engines for all others.
constexpr int archMajor = 12, archMinor = 1;

std::mutex mutex;
CUctx_st primaryContext;
std::set<StreamHandle> streams;
thread_local int contextDepth = 0;
thread_local std::string lastError;
thread_local Counters lastCounters;

Result failWith(Result result, std::string message) {
  lastError = std::move(message);
  return result;
}

/// Runs the body of a call that needs a context. An `Error` gives `onError`.
template <typename Body>
Result inContext(Result onError, Body body) {
  std::scoped_lock lock(mutex);
  if (contextDepth == 0 || primaryContext.retained == 0)
    return failWith(Result::InvalidContext, "no context is current");
  try {
    body();
    return Result::Success;
  } catch (const std::bad_alloc &) {
    return failWith(Result::OutOfMemory, "out of memory");
  } catch (const std::exception &error) {
    return failWith(onError, error.what());
  }
}

template <typename Object>
Result create(Object **handle) {
  return inContext(Result::InvalidValue, [&] { *handle = new Object; });
}

template <typename Object>
Result destroy(Object *handle) {
  return inContext(Result::InvalidValue, [&] { delete handle; });
}

Result checkDevice(int device) {
  return device == 0 ? Result::Success
                     : failWith(Result::InvalidDevice, "ptxsim is device 0");
}

/// The most shared memory that a block may opt in to.
uint32_t sharedLimit(uint32_t arch) {
  if (arch < 80)
    return 64 * 1024;
  if (arch == 80 || arch == 87)
    return 163 * 1024;
  return arch >= 90 && arch < 120 ? 227 * 1024 : 99 * 1024;
}

std::vector<uint8_t> parameterBuffer(void **extra) {
  const uint8_t *buffer = nullptr;
  size_t size = 0;
  for (; extra && std::bit_cast<LaunchKey>(*extra) != LaunchKey::End;
       extra += 2) {
    if (std::bit_cast<LaunchKey>(*extra) == LaunchKey::Buffer)
      buffer = static_cast<const uint8_t *>(extra[1]);
    else
      size = *static_cast<const size_t *>(extra[1]);
  }
  return {buffer, buffer + (buffer ? size : 0)};
}

void refuseCapture(StreamHandle stream) {
  // 0, 1 and 2 are the default streams.
  if (std::bit_cast<uintptr_t>(stream) <= 2)
    return;
  if (!streams.contains(stream))
    fail("that stream is not one of the simulator's");
  if (stream->graph)
    fail("only kernel launches can be captured");
}

} // namespace

// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {

// These declarations make a definition with another signature an error.
#define QFUSE_DECLARE(name, symbol, ...) Result symbol(__VA_ARGS__);
QFUSE_CUDA_ENTRY_POINTS(QFUSE_DECLARE)
LaunchWithFunction cuLaunchKernelEx;
LastErrorFunction ptxsimLastError;
LastCountersFunction ptxsimLastCounters;

const char *ptxsimLastError() { return lastError.c_str(); }
void ptxsimLastCounters(Counters *counters) { *counters = lastCounters; }

Result cuInit(unsigned) { return Result::Success; }

Result cuDriverGetVersion(int *version) {
  *version = firstVersionToStartEarly;
  return Result::Success;
}

Result cuGetErrorString(Result result, const char **text) {
  *text = result == Result::Success ? "no error" : "see ptxsimLastError";
  return Result::Success;
}

Result cuDeviceGet(int *device, int ordinal) {
  *device = ordinal;
  return checkDevice(ordinal);
}

Result cuDeviceGetName(char *name, int size, int device) {
  std::snprintf(name, size, "ptxsim");
  return checkDevice(device);
}

Result cuDeviceGetAttribute(int *value, DeviceAttribute attribute, int device) {
  if (attribute != DeviceAttribute::Major &&
      attribute != DeviceAttribute::Minor)
    return failWith(Result::NotSupported, "unknown device attribute");
  *value = attribute == DeviceAttribute::Major ? archMajor : archMinor;
  return checkDevice(device);
}

Result cuDevicePrimaryCtxRetain(ContextHandle *context, int device) {
  std::scoped_lock lock(mutex);
  primaryContext.retained += device == 0;
  *context = &primaryContext;
  return checkDevice(device);
}

Result cuDevicePrimaryCtxRelease_v2(int device) {
  std::scoped_lock lock(mutex);
  if (device != 0 || primaryContext.retained == 0)
    return failWith(Result::InvalidContext, "the context is not retained");
  if (--primaryContext.retained == 0)
    primaryContext.memory = {};
  return Result::Success;
}

Result cuCtxPushCurrent_v2(ContextHandle context) {
  if (context != &primaryContext)
    return failWith(Result::InvalidContext, "not a context");
  ++contextDepth;
  return Result::Success;
}

Result cuCtxPopCurrent_v2(ContextHandle *context) {
  return inContext(Result::InvalidContext, [&] {
    --contextDepth;
    if (context)
      *context = &primaryContext;
  });
}

Result cuMemAlloc_v2(DevicePointer *pointer, size_t bytes) {
  return inContext(Result::InvalidValue, [&] {
    if (bytes == 0)
      fail("an allocation cannot be empty");
    *pointer = primaryContext.memory.allocate(bytes);
  });
}

Result cuMemFree_v2(DevicePointer pointer) {
  return inContext(Result::InvalidValue,
                   [&] { primaryContext.memory.free(pointer); });
}

Result cuMemcpyHtoDAsync_v2(DevicePointer to, const void *from, size_t bytes,
                            StreamHandle stream) {
  return inContext(Result::InvalidValue, [&] {
    refuseCapture(stream);
    primaryContext.memory.copyFromHost(
        to, {static_cast<const uint8_t *>(from), bytes});
  });
}

Result cuMemcpyDtoHAsync_v2(void *to, DevicePointer from, size_t bytes,
                            StreamHandle stream) {
  return inContext(Result::InvalidValue, [&] {
    refuseCapture(stream);
    primaryContext.memory.copyToHost({static_cast<uint8_t *>(to), bytes}, from);
  });
}

Result cuMemcpyDtoDAsync_v2(DevicePointer to, DevicePointer from, size_t bytes,
                            StreamHandle stream) {
  return inContext(Result::InvalidValue, [&] {
    refuseCapture(stream);
    std::vector<uint8_t> passing(bytes);
    primaryContext.memory.copyToHost(passing, from);
    primaryContext.memory.copyFromHost(to, passing);
  });
}

Result cuModuleLoadDataEx(ModuleHandle *handle, const void *image, unsigned,
                          JitOption *, void **) {
  std::string_view text = static_cast<const char *>(image);
  if (text.starts_with("\177ELF"))
    return failWith(Result::NoBinaryForGpu, "ptxsim runs PTX, not cubins");
  return inContext(Result::InvalidPtx, [&] {
    auto module = std::make_unique<CUmod_st>();
    for (Kernel &kernel : loadKernels(text)) {
      CUfunc_st &function = module->functions[kernel.name];
      function.maxDynamicSharedBytes =
          defaultSharedBytes - kernel.staticSharedBytes;
      function.kernel = std::move(kernel);
    }
    *handle = module.release();
  });
}

Result cuModuleUnload(ModuleHandle module) { return destroy(module); }

Result cuModuleGetFunction(FunctionHandle *function, ModuleHandle module,
                           const char *name) {
  return inContext(Result::NotFound, [&] {
    auto found = module->functions.find(name);
    if (found == module->functions.end())
      fail("its module has no such .entry");
    *function = &found->second;
  });
}

Result cuFuncSetAttribute(FunctionHandle function, FunctionAttribute attribute,
                          int bytes) {
  return inContext(Result::InvalidValue, [&] {
    if (attribute != FunctionAttribute::MaxDynamicSharedBytes)
      fail("unknown function attribute");
    const Kernel &kernel = function->kernel;
    uint32_t limit = sharedLimit(kernel.arch);
    if (static_cast<uint32_t>(bytes) > limit - kernel.staticSharedBytes)
      fail("a block has at most ", limit, " bytes on sm_", kernel.arch);
    function->maxDynamicSharedBytes = bytes;
  });
}

Result cuLaunchKernelEx(const LaunchConfig *config, FunctionHandle function,
                        void **pointers, void **extra) {
  Launch launch{&function->kernel, std::to_array(config->grid),
                std::to_array(config->block), config->sharedBytes};
  Result result = inContext(Result::InvalidValue, [&] {
    if (pointers)
      fail("ptxsim takes parameters in `extra`, not in `kernelParams`");
    for (const LaunchAttribute &attribute :
         std::span(config->attributes, config->numAttributes)) {
      if (attribute.id != LaunchAttribute::Id::StartsEarly)
        fail("unknown launch attribute");
      launch.startsEarly = attribute.value[0] != 0;
    }
    launch.parameters = parameterBuffer(extra);
    launch.verify();
    if (config->sharedBytes > function->maxDynamicSharedBytes)
      fail("kernel '", function->kernel.name, "' has not opted in to ",
           config->sharedBytes, " bytes of dynamic shared memory");
  });
  if (result != Result::Success)
    return result;
  return inContext(Result::LaunchFailed, [&] {
    if (streams.contains(config->stream) && config->stream->graph)
      config->stream->graph->launches.push_back(std::move(launch));
    else
      lastCounters = launch.run(primaryContext.memory);
  });
}

Result cuLaunchKernel(FunctionHandle function, unsigned gridX, unsigned gridY,
                      unsigned gridZ, unsigned blockX, unsigned blockY,
                      unsigned blockZ, unsigned sharedBytes,
                      StreamHandle stream, void **pointers, void **extra) {
  LaunchConfig config{
      {gridX, gridY, gridZ}, {blockX, blockY, blockZ}, sharedBytes, stream};
  return cuLaunchKernelEx(&config, function, pointers, extra);
}

Result cuStreamCreate(StreamHandle *stream, unsigned) {
  return inContext(Result::InvalidValue,
                   [&] { streams.insert(*stream = new CUstream_st); });
}

Result cuStreamDestroy_v2(StreamHandle stream) {
  return inContext(Result::InvalidValue, [&] {
    if (streams.erase(stream))
      delete stream;
  });
}

Result cuStreamWaitEvent(StreamHandle stream, EventHandle, unsigned) {
  return cuStreamSynchronize(stream);
}

Result cuCtxSynchronize() {
  return inContext(Result::IllegalState, [] {});
}

Result cuStreamSynchronize(StreamHandle stream) {
  return inContext(Result::IllegalState, [&] { refuseCapture(stream); });
}

Result cuStreamBeginCapture_v2(StreamHandle stream, CaptureMode) {
  return inContext(Result::IllegalState, [&] {
    if (!stream || stream->graph)
      fail("the stream is the default one, or is being captured already");
    stream->graph = std::make_unique<CUgraph_st>();
  });
}

Result cuStreamEndCapture(StreamHandle stream, GraphHandle *graph) {
  return inContext(Result::IllegalState, [&] {
    if (!stream || !stream->graph)
      fail("the stream is not being captured");
    *graph = stream->graph.release();
  });
}

Result cuGraphInstantiateWithFlags(GraphExecHandle *executable,
                                   GraphHandle graph, unsigned long long) {
  return inContext(Result::InvalidValue,
                   [&] { *executable = new CUgraphExec_st{*graph}; });
}

Result cuGraphDestroy(GraphHandle graph) { return destroy(graph); }
Result cuGraphExecDestroy(GraphExecHandle graph) { return destroy(graph); }

Result cuGraphLaunch(GraphExecHandle graph, StreamHandle stream) {
  return inContext(Result::LaunchFailed, [&] {
    refuseCapture(stream);
    for (size_t i = 0; i < graph->launches.size(); ++i) {
      try {
        lastCounters = graph->launches[i].run(primaryContext.memory);
      } catch (const Error &error) {
        fail("launch ", i, ", ", error.what());
      }
    }
  });
}

Result cuEventCreate(EventHandle *event, unsigned) { return create(event); }
Result cuEventDestroy_v2(EventHandle event) { return destroy(event); }

Result cuEventRecord(EventHandle, StreamHandle stream) {
  return cuStreamSynchronize(stream);
}

Result cuEventElapsedTime(float *, EventHandle, EventHandle) {
  return failWith(Result::NotSupported, "ptxsim gives counts, never times");
}

} // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
