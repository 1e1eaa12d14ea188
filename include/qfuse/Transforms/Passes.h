// The passes that repair and fuse a quantized model, and their pipeline.

#ifndef QFUSE_TRANSFORMS_PASSES_H
#define QFUSE_TRANSFORMS_PASSES_H

#include "mlir/Pass/Pass.h"

namespace qfuse {

struct Calibration;
struct Target;

#define GEN_PASS_DECL
#include "qfuse/Transforms/Passes.h.inc"

/// The options of `--qfuse-optimize`. Each goes to the passes that have an
/// option of the same name.
struct PipelineOptions {
  std::string target = "generic";
  bool exact = false;
  llvm::SmallVector<std::string> keep;

  llvm::SmallVector<std::string> stats;
  std::string calibrator = "mse";

  /// Whether to quantize float layers. The options below need it.
  bool quantize = false;
  std::string config;
  llvm::SmallVector<std::string> exclude;
  bool equalize = false, correctBias = false;
  /// If given, these take the place of `target`, and of `stats` and
  /// `calibrator`. They must outlive the passes.
  const Target *targetObject = nullptr;
  const Calibration *calibration = nullptr;

  /// The formats to quantize to. Empty or 0 is the default.
  std::string weights, activations;
  int64_t blockSize = 0;
  /// How the driver rounds low-precision weights: "nearest", "awq", "gptq" or
  /// "awq+gptq".
  std::string rounding;
  /// Files of moments for that rounding, as `calibrateModel` writes them.
  llvm::SmallVector<std::string> moments;
  /// The layers that the recipe leaves in float, but whose weights may still be
  /// int8, by the ids of their results.
  llvm::SmallVector<std::string> weightsAlone;
};

/// Adds `--qfuse-optimize` to a pass manager on modules or functions: the
/// recipe if asked; folding, placement, unification and propagation until
/// nothing changes; and then fusion.
void buildOptimizePipeline(mlir::OpPassManager &manager,
                           const PipelineOptions &options = {});

/// Adds only the passes that `--qfuse-optimize` runs on a float model before it
/// quantizes. Those passes may change a layer's weight.
void buildFoldingPipeline(mlir::OpPassManager &manager,
                          const PipelineOptions &options);

/// Whether `name` is a rule that `keep` can deny.
bool isRule(llvm::StringRef name);

/// Makes the passes and the pipeline available by name.
void registerPasses();

} // namespace qfuse

#endif // QFUSE_TRANSFORMS_PASSES_H
