// Sessions, and the tensors that they exchange by DLPack.

#include "Bindings.h"
#include "qfuse/Runtime/Session.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <bit>
#include <mutex>

namespace nb = nanobind;
using namespace qfuse;
using runtime::DataError;
using runtime::DType;
using runtime::Error;

using Arrays = std::vector<std::pair<std::string, nb::ndarray<nb::ro>>>;

static const std::pair<DType, nb::dlpack::dtype> dtypes[] = {
    {DType::Bool, nb::dtype<bool>()},
    {DType::F16, {static_cast<uint8_t>(nb::dlpack::dtype_code::Float), 16, 1}},
    {DType::F32, nb::dtype<float>()},
    {DType::F64, nb::dtype<double>()},
    {DType::I8, nb::dtype<int8_t>()},
    {DType::I16, nb::dtype<int16_t>()},
    {DType::I32, nb::dtype<int32_t>()},
    {DType::I64, nb::dtype<int64_t>()},
    {DType::U8, nb::dtype<uint8_t>()},
    {DType::U16, nb::dtype<uint16_t>()},
    {DType::U32, nb::dtype<uint32_t>()},
    {DType::U64, nb::dtype<uint64_t>()}};

namespace {
/// A session that several Python threads may hold.
class Session {
public:
  Session(std::shared_ptr<const runtime::Engine> engine,
          const runtime::SessionOptions &options)
      : engine(std::move(engine)), options(options),
        session(*this->engine, options) {}

  /// DLPack's. The simulator's addresses must not pass for a GPU's.
  int getDeviceType() const {
    constexpr int extensionDevice = 12;
    return session.simulated() ? extensionDevice : nb::device::cuda::value;
  }
  runtime::Input describe(const std::string &name,
                          const nb::ndarray<nb::ro> &array) const;
  std::vector<runtime::Input> describe(const Arrays &arrays) const {
    std::vector<runtime::Input> described;
    for (const auto &[name, array] : arrays)
      described.push_back(describe(name, array));
    return described;
  }
  auto use(const auto &work) {
    nb::gil_scoped_release unlocked;
    std::scoped_lock lock(mutex);
    return work();
  }

  /// These are kept so that the engine can be loaded on another card too.
  std::shared_ptr<const runtime::Engine> engine;
  runtime::SessionOptions options;
  runtime::Session session;

private:
  std::mutex mutex;
};

struct DeviceMemory {
  Session &owner;
  runtime::Tensor tensor;
  std::shared_ptr<const uint64_t> address;
};
} // namespace

runtime::Input Session::describe(const std::string &name,
                                 const nb::ndarray<nb::ro> &array) const {
  const auto *dtype = std::ranges::find_if(
      dtypes, [&](const auto &known) { return known.second == array.dtype(); });
  if (dtype == std::end(dtypes))
    throw DataError(
        "an engine takes only arrays of floats, integers and booleans");
  for (int64_t axis = array.ndim(), stride = 1; axis-- > 0;
       stride *= array.shape(axis))
    if (array.shape(axis) > 1 && array.stride(axis) != stride)
      throw DataError("an engine takes only contiguous tensors");
  runtime::Input input{name,
                       dtype->first,
                       {array.shape_ptr(), array.shape_ptr() + array.ndim()}};
  if (array.device_type() == nb::device::cpu::value)
    input.data = {static_cast<const uint8_t *>(array.data()), array.nbytes()};
  else if (array.device_type() == getDeviceType() &&
           array.device_id() == options.ordinal)
    input.deviceAddress = std::bit_cast<uintptr_t>(array.data());
  else
    throw DataError("a tensor is on another device than " +
                    session.deviceName() + " (device " +
                    std::to_string(options.ordinal) + ")");
  return input;
}

static void openSession(Session *place, const std::filesystem::path &engine,
                        const std::string &name) {
  std::optional<runtime::Device> device = runtime::parseDevice(name);
  if (!device)
    throw Error("the device must be auto, gpu or sim, not '" + name + "'");
  nb::gil_scoped_release unlocked;
  new (place)
      Session(std::make_shared<runtime::Engine>(runtime::Engine::load(engine)),
              {.device = *device});
}

static Session *openOnCard(const Session &self, int ordinal) {
  runtime::SessionOptions options = self.options;
  options.ordinal = ordinal;
  nb::gil_scoped_release unlocked;
  return new Session(self.engine, options);
}

static nb::list getOutputs(const Session &self, size_t plan) {
  nb::list outputs;
  for (const runtime::Tensor &tensor : self.session.outputs(plan))
    outputs.append(nb::make_tuple(tensor.name,
                                  std::string(runtime::dtypeName(tensor.dtype)),
                                  tensor.shape));
  return outputs;
}

static size_t findPlan(
    const Session &self,
    const std::vector<std::pair<std::string, std::vector<int64_t>>> &shapes) {
  std::vector<runtime::Input> inputs;
  inputs.reserve(shapes.size());
  for (const auto &[name, shape] : shapes)
    inputs.push_back({.name = name, .shape = shape});
  return self.session.findPlan(inputs);
}

static nb::tuple run(Session &self, const Arrays &arrays, bool profiled) {
  std::vector<runtime::Input> inputs = self.describe(arrays);
  runtime::Profile profile;
  nb::list results;
  for (const runtime::Output &output : self.use([&] {
         return self.session.run(inputs, profiled ? &profile : nullptr);
       }))
    results.append(nb::bytearray(output.data.data(), output.data.size()));
  return nb::make_tuple(results, profiled ? profile.toJson() : "");
}

static nb::list check(Session &self, const Arrays &arrays, Session &reference) {
  std::vector<runtime::Input> inputs = self.describe(arrays);
  nb::list launches;
  for (const runtime::LaunchCheck &launch :
       self.use([&] { return self.session.check(inputs, reference.session); }))
    launches.append(
        nb::make_tuple(nb::bytes(launch.kernel.data(), launch.kernel.size()),
                       nb::bytes(launch.label.data(), launch.label.size()),
                       launch.written, launch.different, launch.wrong));
  return launches;
}

static DeviceMemory allocate(Session &self, size_t plan, size_t output,
                             uintptr_t stream) {
  const runtime::Tensor &tensor = self.session.outputs(plan).at(output);
  return {self, tensor, self.use([&] {
            return self.session.allocate(tensor.bytes(), stream);
          })};
}

static bool enqueue(Session &self, const Arrays &inputs, const Arrays &outputs,
                    uintptr_t stream) {
  return self.use(
      [&, from = self.describe(inputs), to = self.describe(outputs)] {
        return self.session.enqueue(from, to, stream);
      });
}

static nb::ndarray<> toCapsule(DeviceMemory &self) {
  std::vector<size_t> shape(self.tensor.shape.begin(), self.tensor.shape.end());
  const auto *dtype = std::ranges::find_if(dtypes, [&](const auto &known) {
    return known.first == self.tensor.dtype;
  });
  return {std::bit_cast<void *>(*self.address),
          shape.size(),
          shape.data(),
          nb::find(self),
          nullptr,
          dtype->second,
          self.owner.getDeviceType(),
          self.owner.options.ordinal};
}

static nb::bytearray readMemory(DeviceMemory &self) {
  std::vector<uint8_t> bytes(self.tensor.bytes());
  self.owner.use([&] { self.owner.session.read(*self.address, bytes); });
  return nb::bytearray(bytes.data(), bytes.size());
}

void qfuse::bindRuntime(nb::module_ &module) {
  nb::class_<DeviceMemory>(module, "DeviceMemory")
      .def("capsule", toCapsule)
      .def("read", readMemory);
  nb::class_<Session>(module, "Session")
      .def("__init__", openSession)
      .def_prop_ro("device",
                   [](Session &self) { return self.session.deviceName(); })
      .def_prop_ro("simulated",
                   [](Session &self) { return self.session.simulated(); })
      .def_prop_ro("device_type", &Session::getDeviceType)
      .def("find_plan", findPlan)
      .def("outputs", getOutputs)
      .def_prop_ro("ordinal",
                   [](Session &self) { return self.options.ordinal; })
      .def("open_on_card", openOnCard)
      .def("count_pending",
           [](Session &self) {
             return self.use([&] { return self.session.countPending(); });
           })
      .def("wait",
           [](Session &self) { self.use([&] { self.session.wait(); }); })
      .def("run", run)
      .def("check", check)
      .def("time",
           [](Session &self, const Arrays &arrays, unsigned repeats) {
             return self.use([&, inputs = self.describe(arrays)] {
               return self.session.time(inputs, repeats);
             });
           })
      .def("time_launches",
           [](Session &self) {
             return self.use([&] { return self.session.timeLaunches(); });
           })
      .def("allocate", allocate, nb::keep_alive<0, 1>())
      .def("enqueue", enqueue)
      .def("make_wait", [](Session &self, uintptr_t stream) {
        self.use([&] { self.session.makeWait(stream); });
      });
}
