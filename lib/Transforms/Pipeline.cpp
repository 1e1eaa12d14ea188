// The `--qfuse-optimize` pipeline, and registration.

#include "PipelineFlags.h"
#include "TargetedPass.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"
#include "qfuse/Policy/Precision.h"
#include "qfuse/Policy/Rules.h"
#include "qfuse/Transforms/Passes.h"

using namespace mlir;
using namespace qfuse;

namespace {
#define GEN_PASS_REGISTRATION
#include "qfuse/Transforms/Passes.h.inc"
} // namespace

static void add(OpPassManager &manager, const PipelineOptions &options,
                std::unique_ptr<Pass> pass, StringRef requiredRule = "") {
  auto &targeted = static_cast<TargetedPass &>(*pass);
  targeted.targetObject = options.targetObject;
  targeted.calibrationObject = options.calibration;
  targeted.requiredRule = requiredRule;
  manager.addPass(std::move(pass));
}

void qfuse::buildFoldingPipeline(OpPassManager &manager,
                                 const PipelineOptions &options) {
  add(manager, options,
      createRaiseIdiomsPass({options.target, options.exact, options.keep}),
      "raise-idiom");
  if (options.quantize)
    add(manager, options,
        createFoldBatchNormPass({options.target, options.exact, options.keep}));
}

static void addQuantizingPasses(OpPassManager &manager,
                                const PipelineOptions &options) {
  const auto &[target, exact, keep, stats, calibrator, quantize, config,
               exclude, equalize, correctBias, targetObject, calibration,
               weights, activations, blockSize, rounding, moments,
               weightsAlone] = options;
  bool isFloat8 = weights == "fp8" || activations == "fp8",
       isLow = Precision::isLow(weights, activations, blockSize);
  // A config alone decides what is quantized.
  if (config.empty() &&
      (!isLow || activations == "dynamic" || activations == "int8"))
    add(manager, options,
        createQuantizeRecurrentPass({target, exact, keep, exclude}));
  if (isFloat8)
    add(manager, options,
        createQuantizeFloat8Pass({target, exact, keep, stats, calibrator,
                                  config, exclude, activations}));
  else if (isLow)
    add(manager, options,
        createQuantizeWeightsPass({target, exact, keep, stats, calibrator,
                                   config, exclude, weights, activations,
                                   blockSize}));
  else
    add(manager, options,
        createApplyRecipePass({target, exact, keep, stats, calibrator, config,
                               exclude, equalize, correctBias}));
  if (!weightsAlone.empty())
    add(manager, options,
        createQuantizeWeightsPass({target, exact, keep, stats, calibrator,
                                   config, exclude, "int8", "float",
                                   /*blockSize=*/0, weightsAlone}));
  if (config.empty())
    add(manager, options,
        createQuantizeTablesPass({target, exact, keep, exclude}));
}

void qfuse::buildOptimizePipeline(OpPassManager &manager,
                                  const PipelineOptions &options) {
  const std::string &target = options.target, &calibrator = options.calibrator;
  const SmallVector<std::string> &keep = options.keep, &stats = options.stats;
  bool exact = options.exact;
  buildFoldingPipeline(manager, options);
  if (options.quantize)
    addQuantizingPasses(manager, options);
  add(manager, options, createConvertFormatsPass({target, exact, keep}));
  // One round nearly always does everything. Running to a fixed point is what
  // guarantees that a second run changes nothing.
  manager.addPass(
      createCompositeFixedPointPass("qfuse-repair", [&](OpPassManager &round) {
        add(round, options, createConvertGridsPass({target, exact, keep}));
        add(round, options, createDropPairsPass({target, exact, keep}));
        add(round, options, createFoldBatchNormPass({target, exact, keep}));
        add(round, options,
            createPlaceQDQPass({target, exact, keep, stats, calibrator,
                                options.config, options.exclude}));
        add(round, options, createUnifyConcatScalesPass({target, exact, keep}));
        add(round, options, createPropagateQDQPass({target, exact, keep}));
        add(round, options,
            createLegalizePass({target, exact, keep, stats, calibrator}));
      }));
  add(manager, options,
      createUseFloat16Pass({target, exact, keep, stats, calibrator}));
  add(manager, options, createFuseSupergroupsPass({target, exact, keep}));
}

bool qfuse::isRule(StringRef name) {
  return findRule(name).value_or(RuleKind::Consequence) !=
         RuleKind::Consequence;
}

void qfuse::registerPasses() {
  registerQFusePasses();
  PassPipelineRegistration<PipelineFlags>(
      "qfuse-optimize", "Repair a quantized model and fuse its supergroups",
      [](OpPassManager &manager, const PipelineFlags &flags) {
        buildOptimizePipeline(manager, flags.get());
      });
}
