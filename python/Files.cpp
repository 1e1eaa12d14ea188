// The writer of outputs, and temporary folders.

#include "Bindings.h"
#include "qfuse/Runtime/Outputs.h"
#include "qfuse/Target/ONNX/Import.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;
using namespace qfuse;
using std::filesystem::path;

namespace {
/// Python's `with` ends these, where C++ has a destructor do so.
struct Outputs : std::optional<runtime::Outputs> {
  explicit Outputs(const std::vector<path> &inputs) { emplace(inputs); }
};
struct TemporaryFolder : std::optional<runtime::TemporaryFolder> {
  TemporaryFolder() { emplace(); }
};
} // namespace

void qfuse::bindFiles(nb::module_ &module) {
  using Unlocked = nb::call_guard<nb::gil_scoped_release>;
  nb::class_<Outputs>(module, "Outputs")
      .def(nb::init<const std::vector<path> &>())
      .def("add", [](Outputs &self,
                     const path &file) { return self.value().add(file); })
      .def(
          "commit", [](Outputs &self) { self.value().commit(); }, Unlocked())
      .def("close", [](Outputs &self) { self.reset(); });
  nb::class_<TemporaryFolder>(module, "TemporaryFolder")
      .def(nb::init<>())
      .def_prop_ro("path",
                   [](TemporaryFolder &self) { return self.value().get(); })
      .def("close", [](TemporaryFolder &self) { self.reset(); });
  module.def("write_file", [](const path &file, const nb::bytes &bytes) {
    runtime::writeFile(file, {bytes.c_str(), bytes.size()});
  });
  module.def("find_external_files", [](const path &model) {
    std::vector<std::string> files = findExternalFiles(model.native());
    return std::vector<path>(files.begin(), files.end());
  });
  module.def("stop_on_signals", runtime::stopOnSignals);
}
