// The C API of the runtime. No exception leaves it.

#include "qfuse-c/Engine.h"

#include "qfuse/Runtime/Session.h"

#include <algorithm>

using namespace qfuse::runtime;

struct QFuseEngine {
  Session session;
};

static thread_local std::string lastError;

/// What `work` returns, or else zero.
static auto guard(const auto &work) -> decltype(work()) {
  try {
    return work();
  } catch (const std::exception &error) {
    lastError = error.what();
    return {};
  }
}

static QFuseTensorInfo describe(const Tensor &tensor) {
  return {tensor.name.c_str(), static_cast<int32_t>(tensor.dtype),
          tensor.shape.size(), tensor.shape.data(), tensor.bytes()};
}

const char *qfuseGetLastError() { return lastError.c_str(); }

QFuseEngine *qfuseEngineLoad(const char *path, const char *device,
                             const char *simulator) {
  return guard([&] {
    std::optional<Device> parsed = parseDevice(device);
    if (!parsed)
      throw Error("the device is auto, gpu or sim, not " + std::string(device));
    return new QFuseEngine{
        Session(Engine::load(path), {*parsed, simulator ? simulator : ""})};
  });
}

void qfuseEngineDestroy(QFuseEngine *engine) { delete engine; }

size_t qfuseEngineGetNumInputs(const QFuseEngine *engine) {
  return engine->session.inputs().size();
}

size_t qfuseEngineGetNumOutputs(const QFuseEngine *engine) {
  return engine->session.outputs().size();
}

QFuseTensorInfo qfuseEngineGetInput(const QFuseEngine *engine,
                                    size_t position) {
  return describe(engine->session.inputs()[position]);
}

QFuseTensorInfo qfuseEngineGetOutput(const QFuseEngine *engine,
                                     size_t position) {
  return describe(engine->session.outputs()[position]);
}

bool qfuseEngineRun(QFuseEngine *engine, const void *const *inputs,
                    void *const *outputs) {
  return guard([&] {
    std::vector<Input> given;
    given.reserve(engine->session.inputs().size());
    for (const Tensor &tensor : engine->session.inputs())
      given.push_back(
          {tensor.name, tensor.dtype, tensor.shape,
           std::span(static_cast<const uint8_t *>(*inputs++), tensor.bytes())});
    for (const Output &output : engine->session.run(given))
      std::ranges::copy(output.data, static_cast<uint8_t *>(*outputs++));
    return true;
  });
}
