// Loading and running an engine from C, without MLIR.

#ifndef QFUSE_C_ENGINE_H
#define QFUSE_C_ENGINE_H

// NOLINTBEGIN(modernize-deprecated-headers): C includes this file too.
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
// NOLINTEND(modernize-deprecated-headers)

#ifdef __cplusplus
extern "C" {
#endif

/// An engine loaded on a device. Any thread may use it, one at a time.
struct QFuseEngine;

/// Describes a dense row-major tensor. The name and the shape live as long as
/// the engine.
struct QFuseTensorInfo {
  const char *name;
  /// A number of ONNX's `TensorProto.DataType`, such as 1 for float.
  int32_t dataType;
  size_t rank;
  const int64_t *shape;
  size_t bytes;
};

/// The message of this thread's last failure. The string is valid until the
/// thread's next failure.
const char *qfuseGetLastError(void);

/// `device` is "auto", "gpu" or "sim". `simulator` is the path of libptxsim.so,
/// or null to look beside the program and in `../lib`. Returns null on failure.
struct QFuseEngine *qfuseEngineLoad(const char *path, const char *device,
                                    const char *simulator);
void qfuseEngineDestroy(struct QFuseEngine *engine);

size_t qfuseEngineGetNumInputs(const struct QFuseEngine *engine);
size_t qfuseEngineGetNumOutputs(const struct QFuseEngine *engine);
struct QFuseTensorInfo qfuseEngineGetInput(const struct QFuseEngine *engine,
                                           size_t position);
struct QFuseTensorInfo qfuseEngineGetOutput(const struct QFuseEngine *engine,
                                            size_t position);

/// Runs one inference on host memory, with one pointer for each input and each
/// output. Returns false on failure.
bool qfuseEngineRun(struct QFuseEngine *engine, const void *const *inputs,
                    void *const *outputs);

#ifdef __cplusplus
}
#endif

#endif // QFUSE_C_ENGINE_H
