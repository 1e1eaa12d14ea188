// The driver API's devices, memory, modules and launches.
//
// Work runs inside the call that submits it, so a fault is that call's result.

#include "Api.h"
#include "Launch.h"

#include <bit>
#include <cstdio>
#include <cstring>

using namespace qfuse::ptxsim;

// NOLINTBEGIN(readability-identifier-naming): the names are the driver's.
struct CUfunc_st {
  Kernel kernel;
  uint32_t maxDynamicSharedBytes;
};
struct CUmod_st {
  std::map<std::string, CUfunc_st, std::less<>> functions;
};
// NOLINTEND(readability-identifier-naming)

namespace {

/// The newest architecture, so that it takes engines for all others.
constexpr int archMajor = 12, archMinor = 1;

thread_local std::vector<ContextHandle> contexts;
thread_local std::string lastError;
thread_local Counters lastCounters;

bool isDevice(int device) {
  return 0 <= device && device < Machine::numDevices;
}

Result checkDevice(int device) {
  return isDevice(device) ? Result::Success
                          : failWith(Result::InvalidDevice,
                                     "ptxsim has the devices 0 and 1");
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

/// Any parameter may be an address. A kernel is taken to write all that it can
/// reach, except what the host has filled whole.
void accessParameters(const Launch &launch, const Clock &now) {
  for (size_t offset = 0;
       offset + sizeof(DevicePointer) <= launch.parameters.size();
       offset += sizeof(DevicePointer)) {
    DevicePointer address = 0;
    std::memcpy(&address, &launch.parameters[offset], sizeof address);
    if (machine.memory.contains(address))
      access(address, now, !machine.memory.wasFilled(address));
  }
}

} // namespace

Machine qfuse::ptxsim::machine;

Result qfuse::ptxsim::failWith(Result result, std::string message) {
  lastError = std::move(message);
  return result;
}

Result qfuse::ptxsim::inContext(Result onError,
                                const std::function<void()> &body) {
  std::scoped_lock lock(machine.mutex);
  if (contexts.empty() || contexts.back()->retained == 0)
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

void qfuse::ptxsim::access(DevicePointer address, const Clock &now,
                           bool writes) {
  auto owner = machine.owners.find(GlobalMemory::getAllocation(address));
  if (owner == machine.owners.end())
    return;
  if (owner->second != contexts.back()->ordinal)
    fail("device ", contexts.back()->ordinal, " uses memory of device ",
         owner->second);
  machine.hazards.access(owner->first, now, writes);
}

// NOLINTBEGIN(readability-identifier-naming)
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
  std::scoped_lock lock(machine.mutex);
  if (isDevice(device))
    ++(*context = &machine.contexts[device])->retained;
  return checkDevice(device);
}

Result cuDevicePrimaryCtxRelease_v2(int device) {
  std::scoped_lock lock(machine.mutex);
  if (!isDevice(device) || machine.contexts[device].retained == 0)
    return failWith(Result::InvalidContext, "the context is not retained");
  --machine.contexts[device].retained;
  if (std::ranges::none_of(machine.contexts, &CUctx_st::retained)) {
    machine.memory = {};
    machine.hazards = {};
    machine.owners.clear();
  }
  return Result::Success;
}

Result cuCtxPushCurrent_v2(ContextHandle context) {
  if (context != &machine.contexts[0] && context != &machine.contexts[1])
    return failWith(Result::InvalidContext, "not a context");
  contexts.push_back(context);
  return Result::Success;
}

Result cuCtxPopCurrent_v2(ContextHandle *context) {
  return inContext(Result::InvalidContext, [&] {
    if (context)
      *context = contexts.back();
    contexts.pop_back();
  });
}

Result cuMemAlloc_v2(DevicePointer *pointer, size_t bytes) {
  return inContext(Result::InvalidValue, [&] {
    refuseWhileCapturing("allocate");
    if (bytes == 0)
      fail("an allocation cannot be empty");
    *pointer = machine.memory.allocate(bytes);
    machine.owners[GlobalMemory::getAllocation(*pointer)] =
        contexts.back()->ordinal;
  });
}

Result cuMemFree_v2(DevicePointer pointer) {
  return inContext(Result::InvalidValue, [&] {
    refuseWhileCapturing("free");
    // The real call waits for the device too.
    synchronizeAll();
    machine.memory.free(pointer);
    machine.owners.erase(GlobalMemory::getAllocation(pointer));
    machine.hazards.forget(GlobalMemory::getAllocation(pointer));
  });
}

Result cuPointerGetAttribute(void *value, PointerAttribute attribute,
                             DevicePointer pointer) {
  std::scoped_lock lock(machine.mutex);
  if (attribute != PointerAttribute::DeviceOrdinal ||
      !machine.memory.contains(pointer))
    return failWith(Result::InvalidValue, "not an address of the simulator's");
  *static_cast<int *>(value) =
      machine.owners.at(GlobalMemory::getAllocation(pointer));
  return Result::Success;
}

Result cuMemcpyHtoDAsync_v2(DevicePointer to, const void *from, size_t bytes,
                            StreamHandle stream) {
  return inContext(Result::InvalidValue, [&] {
    submit(stream, [=](const Clock &now) {
      access(to, now, /*writes=*/true);
      machine.memory.copyFromHost(to,
                                  {static_cast<const uint8_t *>(from), bytes});
    });
  });
}

/// A copy to pageable memory returns only when it is done.
Result cuMemcpyDtoHAsync_v2(void *to, DevicePointer from, size_t bytes,
                            StreamHandle stream) {
  return inContext(Result::InvalidValue, [&] {
    submit(stream, [=](const Clock &now) {
      access(from, now, /*writes=*/false);
      machine.memory.copyToHost({static_cast<uint8_t *>(to), bytes}, from);
    });
    synchronize(stream);
  });
}

Result cuMemcpyDtoDAsync_v2(DevicePointer to, DevicePointer from, size_t bytes,
                            StreamHandle stream) {
  return inContext(Result::InvalidValue, [&] {
    submit(stream, [=](const Clock &now) {
      access(from, now, /*writes=*/false);
      access(to, now, /*writes=*/true);
      std::vector<uint8_t> passing(bytes);
      machine.memory.copyToHost(passing, from);
      machine.memory.copyFromHost(to, passing);
    });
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

Result cuModuleUnload(ModuleHandle module) {
  return inContext(Result::InvalidValue, [&] { delete module; });
}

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
    submit(config->stream, [launch = std::move(launch)](const Clock &now) {
      accessParameters(launch, now);
      lastCounters = launch.run(machine.memory);
    });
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
// NOLINTEND(readability-identifier-naming)
