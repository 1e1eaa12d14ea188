// Compares our declarations of the driver API with NVIDIA's cuda.h.

#include "CudaApi.h"

#include <cuda.h>
#include <gtest/gtest.h>

namespace qfuse::runtime::cuda {
namespace {

/// A type as the ABI sees it, to which all enums of one size are alike.
template <typename T>
struct Abi {
  using Type =
      std::conditional_t<std::is_enum_v<T>, std::array<char, sizeof(T)>, T>;
};
template <typename T>
  requires std::is_enum_v<T>
struct Abi<T *> {
  using Type = std::array<char, sizeof(T)> *;
};
template <typename Return, typename... Parameters>
struct Abi<Return(Parameters...)> {
  using Type = typename Abi<Return>::Type(typename Abi<Parameters>::Type...);
};

#define TEXT(name) #name

TEST(CudaApi, SignaturesMatch) {
#define COMPARE(name, symbol, ...)                                             \
  EXPECT_TRUE((std::is_same_v<Abi<Result(__VA_ARGS__)>::Type,                  \
                              Abi<decltype(symbol)>::Type>))                   \
      << #symbol;
  QFUSE_CUDA_ENTRY_POINTS(COMPARE)
}

// cuda.h renames a function to its newest version with a macro, and the older
// symbol may have other types.
TEST(CudaApi, SymbolsAreTheNewestVersions) {
  std::vector<std::string> renamed;
#define COLLECT(name, symbol, ...)                                             \
  if (std::string(#symbol) != TEXT(symbol))                                    \
    renamed.emplace_back(#symbol);
  QFUSE_CUDA_ENTRY_POINTS(COLLECT)
  // This one's second version has the same types, and drivers before CUDA 12.8
  // lack it.
  std::erase(renamed, "cuEventElapsedTime");
  EXPECT_EQ(renamed, std::vector<std::string>());
}

TEST(CudaApi, LaunchConfigMatches) {
#define EXPECT_FIELD(ours, theirs)                                             \
  EXPECT_EQ(offsetof(LaunchConfig, ours), offsetof(CUlaunchConfig, theirs))
  EXPECT_FIELD(grid, gridDimX);
  EXPECT_FIELD(block, blockDimX);
  EXPECT_FIELD(sharedBytes, sharedMemBytes);
  EXPECT_FIELD(stream, hStream);
  EXPECT_FIELD(attributes, attrs);
  EXPECT_FIELD(numAttributes, numAttrs);
  EXPECT_EQ(sizeof(LaunchConfig), sizeof(CUlaunchConfig));
  EXPECT_EQ(offsetof(LaunchAttribute, value),
            offsetof(CUlaunchAttribute, value));
  EXPECT_EQ(sizeof(LaunchAttribute), sizeof(CUlaunchAttribute));
}

TEST(CudaApi, ConstantsMatch) {
#define EXPECT_SAME(ours, theirs) EXPECT_EQ(uintptr_t(ours), uintptr_t(theirs))
  EXPECT_SAME(Result::Success, CUDA_SUCCESS);
  EXPECT_SAME(Result::InvalidValue, CUDA_ERROR_INVALID_VALUE);
  EXPECT_SAME(Result::OutOfMemory, CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_SAME(Result::InvalidDevice, CUDA_ERROR_INVALID_DEVICE);
  EXPECT_SAME(Result::InvalidContext, CUDA_ERROR_INVALID_CONTEXT);
  EXPECT_SAME(Result::NoBinaryForGpu, CUDA_ERROR_NO_BINARY_FOR_GPU);
  EXPECT_SAME(Result::InvalidPtx, CUDA_ERROR_INVALID_PTX);
  EXPECT_SAME(Result::IllegalState, CUDA_ERROR_ILLEGAL_STATE);
  EXPECT_SAME(Result::NotFound, CUDA_ERROR_NOT_FOUND);
  EXPECT_SAME(Result::LaunchFailed, CUDA_ERROR_LAUNCH_FAILED);
  EXPECT_SAME(Result::NotSupported, CUDA_ERROR_NOT_SUPPORTED);
  EXPECT_SAME(DeviceAttribute::Major,
              CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  EXPECT_SAME(DeviceAttribute::Minor,
              CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  EXPECT_SAME(FunctionAttribute::MaxDynamicSharedBytes,
              CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  EXPECT_SAME(JitOption::ErrorLog, CU_JIT_ERROR_LOG_BUFFER);
  EXPECT_SAME(JitOption::ErrorLogBytes, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
  EXPECT_SAME(sizeof(JitOption), sizeof(CUjit_option));
  EXPECT_SAME(CaptureMode::ThreadLocal, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  EXPECT_SAME(LaunchKey::End, CU_LAUNCH_PARAM_END);
  EXPECT_SAME(LaunchKey::Buffer, CU_LAUNCH_PARAM_BUFFER_POINTER);
  EXPECT_SAME(LaunchKey::BufferBytes, CU_LAUNCH_PARAM_BUFFER_SIZE);
  EXPECT_SAME(LaunchAttribute::Id::StartsEarly,
              CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
  EXPECT_SAME(Result::StubLibrary, CUDA_ERROR_STUB_LIBRARY);
  EXPECT_SAME(Result::NoDevice, CUDA_ERROR_NO_DEVICE);
  EXPECT_SAME(Result::NotReady, CUDA_ERROR_NOT_READY);
  EXPECT_SAME(PointerAttribute::DeviceOrdinal,
              CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
  EXPECT_SAME(CaptureMode::Global, CU_STREAM_CAPTURE_MODE_GLOBAL);
  EXPECT_SAME(CaptureMode::Relaxed, CU_STREAM_CAPTURE_MODE_RELAXED);
  EXPECT_SAME(CaptureStatus::None, CU_STREAM_CAPTURE_STATUS_NONE);
  EXPECT_SAME(CaptureStatus::Active, CU_STREAM_CAPTURE_STATUS_ACTIVE);
  EXPECT_SAME(eventWithoutTiming, CU_EVENT_DISABLE_TIMING);
  EXPECT_SAME(eventExternal, CU_EVENT_WAIT_EXTERNAL);
  EXPECT_SAME(eventExternal, CU_EVENT_RECORD_EXTERNAL);
  EXPECT_SAME(streamNonBlocking, CU_STREAM_NON_BLOCKING);
}

} // namespace
} // namespace qfuse::runtime::cuda
