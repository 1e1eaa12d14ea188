// The command that writes an engine. It is built only with the CUDA back end.

#ifndef QFUSE_DRIVER_COMPILE_H
#define QFUSE_DRIVER_COMPILE_H

#include "qfuse/Driver/Driver.h"
#include "qfuse/Target/CUDA/Tune.h"
#include "qfuse/Transforms/Passes.h"

namespace qfuse {

struct CompileOptions : VerifyOptions {
  ImportOptions import = {.freezeDefaults = true};
  /// Further sets of input shapes, in the form of `import.inputShapes`. The
  /// engine gets one more plan for each set.
  std::vector<std::map<std::string, std::vector<int64_t>>> otherShapes;
  PipelineOptions pipeline = {.target = "cuda"};
  CudaOptions cuda;
  /// If given, the engine takes 8-bit pixels, and normalizes them with these
  /// options.
  std::optional<TakePixelsPassOptions> pixels;
  /// If given, tiles are chosen by measurement.
  std::optional<Tuning> tuning;
};

/// Repairs the ONNX model at `input` and writes its engine to `output`. With
/// `pipeline.quantize`, its float layers are quantized first.
llvm::Expected<Report> compileModel(llvm::StringRef input,
                                    llvm::StringRef output,
                                    const CompileOptions &options);

} // namespace qfuse

#endif // QFUSE_DRIVER_COMPILE_H
