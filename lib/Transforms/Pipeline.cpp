// The `--qfuse-optimize` pipeline, and registration.

#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"
#include "qfuse/Transforms/Passes.h"

using namespace mlir;
using namespace qfuse;

namespace {
#define GEN_PASS_REGISTRATION
#include "qfuse/Transforms/Passes.h.inc"

struct PipelineFlags : PassPipelineOptions<PipelineFlags> {
  Option<std::string> target{
      *this, "target", llvm::cl::init("generic"),
      llvm::cl::desc("A built-in target or the path of a target file")};
  Option<bool> exact{*this, "exact",
                     llvm::cl::desc("Make no requantizing edit")};
  ListOption<std::string> keep{
      *this, "keep",
      llvm::cl::desc("Ids of edits, or whole rules, to leave undone")};
  ListOption<std::string> stats{
      *this, "stats",
      llvm::cl::desc(
          "Files of statistics, AIMET encodings or TensorRT caches")};
  Option<std::string> calibrator{
      *this, "calibrator", llvm::cl::init("mse"),
      llvm::cl::desc("How statistics become ranges")};
  Option<bool> quantize{*this, "quantize",
                        llvm::cl::desc("Quantize float layers first")};
  Option<std::string> config{*this, "config",
                             llvm::cl::desc("An AIMET config file")};
  ListOption<std::string> exclude{
      *this, "exclude",
      llvm::cl::desc("Names of nodes to leave in float, or glob patterns")};
  Option<bool> equalize{
      *this, "equalize",
      llvm::cl::desc("Even out the channels of a layer's input first")};
  Option<bool> correctBias{
      *this, "correct-bias",
      llvm::cl::desc("Cancel the mean error of rounded weights in the bias")};
};
} // namespace

void qfuse::buildOptimizePipeline(OpPassManager &manager,
                                  const PipelineOptions &options) {
  const auto &[target, exact, keep, stats, calibrator, quantize, config,
               exclude, equalize, correctBias] = options;
  if (quantize) {
    manager.addPass(createFoldBatchNormPass({target, exact, keep}));
    manager.addPass(
        createApplyRecipePass({target, exact, keep, stats, calibrator, config,
                               exclude, equalize, correctBias}));
  }
  // One round nearly always does everything. Running to a fixed point is what
  // guarantees that a second run changes nothing.
  manager.addPass(
      createCompositeFixedPointPass("qfuse-repair", [&](OpPassManager &round) {
        round.addPass(createConvertGridsPass({target, exact, keep}));
        round.addPass(createDropPairsPass({target, exact, keep}));
        round.addPass(createFoldBatchNormPass({target, exact, keep}));
        round.addPass(createPlaceQDQPass(
            {target, exact, keep, stats, calibrator, config, exclude}));
        round.addPass(createUnifyConcatScalesPass({target, exact, keep}));
        round.addPass(createPropagateQDQPass({target, exact, keep}));
        round.addPass(
            createLegalizePass({target, exact, keep, stats, calibrator}));
      }));
  manager.addPass(
      createUseFloat16Pass({target, exact, keep, stats, calibrator}));
  manager.addPass(createFuseSupergroupsPass({target, exact, keep}));
}

bool qfuse::isRule(StringRef name) {
  return llvm::is_contained({"fold-batch-norm",   "expand-batch-norm",
                             "equalize-layers",   "smooth-input",
                             "quantize-layer",    "quantize-tensor",
                             "store-weights",     "merge-quantizers",
                             "quantize-input",    "quantize-skip",
                             "unify-scales",      "hoist-quantize",
                             "sink-dequantize",   "cancel-requantize",
                             "read-codes",        "convert-activation",
                             "convert-weight",    "drop-pair",
                             "merge-pairs",       "quantize-output",
                             "split-silu",        "start-at-zero",
                             "absorb-clamp",      "pad-channels",
                             "transpose-to-conv", "matmul-to-gemm",
                             "use-float16",       "convert-bias",
                             "limit-pairs",       "shield",
                             "freeze-weights",    "restore-layer",
                             "quantize-table",    "fuse"},
                            name);
}

void qfuse::registerPasses() {
  registerQFusePasses();
  PassPipelineRegistration<PipelineFlags>(
      "qfuse-optimize", "Repair a quantized model and fuse its supergroups",
      [](OpPassManager &manager, const PipelineFlags &flags) {
        buildOptimizePipeline(
            manager,
            {flags.target, flags.exact, llvm::to_vector(flags.keep),
             llvm::to_vector(flags.stats), flags.calibrator, flags.quantize,
             flags.config, llvm::to_vector(flags.exclude), flags.equalize,
             flags.correctBias});
      });
}
