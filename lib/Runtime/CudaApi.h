// The part of the CUDA driver API that the runtime calls and ptxsim implements.
//
// Declaring it here lets the runtime build without a CUDA Toolkit.
// test/Runtime/CudaApiTest.cpp compares every line with NVIDIA's cuda.h.

#ifndef QFUSE_LIB_RUNTIME_CUDAAPI_H
#define QFUSE_LIB_RUNTIME_CUDAAPI_H

#include "qfuse/Runtime/Profile.h"

#include <cstddef>
#include <cstdint>

// NOLINTBEGIN(readability-identifier-naming): the driver's own opaque types.
struct CUctx_st;
struct CUevent_st;
struct CUfunc_st;
struct CUgraph_st;
struct CUgraphExec_st;
struct CUmod_st;
struct CUstream_st;
// NOLINTEND(readability-identifier-naming)

namespace qfuse::runtime::cuda {

using ContextHandle = CUctx_st *;
using EventHandle = CUevent_st *;
using FunctionHandle = CUfunc_st *;
using GraphHandle = CUgraph_st *;
using GraphExecHandle = CUgraphExec_st *;
using ModuleHandle = CUmod_st *;
using StreamHandle = CUstream_st *;
using DevicePointer = unsigned long long;

enum class Result : int {
  Success = 0,
  InvalidValue = 1,
  OutOfMemory = 2,
  StubLibrary = 34,
  NoDevice = 100,
  InvalidDevice = 101,
  InvalidContext = 201,
  NoBinaryForGpu = 209,
  InvalidPtx = 218,
  IllegalState = 401,
  NotFound = 500,
  NotReady = 600,
  LaunchFailed = 719,
  NotSupported = 801,
};

enum class DeviceAttribute : int { Major = 75, Minor = 76 };
enum class FunctionAttribute : int { MaxDynamicSharedBytes = 8 };
enum class JitOption : int { ErrorLog = 5, ErrorLogBytes = 6 };
enum class PointerAttribute : int { DeviceOrdinal = 9 };
enum class CaptureMode : int { Global = 0, ThreadLocal = 1, Relaxed = 2 };
enum class CaptureStatus : int { None = 0, Active = 1 };
/// The keys of cuLaunchKernel's `extra` list.
enum class LaunchKey : uintptr_t { End = 0, Buffer = 1, BufferBytes = 2 };
constexpr unsigned streamNonBlocking = 1, eventWithoutTiming = 2;
/// Makes a node of a wait or a record that is captured, so that it acts on the
/// event whenever the graph runs.
constexpr unsigned eventExternal = 1;

struct LaunchAttribute {
  enum class Id : int { StartsEarly = 6 } id;
  alignas(8) int value[16];
};

struct LaunchConfig {
  unsigned grid[3], block[3], sharedBytes;
  StreamHandle stream;
  LaunchAttribute *attributes;
  unsigned numAttributes;
};

/// cuLaunchKernelEx. Graphs keep the attribute `StartsEarly` from CUDA 12.3 on.
using LaunchWithFunction = Result(const LaunchConfig *, FunctionHandle, void **,
                                  void **);
constexpr int firstVersionToStartEarly = 12030;

/// Calls X(name, exported symbol, parameter types...) for each entry point. All
/// of them exist since CUDA 11.4.
#define QFUSE_CUDA_ENTRY_POINTS(X)                                             \
  X(init, cuInit, unsigned)                                                    \
  X(driverGetVersion, cuDriverGetVersion, int *)                               \
  X(getErrorString, cuGetErrorString, Result, const char **)                   \
  X(deviceGet, cuDeviceGet, int *, int)                                        \
  X(deviceGetName, cuDeviceGetName, char *, int, int)                          \
  X(deviceGetAttribute, cuDeviceGetAttribute, int *, DeviceAttribute, int)     \
  X(primaryCtxRetain, cuDevicePrimaryCtxRetain, ContextHandle *, int)          \
  X(primaryCtxRelease, cuDevicePrimaryCtxRelease_v2, int)                      \
  X(ctxPushCurrent, cuCtxPushCurrent_v2, ContextHandle)                        \
  X(ctxPopCurrent, cuCtxPopCurrent_v2, ContextHandle *)                        \
  X(memAlloc, cuMemAlloc_v2, DevicePointer *, size_t)                          \
  X(pointerGetAttribute, cuPointerGetAttribute, void *, PointerAttribute,      \
    DevicePointer)                                                             \
  X(memFree, cuMemFree_v2, DevicePointer)                                      \
  X(memcpyHtoDAsync, cuMemcpyHtoDAsync_v2, DevicePointer, const void *,        \
    size_t, StreamHandle)                                                      \
  X(memcpyDtoHAsync, cuMemcpyDtoHAsync_v2, void *, DevicePointer, size_t,      \
    StreamHandle)                                                              \
  X(memcpyDtoDAsync, cuMemcpyDtoDAsync_v2, DevicePointer, DevicePointer,       \
    size_t, StreamHandle)                                                      \
  X(streamWaitEvent, cuStreamWaitEvent, StreamHandle, EventHandle, unsigned)   \
  X(moduleLoadDataEx, cuModuleLoadDataEx, ModuleHandle *, const void *,        \
    unsigned, JitOption *, void **)                                            \
  X(moduleUnload, cuModuleUnload, ModuleHandle)                                \
  X(moduleGetFunction, cuModuleGetFunction, FunctionHandle *, ModuleHandle,    \
    const char *)                                                              \
  X(funcSetAttribute, cuFuncSetAttribute, FunctionHandle, FunctionAttribute,   \
    int)                                                                       \
  X(launchKernel, cuLaunchKernel, FunctionHandle, unsigned, unsigned,          \
    unsigned, unsigned, unsigned, unsigned, unsigned, StreamHandle, void **,   \
    void **)                                                                   \
  X(streamCreate, cuStreamCreate, StreamHandle *, unsigned)                    \
  X(streamDestroy, cuStreamDestroy_v2, StreamHandle)                           \
  X(ctxSynchronize, cuCtxSynchronize, void)                                    \
  X(streamSynchronize, cuStreamSynchronize, StreamHandle)                      \
  X(streamIsCapturing, cuStreamIsCapturing, StreamHandle, CaptureStatus *)     \
  X(exchangeCaptureMode, cuThreadExchangeStreamCaptureMode, CaptureMode *)     \
  X(streamBeginCapture, cuStreamBeginCapture_v2, StreamHandle, CaptureMode)    \
  X(streamEndCapture, cuStreamEndCapture, StreamHandle, GraphHandle *)         \
  X(graphInstantiate, cuGraphInstantiateWithFlags, GraphExecHandle *,          \
    GraphHandle, unsigned long long)                                           \
  X(graphDestroy, cuGraphDestroy, GraphHandle)                                 \
  X(graphLaunch, cuGraphLaunch, GraphExecHandle, StreamHandle)                 \
  X(graphExecDestroy, cuGraphExecDestroy, GraphExecHandle)                     \
  X(eventCreate, cuEventCreate, EventHandle *, unsigned)                       \
  X(eventDestroy, cuEventDestroy_v2, EventHandle)                              \
  X(eventQuery, cuEventQuery, EventHandle)                                     \
  X(eventRecord, cuEventRecordWithFlags, EventHandle, StreamHandle, unsigned)  \
  X(eventElapsedTime, cuEventElapsedTime, float *, EventHandle, EventHandle)

/// What ptxsim exports beyond the driver API. `ptxsimLastError` explains the
/// calling thread's latest failure, and `ptxsimLastCounters` gives the counts
/// of its latest launch.
using LastErrorFunction = const char *();
using LastCountersFunction = void(Counters *);

} // namespace qfuse::runtime::cuda

#endif // QFUSE_LIB_RUNTIME_CUDAAPI_H
