// Loads an engine on a device, checks the caller's inputs and runs it.

#include "qfuse/Runtime/Session.h"

#include "Context.h"

#include <algorithm>
#include <unordered_map>

namespace qfuse::runtime {

std::optional<Device> parseDevice(std::string_view name) {
  if (name == "auto")
    return Device::Auto;
  if (name == "gpu")
    return Device::Gpu;
  if (name == "sim")
    return Device::Simulator;
  return std::nullopt;
}

static std::string namesOf(const std::vector<Tensor> &tensors) {
  std::string text;
  for (const Tensor &tensor : tensors)
    text += concat(text.empty() ? "'" : ", '", tensor.name, "'");
  return text.empty() ? "none" : text;
}

static void checkInput(const Tensor &expected, const Input &given) {
  if (given.dtype != expected.dtype)
    fail("input '", expected.name, "' must be ", dtypeName(expected.dtype),
         ", not ", dtypeName(given.dtype));
  if (given.shape != expected.shape)
    fail("input '", expected.name, "' must have shape ",
         listText(expected.shape), ", not ", listText(given.shape));
  if (given.data.size() != expected.bytes())
    fail("input '", expected.name, "' has ", given.data.size(),
         " bytes, but its shape needs ", expected.bytes());
}

/// Returns the caller's arrays in the engine's order.
static std::vector<const Input *>
matchInputs(const std::vector<Tensor> &expected, std::span<const Input> given) {
  std::vector<const Input *> matched(expected.size());
  for (const Input &input : given) {
    auto tensor = std::ranges::find(expected, input.name, &Tensor::name);
    if (input.name.empty() && expected.size() == 1)
      tensor = expected.begin();
    else if (input.name.empty())
      fail("each input needs its name; the engine's are ", namesOf(expected));
    else if (tensor == expected.end())
      fail("the engine has no input '", input.name, "'; it has ",
           namesOf(expected));
    const Input *&slot = matched[tensor - expected.begin()];
    if (slot)
      fail("input '", tensor->name, "' is given twice");
    checkInput(*tensor, input);
    slot = &input;
  }
  for (size_t i = 0; i < expected.size(); ++i)
    if (!matched[i])
      fail("input '", expected[i].name, "' is missing");
  return matched;
}

class Session::Impl {
public:
  Impl(const Engine &engine, const SessionOptions &options)
      : context(cuda::Driver::open(options)), inputs(engine.inputs),
        outputs(engine.outputs) {
    engine.verify();
    if (engine.arch > context.arch())
      fail("the engine is compiled for sm_", engine.arch, ", but ",
           context.deviceName(), " is sm_", context.arch(),
           "; compile it again for an architecture no newer than that");
    cuda::Context::Scope scope(context);
    arena = context.allocate(engine.arenaBytes, "the arena");
    weights = context.allocate(engine.weights.size(), "the weights");
    context.upload(weights, engine.weights, "the weights");
    context.synchronize();
    bindLaunches(engine);
    graph = context.capture(launches);
  }

  std::vector<Output> run(std::span<const Input> given, Profile *profile) {
    cuda::Context::Scope scope(context);
    upload(given);
    if (profile) {
      *profile = {context.deviceName(), context.simulated()};
      for (const cuda::BoundLaunch &launch : launches)
        profile->launches.push_back(context.measure(launch));
    } else {
      context.replay(graph);
    }

    std::vector<Output> results;
    for (const Tensor &tensor : outputs) {
      results.push_back({tensor.name, tensor.dtype, tensor.shape,
                         std::vector<uint8_t>(tensor.bytes())});
      context.download(results.back().data, arena + tensor.offset,
                       "output '" + tensor.name + "'");
    }
    context.synchronize();
    return results;
  }

  double time(std::span<const Input> given, unsigned repeats) {
    cuda::Context::Scope scope(context);
    upload(given);
    return context.time(graph, repeats);
  }

  cuda::Context context;
  std::vector<Tensor> inputs, outputs;

private:
  void upload(std::span<const Input> given) {
    std::vector<const Input *> matched = matchInputs(inputs, given);
    for (size_t i = 0; i < inputs.size(); ++i)
      context.upload(arena + inputs[i].offset, matched[i]->data,
                     "input '" + inputs[i].name + "'");
  }

  void bindLaunches(const Engine &engine) {
    std::vector<cuda::ModuleHandle> modules;
    modules.reserve(engine.modules.size());
    for (const Module &module : engine.modules)
      modules.push_back(context.load(module, engine.arch));

    // Launches share functions, so a function's limit may only grow.
    std::unordered_map<cuda::FunctionHandle, uint32_t> sharedLimits;
    for (const Launch &launch : engine.launches) {
      cuda::BoundLaunch bound{
          launch, context.function(modules[launch.module], launch.kernel)};
      for (const Argument &argument : launch.arguments) {
        bool inArena = argument.buffer == Argument::Buffer::Arena;
        bound.parameters.push_back((inArena ? arena : weights) +
                                   argument.offset);
      }
      uint32_t &limit = sharedLimits[bound.function];
      if (launch.dynamicSharedBytes > limit) {
        limit = launch.dynamicSharedBytes;
        context.allowDynamicShared(bound);
      }
      launches.push_back(std::move(bound));
    }
  }

  cuda::DevicePointer arena = 0, weights = 0;
  std::vector<cuda::BoundLaunch> launches;
  cuda::GraphExecHandle graph = nullptr;
};

Session::Session(const Engine &engine, const SessionOptions &options)
    : impl(std::make_unique<Impl>(engine, options)) {}
Session::Session(Session &&) noexcept = default;
Session &Session::operator=(Session &&) noexcept = default;
Session::~Session() = default;

bool Session::simulated() const { return impl->context.simulated(); }

const std::string &Session::deviceName() const {
  return impl->context.deviceName();
}

const std::vector<Tensor> &Session::inputs() const { return impl->inputs; }
const std::vector<Tensor> &Session::outputs() const { return impl->outputs; }

void Session::awaitDevice() {
  cuda::Context::Scope scope(impl->context);
  impl->context.synchronizeAll();
}

std::vector<Output> Session::run(std::span<const Input> inputs,
                                 Profile *profile) {
  return impl->run(inputs, profile);
}

double Session::time(std::span<const Input> inputs, unsigned repeats) {
  return impl->time(inputs, repeats);
}

} // namespace qfuse::runtime
