// The table of known cards.

#include "qfuse/Codegen/Architecture.h"

#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace qfuse::cuda;

/// The first card of an architecture stands for it. The figures are those of
/// data sheets, except that the rates of L2 are reasoned from its width.
static constexpr Architecture cards[] = {
    // clang-format off
    // card, architecture; multiprocessors, shared KB, products; GHz; L2 MB, L2 and DRAM rates
    {"rtx2080ti", "sm_75",   75,  68,  64, 1700, 1.55, 5.5, 2000,  550},
    {"t4",        "sm_75",   75,  40,  64, 1300, 1.25,   4, 1200,  280},
    {"a100",      "sm_80",   80, 108, 164, 2900, 1.41,  40, 4000, 1700},
    {"a30",       "sm_80",   80,  56, 164, 2900, 1.44,  24, 2400,  840},
    {"a40",       "sm_86",   86,  84, 100, 1800, 1.74,   6, 2400,  630},
    {"a10",       "sm_86",   86,  72, 100, 1700, 1.70,   6, 2200,  540},
    {"rtx3090",   "sm_86",   86,  82, 100, 1700, 1.70,   6, 2400,  840},
    {"orin",      "sm_87",   87,  16, 164, 2700, 1.30,   4,  600,  180},
    {"orin-nx",   "sm_87",   87,   8, 164, 1900, 0.92,   2,  300,   90},
    {"rtx4090",   "sm_89",   89, 128, 100, 2600, 2.52,  72, 5000,  900},
    {"l4",        "sm_89",   89,  58, 100, 2100, 2.04,  48, 2000,  270},
    {"l40s",      "sm_89",   89, 142, 100, 2600, 2.52,  96, 5000,  780},
    {"h100",      "sm_90",   90, 132, 228, 4700, 1.98,  50, 6000, 3000},
    {"h200",      "sm_90",   90, 132, 228, 4700, 1.98,  50, 6000, 4300},
    {"b200",      "sm_100", 100, 148, 228, 4700, 1.97, 126, 9000, 7000},
    {"rtx5090",   "sm_120", 120, 170, 100, 2500, 2.41,  96, 7000, 1600},
    // clang-format on
};

FailureOr<Architecture> Architecture::find(StringRef name, Location location) {
  llvm::SetVector<StringRef> architectures, names;
  for (const Architecture &known : cards) {
    if (known.name == name || known.card.equals_insensitive(name))
      return known;
    architectures.insert(known.name);
    names.insert(known.card);
  }
  return emitError(location, "cannot compile for '")
         << name << "': the supported architectures are "
         << llvm::join(architectures, ", ") << ", and the known cards "
         << llvm::join(names, ", ");
}
