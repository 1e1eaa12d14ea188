// The commands, each of which goes from one file to another. A command writes
// its output whole or not at all. Its error is one message for the user.

#ifndef QFUSE_DRIVER_DRIVER_H
#define QFUSE_DRIVER_DRIVER_H

#include "qfuse/Driver/Host.h"
#include "qfuse/Driver/Report.h"
#include "qfuse/Explain/Explanation.h"
#include "qfuse/Target/ONNX/Import.h"
#include "qfuse/Transforms/Passes.h"

namespace qfuse {

/// The error of a model that cannot be imported.
struct UnreadableModel : llvm::ErrorInfo<UnreadableModel, llvm::StringError> {
  explicit UnreadableModel(const llvm::Twine &message)
      : ErrorInfo(message, llvm::inconvertibleErrorCode()) {}
  static inline char ID; // NOLINT(readability-identifier-naming): LLVM's.
};

/// The error budget, unless one is given. docs/measurements.md has the results
/// that it was chosen by.
inline constexpr double defaultMaxError = 0.1;
/// The default budget for int4 and FP8, whose rounding alone exceeds
/// `defaultMaxError`.
inline constexpr double defaultCoarseMaxError = 0.3;

struct VerifyOptions {
  /// The host runs the result beside the input. Its samples, if it has any,
  /// also give the statistics, unless `pipeline.stats` names files.
  Host *host = nullptr;
  bool verify = true;
  /// The costliest edits are denied until no output has a larger error.
  std::optional<double> maxError;
};

struct OptimizeOptions : VerifyOptions {
  PipelineOptions pipeline;
  /// Where to write the result's grids as AIMET encodings, and in which format.
  std::string encodings, encodingsVersion = "1.0.0";
};

/// Repairs the ONNX model at `input` and writes it to `output`. With
/// `pipeline.quantize`, its float layers are quantized first.
llvm::Expected<Report> optimizeModel(llvm::StringRef input,
                                     llvm::StringRef output,
                                     const OptimizeOptions &options);

/// Collects the statistics of the model at `input` on the samples of `host`.
/// Merges them with the files `shards`, and writes them to `output`. Returns
/// the total number of samples. If `output` ends in .safetensors, it gets the
/// moments for AWQ and GPTQ instead.
llvm::Expected<uint64_t> calibrateModel(llvm::StringRef input,
                                        llvm::StringRef output, Host &host,
                                        llvm::ArrayRef<std::string> shards);

/// Says where `pipeline` would quantize the float model at `input`, as JSON.
/// `grids` has the grids of activations, and `quantizers` has the quantizers
/// that share those grids. `layers` has the grids of each layer's two operands.
/// `floats` lists the layers that stay float.
llvm::Expected<std::string> placeQuantizers(llvm::StringRef input,
                                            PipelineOptions pipeline);

/// Predicts what the runtime of `target` makes of an ONNX model. A `.json` file
/// is read as the layers of a TensorRT engine instead, with the times in
/// `profile`; for NAME.graph.json that defaults to NAME.profile.json.
llvm::Expected<Explanation> explainFile(llvm::StringRef path,
                                        llvm::StringRef target,
                                        llvm::StringRef profile = "");

} // namespace qfuse

#endif // QFUSE_DRIVER_DRIVER_H
