// qfuse-opt and qfuse-translate, which share the module's copy of MLIR.

#include "Bindings.h"
#include "qfuse/Runtime/Error.h"
#include "qfuse/Tools/Main.h"
#include "qfuse/Transforms/Passes.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;

void qfuse::bindTools(nb::module_ &module) {
  module.def(
      "optimize_linalg",
      [](const std::string &text, const std::string &target, bool exact,
         const std::vector<std::string> &keep) {
        llvm::Expected<std::string> result =
            optimizeLinalg(text, {target, exact, llvm::to_vector(keep)});
        if (!result)
          throw runtime::ModelError(toString(result.takeError()));
        return *result;
      },
      nb::call_guard<nb::gil_scoped_release>());
  module.def("run_tool",
             [](bool translates, const std::vector<nb::bytes> &arguments) {
               std::vector<char *> argv;
               argv.reserve(arguments.size() + 1);
               for (const nb::bytes &argument : arguments)
                 argv.push_back(const_cast<char *>(argument.c_str()));
               int argc = static_cast<int>(argv.size());
               argv.push_back(nullptr);
               return translates ? translateMain(argc, argv.data())
                                 : optMain(argc, argv.data());
             });
}
