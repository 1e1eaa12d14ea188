// The table of supported architectures.

#include "qfuse/Codegen/Architecture.h"

#include "mlir/IR/Diagnostics.h"

using namespace mlir;
using namespace qfuse::cuda;

static constexpr Architecture architectures[] = {
    {"sm_75", 75, "+ptx78", 68, 64, 1700},
    {"sm_80", 80, "+ptx78", 108, 164, 2900},
    {"sm_86", 86, "+ptx78", 84, 100, 1800},
    {"sm_87", 87, "+ptx78", 16, 164, 2700},
    {"sm_89", 89, "+ptx78", 128, 100, 2600},
    {"sm_90", 90, "+ptx78", 132, 228, 4700},
    {"sm_100", 100, "+ptx86", 148, 228, 4700},
    {"sm_120", 120, "+ptx87", 170, 100, 2500},
};

FailureOr<Architecture> Architecture::find(StringRef name, Location location) {
  for (const Architecture &architecture : architectures)
    if (architecture.name == name)
      return architecture;
  InFlightDiagnostic error = emitError(location, "cannot compile for '");
  error << name << "': the supported architectures are ";
  llvm::interleaveComma(architectures, error, [&](const Architecture &known) {
    error << known.name;
  });
  return error;
}
