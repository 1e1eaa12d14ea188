// The `--qfuse-optimize` pipeline, and registration.

#include "PipelineFlags.h"
#include "TargetedPass.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"
#include "qfuse/Policy/Rules.h"
#include "qfuse/Transforms/Passes.h"

using namespace mlir;
using namespace qfuse;

namespace {
#define GEN_PASS_REGISTRATION
#include "qfuse/Transforms/Passes.h.inc"
} // namespace

void qfuse::buildOptimizePipeline(OpPassManager &manager,
                                  const PipelineOptions &options) {
  const auto &[target, exact, keep, stats, calibrator, quantize, config,
               exclude, equalize, correctBias, targetObject, calibration] =
      options;
  auto add = [&](OpPassManager &into, std::unique_ptr<Pass> pass,
                 StringRef requiredRule = "") {
    auto &targeted = static_cast<TargetedPass &>(*pass);
    targeted.targetObject = targetObject;
    targeted.calibrationObject = calibration;
    targeted.requiredRule = requiredRule;
    into.addPass(std::move(pass));
  };

  add(manager, createRaiseIdiomsPass({target, exact, keep}), "raise-idiom");
  if (quantize) {
    add(manager, createFoldBatchNormPass({target, exact, keep}));
    add(manager,
        createApplyRecipePass({target, exact, keep, stats, calibrator, config,
                               exclude, equalize, correctBias}));
  }
  // One round nearly always does everything. Running to a fixed point is what
  // guarantees that a second run changes nothing.
  manager.addPass(
      createCompositeFixedPointPass("qfuse-repair", [&](OpPassManager &round) {
        add(round, createConvertGridsPass({target, exact, keep}));
        add(round, createDropPairsPass({target, exact, keep}));
        add(round, createFoldBatchNormPass({target, exact, keep}));
        add(round, createPlaceQDQPass({target, exact, keep, stats, calibrator,
                                       config, exclude}));
        add(round, createUnifyConcatScalesPass({target, exact, keep}));
        add(round, createPropagateQDQPass({target, exact, keep}));
        add(round,
            createLegalizePass({target, exact, keep, stats, calibrator}));
      }));
  add(manager, createUseFloat16Pass({target, exact, keep, stats, calibrator}));
  add(manager, createFuseSupergroupsPass({target, exact, keep}));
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
