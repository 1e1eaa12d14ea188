// qfuse._core: the driver and the runtime, for the Python package to wrap.

#include "Bindings.h"
#include "qfuse/Runtime/Error.h"

namespace nb = nanobind;
using namespace qfuse;
using runtime::Error;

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
  bindRuntime(module);
  bindTools(module);
  bindTraining(module);
}
