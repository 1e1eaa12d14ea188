// qfuse._core: the driver and the runtime, for the Python package to wrap.

#include "Bindings.h"
#include "qfuse/Runtime/Error.h"

namespace nb = nanobind;
using namespace qfuse;

template <typename Kind>
static nb::object bindError(nb::handle module, const char *name,
                            nb::handle base) {
  nb::object bound = nb::exception<Kind>(module, name, base);
  // A message may quote names from a damaged file, which need not be UTF-8.
  nb::register_exception_translator(
      [](const std::exception_ptr &thrown, void *type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Kind &caught) {
          PyErr_SetObject(static_cast<PyObject *>(type),
                          nb::bytes(caught.what())
                              .attr("decode")("utf-8", "backslashreplace")
                              .ptr());
        }
      },
      bound.ptr());
  return bound;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): nanobind's signature.
NB_MODULE(_core, module) {
  nb::object error =
      bindError<runtime::Error>(module, "Error", PyExc_Exception);
  bindError<runtime::DataError>(module, "DataError", error);
  bindError<runtime::DeviceError>(module, "DeviceError", error);
  bindError<runtime::ModelError>(module, "ModelError", error);

  module.attr("version") = QFUSE_VERSION;
  bindCalibration(module);
  bindDriver(module);
  bindFiles(module);
  bindRuntime(module);
  bindTools(module);
  bindTraining(module);
}
