// What one run of the compiler did to a model, free of MLIR's types.

#ifndef QFUSE_DRIVER_REPORT_H
#define QFUSE_DRIVER_REPORT_H

#include "qfuse/Analysis/KernelCounts.h"
#include "llvm/ADT/StringRef.h"

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace qfuse {

/// What running a result beside its input has shown.
struct Judgement {
  /// The indices `[begin, end)` along an axis.
  struct Slice {
    unsigned axis = 0;
    int64_t begin = 0, end = 0;
  };
  /// The error of an output, or of one of the parts that concats have joined
  /// into an output. An error is `rms(result - given) / rms(given)`.
  struct Output {
    std::string name;
    std::optional<Slice> slice;
    double error = 0;
    /// Set for a tensor that is judged in place of an output: the op that it
    /// flows into, such as TopK.
    std::string before;
  };
  /// The result of a layer, with the error of all that came before.
  struct Layer {
    std::string id;
    std::vector<std::string> nodes;
    double error = 0;
  };

  uint64_t judgedSamples = 0;
  /// "unseen" samples, "calibration" samples, samples that were "given" beside
  /// statistics, or "generated" inputs.
  std::string judgedOn;
  /// Whether ONNX Runtime's optimizations were on.
  bool judgedOptimized = false;
  /// Why nothing was measured, although verification was on.
  std::string unjudged;
  std::vector<Output> outputs;
  std::vector<Layer> layers;
  std::optional<double> maxError;
  /// The error that the given model causes by rounding its activations. It is
  /// set only if it has widened the default budget.
  std::optional<double> roundingNoise;
  /// The calibrator, if verification has added a headroom to it.
  std::string calibrator;
  /// The edits and rules that were denied, for their error or their time.
  std::vector<std::string> denied;
  /// The result's time in ONNX Runtime over the input's, on this machine.
  std::optional<double> timeRatio;

  double getWorstError() const;
};

struct Report : Judgement {
  /// A ledger entry.
  struct Entry {
    std::string id, pass, kind, reason;
    std::vector<std::string> nodes;

    llvm::StringRef getRule() const {
      return llvm::StringRef(id).split(':').first;
    }
    llvm::StringRef getSubject() const {
      return llvm::StringRef(id).split(':').second;
    }
  };
  struct Launch {
    std::string family, label;
    bool onTensorCores = false;
    /// The cost model's estimate.
    double microseconds = 0;
  };

  std::string target;
  /// What the target would launch for the model as it came, and as repaired.
  KernelCounts before, after;
  /// The ledger. Fusion changes nothing in the model, so supergroups are listed
  /// apart from edits.
  std::vector<Entry> edits, supergroups, refusals;
  /// The engine's launches, if one was compiled.
  std::vector<Launch> launches;
  /// The size of the engine's arena, and the most bytes that are in use at one
  /// launch.
  uint64_t arenaBytes = 0, liveBytes = 0;

  /// How many samples were calibrated on.
  uint64_t samples = 0;
  /// How many tensors stay float only for want of a range.
  size_t missingRanges = 0;
  /// The sizes of the two files.
  uint64_t inputBytes = 0, outputBytes = 0;

  /// The file that `--report` writes. docs/commands.md has its format.
  std::string toJson() const;
};

} // namespace qfuse

#endif // QFUSE_DRIVER_REPORT_H
