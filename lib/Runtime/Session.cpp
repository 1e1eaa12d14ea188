// Loads an engine on a device, checks the caller's inputs and runs it.

#include "qfuse/Runtime/Session.h"

#include "BoundPlan.h"
#include "Compare.h"
#include "Pool.h"

#include <algorithm>
#include <bit>
#include <deque>
#include <random>
#include <unordered_map>
#include <utility>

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

static void check(const Tensor &expected, const Input &given,
                  std::string_view role) {
  if (given.dtype != expected.dtype)
    fail<DataError>(role, " '", expected.name, "' must be ",
                    dtypeName(expected.dtype), ", not ",
                    dtypeName(given.dtype));
  if (given.shape != expected.shape)
    fail<DataError>(role, " '", expected.name, "' must have shape ",
                    listText(expected.shape), ", not ", listText(given.shape));
  if (!given.deviceAddress && role == "output")
    fail<DataError>("output '", expected.name, "' must be on the device");
  if (!given.deviceAddress && given.data.size() != expected.bytes())
    fail<DataError>(role, " '", expected.name, "' has ", given.data.size(),
                    " bytes, but its shape needs ", expected.bytes());
}

/// Returns the caller's arrays in the engine's order.
static std::vector<const Input *> match(const std::vector<Tensor> &expected,
                                        std::span<const Input> given,
                                        std::string_view role) {
  std::vector<const Input *> matched(expected.size());
  for (const Input &array : given) {
    auto tensor = std::ranges::find(expected, array.name, &Tensor::name);
    if (array.name.empty() && expected.size() == 1)
      tensor = expected.begin();
    else if (array.name.empty())
      fail<DataError>("each ", role, " needs its name; the engine's are ",
                      namesOf(expected));
    else if (tensor == expected.end())
      fail<DataError>("the engine has no ", role, " '", array.name,
                      "'; it has ", namesOf(expected));
    const Input *&slot = matched[tensor - expected.begin()];
    if (slot)
      fail<DataError>(role, " '", tensor->name, "' is given twice");
    check(*tensor, array, role);
    slot = &array;
  }
  for (size_t i = 0; i < expected.size(); ++i)
    if (!matched[i])
      fail<DataError>(role, " '", expected[i].name, "' is missing");
  return matched;
}

class Session::Impl {
public:
  Impl(const Engine &engine, const SessionOptions &options)
      : context(cuda::CudaDriver::open(options), options.ordinal),
        pool(context), arenaBytes(engine.arenaBytes),
        takesSmallerBatches(engine.takesSmallerBatches) {
    engine.verify();
    if (engine.arch > context.arch())
      fail<DeviceError>(
          "the engine is compiled for sm_", engine.arch, ", but ",
          context.deviceName(), " is sm_", context.arch(),
          "; compile it again for an architecture no newer than that");
    cuda::Context::Scope scope(context);
    arena = context.allocate(engine.arenaBytes, "the arena");
    weights = context.allocate(engine.weights.size(), "the weights");
    context.upload(weights, engine.weights, "the weights");
    context.synchronize();
    for (const Module &module : engine.modules)
      modules.push_back(context.load(module, engine.arch));
    bind(engine);
    for (const Plan &plan : engine.otherPlans)
      bind(plan);
    numCompiled = plans.size();
  }

  /// A smaller batch gets a plan of its own on first use, which shares the
  /// launches of the next larger one. A sole plan is always found, so that
  /// `match` says what is wrong.
  size_t findPlan(std::span<const Input> given) {
    auto fits = [&](const Tensor &tensor) {
      return std::ranges::all_of(given, [&](const Input &array) {
        return array.shape == tensor.shape ||
               (array.name != tensor.name && !array.name.empty());
      });
    };
    for (size_t i = 0; i < plans.size(); ++i)
      if (std::ranges::all_of(plans[i].inputs, fits))
        return i;
    std::optional<BoundPlan> best;
    if (takesSmallerBatches && !given.empty() && !given.front().shape.empty())
      for (size_t i = 0; i < numCompiled; ++i)
        if (std::optional cut = plans[i].cutBatch(given.front().shape.front());
            cut && std::ranges::all_of(cut->inputs, fits) &&
            (!best || cut->readBytes < best->readBytes))
          best = std::move(cut);
    if (best) {
      plans.push_back(std::move(*best));
      return plans.size() - 1;
    }
    if (numCompiled == 1)
      return 0;
    std::string known;
    const char *separator = "";
    for (size_t i = 0; i < numCompiled; ++i) {
      for (const Tensor &tensor : plans[i].inputs) {
        known += concat(separator, tensor.name, "=", listText(tensor.shape));
        separator = " ";
      }
      separator = ", or ";
    }
    fail<DataError>(
        "the engine is not compiled for inputs of these shapes; it takes ",
        known);
  }

  std::vector<Output> run(std::span<const Input> given, Profile *profile) {
    cuda::Context::Scope scope(context);
    context.switchTo();
    const BoundPlan &plan = plans[findPlan(given)];
    upload(plan, given);
    if (profile) {
      *profile = {context.deviceName(), context.simulated()};
      for (const cuda::BoundLaunch &launch : plan.launches)
        profile->launches.push_back(context.measure(launch));
    } else {
      context.replay(plan.graph);
    }

    std::vector<Output> results;
    for (const Tensor &tensor : plan.outputs) {
      results.push_back({tensor.name, tensor.dtype, tensor.shape,
                         std::vector<uint8_t>(tensor.bytes())});
      context.download(results.back().data, arena + tensor.offset,
                       "output '" + tensor.name + "'");
    }
    context.synchronize();
    return results;
  }

  /// The arena after `work`, if it was `before`.
  std::vector<uint8_t> apply(std::span<const uint8_t> before, auto work) {
    cuda::Context::Scope scope(context);
    context.switchTo();
    context.upload(arena, before, "the arena");
    work();
    std::vector<uint8_t> after(before.size());
    context.download(after, arena, "the arena");
    context.synchronize();
    return after;
  }

  std::vector<LaunchCheck> check(std::span<const Input> given,
                                 Impl &reference) {
    const BoundPlan &own = plans[findPlan(given)],
                    &other = reference.plans[reference.findPlan(given)];
    if (arenaBytes != reference.arenaBytes ||
        own.launches.size() != other.launches.size())
      fail("the reference runs another engine");
    std::vector<uint8_t> state =
        reference.apply(std::vector<uint8_t>(arenaBytes),
                        [&] { reference.upload(other, given); });
    std::vector<LaunchCheck> checks;
    for (size_t i = 0; i < own.launches.size(); ++i) {
      std::vector<uint8_t> actual =
          apply(state, [&] { context.launch(own.launches[i]); });
      std::vector<uint8_t> expected = reference.apply(
          state, [&] { reference.context.launch(other.launches[i]); });
      LaunchCheck &check =
          checks.emplace_back(compareArenas(state, actual, expected));
      check.kernel = own.launches[i].launch.kernel;
      check.label = own.launches[i].launch.label;
      state = std::move(expected);
    }
    return checks;
  }

  double time(std::span<const Input> given, unsigned repeats) {
    cuda::Context::Scope scope(context);
    context.switchTo();
    const BoundPlan &plan = plans[findPlan(given)];
    upload(plan, given);
    return context.time(plan.graph, repeats);
  }

  bool enqueue(std::span<const Input> given, std::span<const Input> wanted,
               cuda::StreamHandle stream) {
    BoundPlan &plan = plans[findPlan(given)];
    std::vector<const Input *> places = match(plan.outputs, wanted, "output");
    Addresses addresses =
        plan.findInPlace(match(plan.inputs, given, "input"), places);
    cuda::Context::Scope scope(context);
    bool isCaptured = context.isCapturing(stream);
    if (isCaptured && !std::ranges::all_of(given, &Input::deviceAddress))
      fail<DataError>("inside a CUDA graph, each input must be on the device");
    cuda::GraphExecHandle graph =
        isCaptured ? nullptr : plan.findGraph(addresses, context);
    if (!isCaptured && !graph) {
      graph = plan.graph;
      std::ranges::fill(addresses, 0);
    }
    context.switchTo(stream);
    upload(plan, given, addresses);
    // A graph cannot be launched into a capture, but its kernels can.
    if (isCaptured)
      for (const cuda::BoundLaunch &launch : plan.rebind(addresses))
        context.launch(launch);
    else
      context.replay(graph);
    for (size_t i = 0; i < places.size(); ++i)
      if (const Tensor &output = plan.outputs[i];
          addresses[plan.inputs.size() + i] == 0)
        context.copy(places[i]->deviceAddress, arena + output.offset,
                     output.bytes(), "output '" + output.name + "'");
    context.mark();
    return isCaptured;
  }

  /// Each launch is repeated in a graph of its own, which leaves out the cost
  /// of events, and has its code and as much of its data as fits in cache.
  std::vector<double> timeLaunches() {
    constexpr unsigned copies = 20, replays = 11;
    cuda::Context::Scope scope(context);
    context.switchTo();
    std::vector<uint8_t> noise(arenaBytes);
    std::ranges::generate(noise, std::minstd_rand(arenaBytes));
    context.upload(arena, noise, "the arena");
    context.synchronize();
    const std::vector<cuda::BoundLaunch> &launches = plans.front().launches;
    std::vector<double> times;
    times.reserve(launches.size());
    for (const cuda::BoundLaunch &launch : launches)
      times.push_back(
          context.time(context.capture(std::vector(copies, launch)), replays) /
          copies);
    return times;
  }

  cuda::Context context;
  cuda::Pool pool;
  /// References to a plan stay valid as more are added.
  std::deque<BoundPlan> plans;

private:
  /// Leaves out the inputs that are `inPlace`.
  void upload(const BoundPlan &plan, std::span<const Input> given,
              const Addresses &inPlace = {}) {
    const std::vector<Tensor> &inputs = plan.inputs;
    std::vector<const Input *> matched = match(inputs, given, "input");
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!inPlace.empty() && inPlace[i] != 0)
        continue;
      std::string what = "input '" + inputs[i].name + "'";
      if (uint64_t from = matched[i]->deviceAddress)
        context.copy(arena + inputs[i].offset, from, inputs[i].bytes(), what);
      else
        context.upload(arena + inputs[i].offset, matched[i]->data, what);
      // Copies of the samples fill the batch, so no kernel reads stale bytes.
      for (uint64_t start = arena + inputs[i].offset,
                    filled = inputs[i].bytes();
           filled < plan.readBytes[i]; filled *= 2)
        context.copy(start + filled, start,
                     std::min(filled, plan.readBytes[i] - filled), what);
    }
  }

  void bind(const Plan &plan) {
    std::vector<cuda::BoundLaunch> launches;
    std::vector<bool> isMovable(plan.inputs.size() + plan.outputs.size());
    for (const Launch &launch : plan.launches) {
      cuda::BoundLaunch bound{
          launch, context.function(modules[launch.module], launch.kernel)};
      for (const Argument &argument : launch.arguments) {
        bool inArena = argument.buffer == Argument::Buffer::Arena;
        bound.parameters.push_back((inArena ? arena : weights) +
                                   argument.offset);
        if (argument.tensor != 0)
          isMovable[argument.tensor - 1] = true;
      }
      uint32_t &limit = sharedLimits[bound.function];
      if (launch.dynamicSharedBytes > limit) {
        limit = launch.dynamicSharedBytes;
        context.allowDynamicShared(bound);
      }
      launches.push_back(std::move(bound));
    }
    plans.push_back(
        {plan.inputs, plan.outputs, launches, context.capture(launches)});
    plans.back().isMovable = std::move(isMovable);
    for (const Tensor &input : plan.inputs)
      plans.back().readBytes.push_back(input.bytes());
  }

  uint64_t arenaBytes;
  bool takesSmallerBatches;
  size_t numCompiled = 0;
  cuda::DevicePointer arena = 0, weights = 0;
  std::vector<cuda::ModuleHandle> modules;
  /// Launches share functions, so a function's limit may only grow.
  std::unordered_map<cuda::FunctionHandle, uint32_t> sharedLimits;
};

Session::Session(const Engine &engine, const SessionOptions &options)
    : impl(std::make_shared<Impl>(engine, options)) {}
Session::Session(Session &&) noexcept = default;
Session &Session::operator=(Session &&) noexcept = default;
Session::~Session() = default;

std::string Session::findDevice(const SessionOptions &options) {
  return cuda::Context(cuda::CudaDriver::open(options), options.ordinal)
      .deviceName();
}

int Session::findOrdinal(const SessionOptions &options, uint64_t address) {
  int ordinal = 0;
  if (cuda::CudaDriver::open(options).pointerGetAttribute(
          &ordinal, cuda::PointerAttribute::DeviceOrdinal, address) !=
      cuda::Result::Success)
    fail<DataError>("the tensor's address is not one of a GPU's");
  return ordinal;
}

bool Session::simulated() const { return impl->context.simulated(); }

const std::string &Session::deviceName() const {
  return impl->context.deviceName();
}

const std::vector<Tensor> &Session::inputs(size_t plan) const {
  return impl->plans.at(plan).inputs;
}

const std::vector<Tensor> &Session::outputs(size_t plan) const {
  return impl->plans.at(plan).outputs;
}

size_t Session::findPlan(std::span<const Input> inputs) const {
  return impl->findPlan(inputs);
}

size_t Session::countLaunches(size_t plan) const {
  return impl->plans.at(plan).launches.size();
}

void Session::awaitDevice() {
  cuda::Context::Scope scope(impl->context);
  impl->context.synchronizeAll();
}

std::vector<Output> Session::run(std::span<const Input> inputs,
                                 Profile *profile) {
  return impl->run(inputs, profile);
}

std::vector<LaunchCheck> Session::check(std::span<const Input> inputs,
                                        Session &reference) {
  return impl->check(inputs, *reference.impl);
}

bool Session::enqueue(std::span<const Input> inputs,
                      std::span<const Input> outputs, uintptr_t stream) {
  return impl->enqueue(inputs, outputs,
                       std::bit_cast<cuda::StreamHandle>(stream));
}

size_t Session::countPending() {
  cuda::Context::Scope scope(impl->context);
  return impl->context.countPending();
}

void Session::wait() {
  cuda::Context::Scope scope(impl->context);
  impl->context.switchTo();
  impl->context.synchronize();
}

void Session::makeWait(uintptr_t stream) {
  cuda::Context::Scope scope(impl->context);
  impl->context.makeWait(std::bit_cast<cuda::StreamHandle>(stream));
}

std::shared_ptr<const uint64_t> Session::allocate(uint64_t bytes,
                                                  uintptr_t stream) {
  cuda::Context::Scope scope(impl->context);
  bool isCaptured =
      impl->context.isCapturing(std::bit_cast<cuda::StreamHandle>(stream));
  return {new uint64_t(impl->pool.take(bytes, !isCaptured)),
          [owner = impl, bytes, isCaptured](const uint64_t *address) {
            // The caller's graph writes there at each replay.
            if (!isCaptured)
              owner->pool.giveBack(*address, bytes);
            delete address;
          }};
}

void Session::read(uint64_t address, std::span<uint8_t> bytes) {
  cuda::Context::Scope scope(impl->context);
  impl->context.switchTo();
  impl->context.download(bytes, address, "an output");
  impl->context.synchronize();
}

std::vector<double> Session::timeLaunches() { return impl->timeLaunches(); }

double Session::time(std::span<const Input> inputs, unsigned repeats) {
  return impl->time(inputs, repeats);
}

} // namespace qfuse::runtime
