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
    /// The types of the ops that the step computes, and the names of their
    /// nodes.
    std::vector<std::string> ops, nodes;
    /// Set for a convolution or matrix product: the names by which `diff` finds
    /// the same layer in another file.
    std::optional<std::vector<std::string>> layer;
    /// Milliseconds if measured, and else an estimated share of the whole.
    double cost = 0;
    std::vector<Edge> inputs;
    /// How many of the step's layers qfuse does not model, and how many of
    /// those run in float.
    size_t otherLayers = 0, otherFloatLayers = 0;
    /// Whether its layer is quantized in a format that qfuse does not model.
    bool hasOtherFormat = false;
    /// If `Explanation::launches` is set: the numbers of the launches that
    /// compute this step.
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
    /// In the same unit as `Step::cost`.
    double cost = 0;
    std::vector<std::string> nodes;
    std::vector<size_t> steps;
  };

  /// A sentence that says what the explanation is based on.
  std::string basis;
  bool isMeasured = false;
  /// The number of launches, if it is known. Several steps can share a launch.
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

/// A JSON object with both explanations, and with the layers and other steps in
/// which they differ.
llvm::json::Object diff(const Explanation &a, const Explanation &b);

} // namespace qfuse

#endif // QFUSE_EXPLAIN_EXPLANATION_H
