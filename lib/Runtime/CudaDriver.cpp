// Finds and loads the NVIDIA driver or ptxsim.

#include "CudaDriver.h"

#include <dlfcn.h>
#include <sys/auxv.h>

namespace fs = std::filesystem;

namespace qfuse::runtime::cuda {

template <typename Function>
static bool bind(void *library, const char *symbol, Function *&function) {
  function = reinterpret_cast<Function *>(dlsym(library, symbol));
  return function != nullptr;
}

namespace {
/// There is no driver, or it has no card.
struct NoGpu : Error {
  using Error::Error;
};
} // namespace

static CudaDriver load(const fs::path &path) {
  void *library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    std::string why = dlerror();
    if (why.starts_with(path.string() + ": cannot open"))
      fail<NoGpu>(why);
    fail(why);
  }
  CudaDriver driver;
  bind(library, "ptxsimLastError", driver.lastError);
  bind(library, "ptxsimLastCounters", driver.lastCounters);
  if (bind(library, "cuInit", driver.init) &&
      bind(library, "cuGetErrorString", driver.getErrorString)) {
    Result started = driver.init(0);
    if (started == Result::NoDevice || started == Result::StubLibrary)
      fail<NoGpu>(driver.explain(started));
    driver.check(started, "initialise ", path.string());
  }
#define QFUSE_BIND(name, symbol, ...)                                          \
  if (!bind(library, #symbol, driver.name))                                    \
    fail(path.string(), " lacks " #symbol ", so it is older than CUDA 11.8");
  QFUSE_CUDA_ENTRY_POINTS(QFUSE_BIND)
#undef QFUSE_BIND
  int version = 0;
  driver.check(driver.driverGetVersion(&version), "read the driver's version");
  if (version >= firstVersionToStartEarly)
    bind(library, "cuLaunchKernelEx", driver.launchWith);
  return driver;
}

/// The folder of the program or shared library that this code is linked into.
static fs::path ownFolder() {
  Dl_info info{};
  Dl_info mainProgram{};
  dladdr(reinterpret_cast<void *>(&ownFolder), &info);
  // For a program, dladdr gives argv[0], which need not be a path.
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  dladdr(reinterpret_cast<void *>(getauxval(AT_ENTRY)), &mainProgram);
  bool inProgram = info.dli_fbase == mainProgram.dli_fbase;
  return fs::weakly_canonical(inProgram ? "/proc/self/exe" : info.dli_fname)
      .parent_path();
}

static fs::path findSimulator() {
  fs::path folder = ownFolder();
  fs::path beside = folder / "libptxsim.so";
  fs::path inLib = folder.parent_path() / "lib" / "libptxsim.so";
  for (const fs::path &path : {beside, inLib})
    if (fs::exists(path))
      return path;
  fail("neither ", beside.string(), " nor ", inLib.string(), " exists");
}

CudaDriver CudaDriver::open(const SessionOptions &options) {
  if (options.device != Device::Simulator) {
    try {
      return load("libcuda.so.1");
    } catch (const NoGpu &error) {
      if (options.device == Device::Gpu)
        fail<DeviceError>("no NVIDIA driver with a GPU is available (",
                          error.what(),
                          "); the device 'sim' runs an engine without one");
    } catch (const Error &error) {
      fail<DeviceError>("the NVIDIA driver does not start (", error.what(),
                        "); the device 'sim' runs an engine without it");
    }
  }
  try {
    return load(options.simulator.empty() ? findSimulator()
                                          : fs::absolute(options.simulator));
  } catch (const std::runtime_error &error) {
    fail<DeviceError>("cannot load the simulator: ", error.what());
  }
}

std::string CudaDriver::explain(Result result) const {
  if (simulated())
    return lastError();
  const char *text = nullptr;
  getErrorString(result, &text);
  return concat(text ? text : "unknown error", " (CUDA error ",
                static_cast<int>(result), ")");
}

} // namespace qfuse::runtime::cuda
