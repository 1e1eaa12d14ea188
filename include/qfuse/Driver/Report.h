// What one run of the compiler did to a model, free of MLIR's types.

#ifndef QFUSE_DRIVER_REPORT_H
#define QFUSE_DRIVER_REPORT_H

#include "qfuse/Analysis/Kernels.h"

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace qfuse {

struct Report {
  /// A ledger entry.
  struct Entry {
    std::string id, pass, kind, reason;
    std::vector<std::string> nodes;
  };
  struct Launch {
    std::string family, label;
    bool onTensorCores = false;
  };
  /// The indices `[begin, end)` along an axis.
  struct Slice {
    unsigned axis = 0;
    int64_t begin = 0, end = 0;
  };
  /// An output, or one of the parts that concats made it of. An error is the
  /// root mean square of the difference from the input model, over that of the
  /// input model's values.
  struct Output {
    std::string name;
    std::optional<Slice> slice;
    double error = 0;
  };
  /// The result of a layer, with the error of all that came before.
  struct Layer {
    std::string id;
    std::vector<std::string> nodes;
    double error = 0;
  };

  std::string target;
  /// What the target would launch for the model as it came, and as repaired.
  KernelCounts before, after;
  /// Changes to the model. Fusion makes none, so supergroups stand apart.
  std::vector<Entry> edits, supergroups, refusals;
  /// The engine's launches, if one was compiled.
  std::vector<Launch> launches;
  /// Its arena, and the most of that which is in use at one launch.
  uint64_t arenaBytes = 0, liveBytes = 0;

  /// How many samples were calibrated on, and how many errors were measured on.
  uint64_t samples = 0, judgedSamples = 0;
  /// How many tensors stay float only for want of a range.
  size_t missingRanges = 0;
  std::vector<Output> outputs;
  std::vector<Layer> layers;
  /// The edits that were denied to keep the error within its limit.
  std::vector<std::string> denied;

  double getWorstError() const;
  /// The file that `--report` writes. docs/commands.md has its format.
  std::string toJson() const;
};

} // namespace qfuse

#endif // QFUSE_DRIVER_REPORT_H
