// What a runtime makes of a model, free of MLIR's types.

#ifndef QFUSE_EXPLAIN_EXPLANATION_H
#define QFUSE_EXPLAIN_EXPLANATION_H

#include "qfuse/Analysis/KernelCounts.h"
#include "llvm/Support/JSON.h"

namespace qfuse {

struct Explanation {
  struct Edge {
    /// An index into `steps`.
    size_t from = 0;
    bool isInteger = false;
    std::string shape;
  };
  struct Step {
    /// A `Conversion` only quantizes or dequantizes, a `Reformat` only changes
    /// a layout, and a `View` costs nothing.
    enum Kind { Input, Output, View, Kernel, Conversion, Reformat };

    Kind kind = Kernel;
    bool isInteger = false;
    /// What it computes, and the user's names for that.
    std::vector<std::string> ops, nodes;
    /// For a convolution or matrix product: the names by which another file may
    /// know it.
    std::optional<std::vector<std::string>> layer;
    /// Milliseconds if measured, and else an estimated share of the whole.
    double cost = 0;
    std::vector<Edge> inputs;
    /// Its layers that qfuse does not model, and those of them in float.
    size_t otherLayers = 0, otherFloatLayers = 0;
    /// Whether its layer is quantized in a format that qfuse does not model.
    bool hasOtherFormat = false;
    /// If the explanation has `launches`: those that compute it.
    std::vector<size_t> launches;
  };
  /// All instances of one cause.
  struct Finding {
    std::string cause, reason, blocks, fix;
    /// The kind of the edit that fixes it.
    std::string fixKind;
    /// Whether the runtime computes the model wrongly or refuses it.
    bool isWarning = false;
    size_t instances = 0;
    /// In the unit of a step's.
    double cost = 0;
    std::vector<std::string> nodes;
    std::vector<size_t> steps;
  };

  /// How all this is known.
  std::string basis;
  bool isMeasured = false;
  /// How many the runtime makes, if that is known. Steps can share one.
  std::optional<size_t> launches;
  std::vector<Step> steps;
  /// Warnings first, and then the costliest.
  std::vector<Finding> findings;

  KernelCounts count() const;
  /// docs/explain.md has the format.
  llvm::json::Object toJson() const;
};

/// Reads what `trtexec` writes with `--exportLayerInfo`, and with
/// `--exportProfile` unless that is null.
llvm::Expected<Explanation>
readTensorRtLayers(const llvm::json::Value &layers,
                   const llvm::json::Value &profile);

/// Both as `a` and `b`, and the layers and other steps in which they differ.
llvm::json::Object diff(const Explanation &a, const Explanation &b);

} // namespace qfuse

#endif // QFUSE_EXPLAIN_EXPLANATION_H
