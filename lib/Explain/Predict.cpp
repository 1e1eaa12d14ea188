// What all runtimes do first, and the choice of one.

#include "qfuse/Explain/Predict.h"

#include "Prediction.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/PatternMatch.h"
#include "qfuse/Analysis/Unmodelled.h"

using namespace mlir;
using namespace qfuse;

static void inlineSupergroups(Block &block) {
  IRRewriter rewriter(block.getParentOp()->getContext());
  for (auto group : llvm::make_early_inc_range(block.getOps<SupergroupOp>())) {
    Operation *yield = group.getBody()->getTerminator();
    rewriter.inlineBlockBefore(group.getBody(), group, group.getInputs());
    rewriter.replaceOp(group, yield->getOperands());
    rewriter.eraseOp(yield);
  }
}

static void mergeEqualCasts(Block &block) {
  DenseMap<std::pair<Value, Type>, Operation *> firsts;
  for (Operation &op : llvm::make_early_inc_range(block)) {
    if (!isa<QuantizeOp, DequantizeOp>(op))
      continue;
    auto [first, isNew] =
        firsts.try_emplace({op.getOperand(0), op.getResult(0).getType()}, &op);
    if (!isNew) {
      op.replaceAllUsesWith(first->second);
      op.erase();
    }
  }
}

static void warnOfSwampedInputs(Prediction &prediction) {
  constexpr float fewCodes = 8;
  for (auto quantize : prediction.block.getOps<QuantizeOp>()) {
    auto concat = quantize.getInput().getDefiningOp<ConcatOp>();
    Grid grid = Grid::of(quantize.getType());
    auto isSwamped = [&](Value input) {
      auto source = input.getDefiningOp<DequantizeOp>();
      auto pointwise = input.getDefiningOp<PointwiseOpInterface>();
      numerics::Range range =
          source      ? Grid::of(source.getInput()).getChannel().getRange()
          : pointwise ? pointwise.getBounds()
                      : numerics::Range();
      return range.high - range.low < fewCodes * grid.getChannel().scale;
    };
    if (concat && grid.isPerTensor() &&
        llvm::any_of(concat.getInputs(), isSwamped))
      prediction.blame(causes::swamped, {concat, quantize});
  }
}

static void warnOfUnmodelledLayers(Prediction &prediction) {
  for (Operation &op : prediction.block) {
    if (HiddenLayers::of(&op).getTotal() > 0)
      prediction.blame(causes::otherLayers, &op);
    if (auto layer = dyn_cast<WeightedOpInterface>(op);
        layer && readsOtherFormat(layer))
      prediction.blame(causes::otherFormat, &op);
  }
}

FailureOr<Explanation> qfuse::predict(ModuleOp module, StringRef targetName,
                                      Scheduler schedule) {
  FailureOr<Target> target = Target::load(targetName, module.getLoc());
  if (failed(target))
    return failure();
  OwningOpRef<ModuleOp> copy = module.clone();
  (*copy)->removeAttr(QFuseDialect::ledgerAttrName);
  Block &block = (*copy->getOps<func::FuncOp>().begin()).front();
  inlineSupergroups(block);
  mergeEqualCasts(block);
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (isOpTriviallyDead(&op))
      op.erase();
  // Blames find their steps by location, so each op needs its own.
  for (auto [index, op] : llvm::enumerate(block))
    if (!isa<NameLoc>(op.getLoc()))
      op.setLoc(
          FusedLoc::get(module.getContext(),
                        {op.getLoc(), FileLineColLoc::get(module.getContext(),
                                                          "", index, 0)}));

  Prediction prediction(block, *target);
  warnOfSwampedInputs(prediction);
  warnOfUnmodelledLayers(prediction);
  checkFormats(prediction);
  if (target->isOnnxRuntime())
    return predictOnnxRuntime(prediction);
  if (schedule && targetName == "cuda")
    readSchedule(prediction, schedule);
  return predictChains(prediction, targetName);
}
