// qfuse._core: the driver and the runtime, for the Python package to wrap.

#include "Bindings.h"
#include "qfuse/Runtime/Session.h"

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;
using namespace qfuse;
using runtime::Error;
using std::filesystem::path;

using Shape = std::vector<int64_t>;
using Bytes =
    nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
/// Name, NumPy's name for the element type, shape and contents.
using Array = std::tuple<std::string, std::string, Shape, Bytes>;

static nb::tuple run(const path &engine, const std::vector<Array> &arrays,
                     const std::string &deviceName, bool profiled) {
  std::optional<runtime::Device> device = runtime::parseDevice(deviceName);
  if (!device)
    throw Error("the device must be auto, gpu or sim, not '" + deviceName +
                "'");
  std::vector<runtime::Input> inputs;
  for (const auto &[name, type, shape, bytes] : arrays) {
    std::optional<runtime::DType> dtype = runtime::parseDType(type);
    if (!dtype)
      throw Error("an engine takes no array of " + type);
    inputs.push_back({name, *dtype, shape, {bytes.data(), bytes.size()}});
  }

  std::optional<runtime::Session> session;
  std::vector<runtime::Output> outputs;
  runtime::Profile profile;
  {
    nb::gil_scoped_release unlocked;
    session.emplace(runtime::Engine::load(engine),
                    runtime::SessionOptions{.device = *device});
    outputs = session->run(inputs, profiled ? &profile : nullptr);
  }
  nb::list results;
  for (const runtime::Output &output : outputs)
    results.append(nb::make_tuple(
        output.name, std::string(runtime::dtypeName(output.dtype)),
        output.shape, nb::bytearray(output.data.data(), output.data.size())));
  return nb::make_tuple(results, session->deviceName(), session->simulated(),
                        profiled ? profile.toJson() : "");
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): nanobind's signature.
NB_MODULE(_core, module) {
  nb::object error = nb::exception<Error>(module, "Error");
  // A message may quote names from a damaged file, which need not be UTF-8.
  nb::register_exception_translator(
      [](const std::exception_ptr &thrown, void *type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Error &caught) {
          PyErr_SetObject(static_cast<PyObject *>(type),
                          nb::bytes(caught.what())
                              .attr("decode")("utf-8", "backslashreplace")
                              .ptr());
        }
      },
      error.ptr());

  module.attr("version") = QFUSE_VERSION;
  bindCalibration(module);
  bindDriver(module);
  module.def("run", run);
}
