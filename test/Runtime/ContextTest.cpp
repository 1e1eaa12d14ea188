// The paths that only a GPU takes, on ptxsim with some entry points replaced.

#include "Context.h"

#include "ErrorOf.h"

#include <bit>

namespace qfuse::runtime::cuda {
namespace {

/// An sm_86 card, which does not say that it is a simulator.
CudaDriver mockGpu() {
  CudaDriver driver = CudaDriver::open({Device::Simulator, PTXSIM_PATH});
  driver.lastError = nullptr;
  driver.lastCounters = nullptr;
  driver.deviceGetAttribute = [](int *value, DeviceAttribute attribute, int) {
    *value = attribute == DeviceAttribute::Major ? 8 : 6;
    return Result::Success;
  };
  return driver;
}

TEST(Context, OffersACubinOnlyToItsOwnGeneration) {
  static std::string offered;
  CudaDriver driver = mockGpu();
  driver.moduleLoadDataEx = [](ModuleHandle *, const void *image, unsigned,
                               JitOption *, void **) {
    offered += *static_cast<const char *>(image);
    return Result::Success;
  };
  Context context(driver);
  Context::Scope scope(context);
  offered.clear();
  for (uint32_t arch : {75, 80, 86, 89})
    context.load({"p", {'c'}}, arch);
  context.load({"p"}, 86);
  EXPECT_EQ(offered, "pccpp");
}

TEST(Context, ReportsTheDriversErrorAndItsCompilersLog) {
  CudaDriver driver = mockGpu();
  driver.getErrorString = [](Result, const char **text) {
    *text = "JIT failed";
    return Result::Success;
  };
  driver.moduleLoadDataEx = [](ModuleHandle *, const void *, unsigned,
                               JitOption *, void **values) {
    std::snprintf(static_cast<char *>(values[0]),
                  std::bit_cast<size_t>(values[1]), "line 7");
    return Result::InvalidPtx;
  };
  Context context(driver);
  Context::Scope scope(context);
  EXPECT_EQ(
      errorOf([&] { context.load({"p"}, 80); }),
      "cannot load the engine's PTX: JIT failed (CUDA error 218)\nline 7");
}

TEST(Context, ProfilesAGpuWithTimesAndNoCounts) {
  CudaDriver driver = mockGpu();
  driver.eventElapsedTime = [](float *milliseconds, EventHandle, EventHandle) {
    *milliseconds = 0.125;
    return Result::Success;
  };
  Context context(driver);
  Context::Scope scope(context);
  ModuleHandle module = context.load(
      {".version 7.8 .target sm_80 .address_size 64 .entry k() { ret; }"}, 80);
  Profile profile{"card",
                  context.simulated(),
                  {context.measure({{0, "k"}, context.function(module, "k")})}};
  EXPECT_THAT(profile.toJson(), HasSubstr(R"("simulated": false)"));
  EXPECT_THAT(profile.toJson(),
              HasSubstr(R"({"name": "k", "label": "", "microseconds": 125})"));
}

TEST(Context, TimesAGraphByTheMedianOfItsReplays) {
  static std::vector<float> times;
  times = {9, 1, 2, 4};
  CudaDriver driver = mockGpu();
  driver.eventElapsedTime = [](float *milliseconds, EventHandle start,
                               EventHandle stop) {
    *milliseconds = times.at(times.size() - 1);
    times.pop_back();
    return start != stop ? Result::Success : Result::InvalidValue;
  };
  Context context(driver);
  Context::Scope scope(context);
  GraphExecHandle graph = context.capture({});
  EXPECT_EQ(context.time(graph, 4), 3000);
  EXPECT_THAT(errorOf([&] { context.time(graph, 0); }), HasSubstr("from 1 to"));
}

} // namespace
} // namespace qfuse::runtime::cuda
