// Completes each integer kernel in the form that the target recognizes.

#include "LayerForms.h"
#include "PairLimit.h"
#include "Placing.h"
#include "PlainLayers.h"
#include "Shields.h"
#include "Weights.h"
#include "qfuse/Analysis/GridFinder.h"
#include "qfuse/Analysis/Ranges.h"
#include "qfuse/Analysis/ScaleClasses.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Dialect/Names.h"

namespace qfuse {
#define GEN_PASS_DEF_LEGALIZEPASS
#include "qfuse/Transforms/Passes.h.inc"
} // namespace qfuse

using namespace mlir;
using namespace qfuse;
using numerics::Quantizer;
using numerics::Range;

static bool readsCodes(Operation *op) {
  auto layer = dyn_cast<WeightedOpInterface>(op);
  return llvm::all_of(op->getOperands().take_front(layer ? 2 : -1),
                      [](Value x) {
                        Grid grid = getSourceGrid(x);
                        return grid && grid.getStorage().bits == 8;
                      });
}

//===----------------------------------------------------------------------===//
// Results
//===----------------------------------------------------------------------===//

/// Has all readers of an integer kernel's result go through one quantizer.
static void quantizeOutput(Editor editor, const Plan::Group &group,
                           const Ranges &ranges, const GridFinder &finder) {
  Value result = group.back()->getResult(0);
  auto readers = result.getUsers();
  // Other kernels are as cheap in float if floats are what is wanted.
  if (!isa<WeightedOpInterface>(group.front()) &&
      llvm::none_of(readers, llvm::IsaPred<QuantizeOp>))
    return;
  if (result.hasOneUse() && isa<QuantizeOp>(*readers.begin()))
    return;
  GridFinder::Choice choice{ranges.getTrainedGrid(result),
                            "the grid trained on the same values"};
  if (!choice.grid)
    choice = finder.find(result, GridKind::of(editor.target));
  Site site{"quantize-output", result, group};
  if (!choice.grid)
    return editor.ledger.refuse(site,
                                "the kernel stays float, since its result "
                                "does: " +
                                    choice.reason);
  if (!editor.ledger.propose(EditKind::Requantizing, site,
                             "the kernel's result now takes " + choice.reason))
    return;
  Location nowhere = UnknownLoc::get(result.getContext());
  Value codes = quantize(nowhere, result, choice.grid);
  result.replaceAllUsesExcept(dequantize(nowhere, codes, result.getType()),
                              codes.getDefiningOp());
}

static void quantizeOutputs(Editor editor, const Calibration &calibration) {
  Plan plan(editor.block, editor.target);
  Ranges ranges(plan);
  GridFinder finder(editor.block, calibration);
  for (const Plan::Group &group : plan.getGroups())
    if (editor.target.needsQuantizedOutput(group.front()) &&
        readsCodes(group.front()) &&
        llvm::none_of(group, llvm::IsaPred<BatchNormOp>))
      quantizeOutput(editor, group, ranges, finder);
}

/// silu(x) -> x * dequantize(quantize(sigmoid(x)))
static void splitSilu(Editor editor, SiluOp op) {
  if (!readsCodes(op) || !op->hasOneUse() ||
      !isa<QuantizeOp>(*op->user_begin()) ||
      !editor.ledger.propose(EditKind::Requantizing, {"split-silu", op, {op}},
                             "it is a sigmoid and a product, each on integers"))
    return;
  OpBuilder builder(op);
  auto sigmoid =
      SigmoidOp::create(builder, builder.getUnknownLoc(), op.getInput());
  setIds(sigmoid, deriveId(op, "_sigmoid"));
  auto product =
      MulOp::create(builder, op.getLoc(), op.getType(), op.getInput(), sigmoid);
  setIds(product, getId(op));
  putOnGrid(product.getRhsMutable(),
            GridKind::of(editor.target).cover({0, 1}, op.getType()));
  op->replaceAllUsesWith(product);
  op.erase();
}

//===----------------------------------------------------------------------===//
// Clamps
//===----------------------------------------------------------------------===//

static bool saturatesAsMuch(const Quantizer &quantizer, Range bounds) {
  return quantizer.quantize(bounds.low) == quantizer.storage.getMin() &&
         quantizer.quantize(bounds.high) == quantizer.storage.getMax();
}

/// The clamp that only `op` reads, or null.
static ClampOp getOwnClamp(QuantizeOp op) {
  auto clamp = op.getInput().getDefiningOp<ClampOp>();
  return clamp && clamp->hasOneUse() ? clamp : ClampOp();
}

/// Starts the grid of what Relus have made at zero, so that it does their work.
/// The scale stays, unless the grid would then reach past an upper bound.
static void startAtZero(Editor editor, const CodeClass &codeClass) {
  Grid old = Grid::of(codeClass.codes.front());
  Range bounds = {0, 0};
  Site site{"start-at-zero"};
  for (QuantizeOp op : codeClass.quantizers) {
    ClampOp clamp = getOwnClamp(op);
    if (!clamp)
      return;
    bounds = bounds.join(clamp.getBounds());
    site.ops.append({op, clamp});
    site.subject = site.subject ? site.subject : clamp;
  }
  for (Value codes : codeClass.codes)
    if (auto op = codes.getDefiningOp<CommutingOpInterface>();
        op && (op.getFill().value_or(0) != 0 || isa<ClampOp>(op)))
      return;
  if (codeClass.isPinned || !old.isPerTensor() || bounds.low != 0 ||
      old.getStorage().bits != 8 || saturatesAsMuch(old.getChannel(), bounds))
    return;
  bounds.high = std::min(bounds.high, old.getChannel().scale * 255);
  Quantizer kept{old.getStorage(), old.getChannel().scale,
                 old.getStorage().getMin()};
  bool keepsScale = saturatesAsMuch(kept, bounds);
  Grid grid =
      keepsScale
          ? Grid::perTensor(site.subject.getContext(), kept)
          : GridKind{old.getStorage()}.cover(bounds, site.subject.getType());
  if (!grid ||
      !editor.ledger.propose(
          EditKind::Requantizing, site,
          keepsScale ? "the grid starts at zero with the same scale, so "
                       "it is the Relu, and saturates later"
                     : "the grid is finer and ends at the Clip's bounds, "
                       "so it is the Clip"))
    return;
  for (Value codes : codeClass.codes)
    codes.setType(grid.shapedLike(codes));
}

/// quantize(clamp(x)) -> quantize(x), or else clamp(quantize(x))
static void absorbClamp(Editor editor, QuantizeOp op) {
  ClampOp clamp = getOwnClamp(op);
  Grid grid = Grid::of(op.getType());
  if (!clamp || !grid.isPerTensor() || grid.getStorage().bits != 8)
    return;
  bool isImplied = saturatesAsMuch(grid.getChannel(), clamp.getBounds());
  if (!editor.ledger.propose(EditKind::Exact,
                             {"absorb-clamp", clamp, {clamp, op}},
                             isImplied ? "the quantizer saturates as much"
                                       : "the clamp now runs on codes"))
    return;
  op.getInputMutable().assign(clamp.getInput());
  if (isImplied)
    return clamp.erase();
  clamp->moveAfter(op);
  op->replaceAllUsesWith(clamp);
  clamp.getInputMutable().assign(op);
  clamp.getResult().setType(op.getType());
  setIds(clamp, getId(op));
  setIds(op, deriveId(op.getInput(), "_quantized"));
}

//===----------------------------------------------------------------------===//
// Layers
//===----------------------------------------------------------------------===//

/// The statistics of the layer's input, which were taken before or after its
/// quantizer.
static std::vector<numerics::Channel>
findInputChannels(WeightedOpInterface layer, const GridFinder &finder) {
  std::optional<InputChannels> inputs = layer.getInputChannels();
  for (Value value = layer.getInputMutable().get(); inputs;
       value = value.getDefiningOp()->getOperand(0))
    if (auto channels = finder.getChannels(value, inputs->inputAxis);
        !channels.empty() ||
        !isa_and_present<DequantizeOp, QuantizeOp>(value.getDefiningOp()))
      return channels;
  return {};
}

static void storeBiasAsCodes(Editor editor, WeightedOpInterface layer) {
  quantizeBias(layer, getSourceGrid(layer.getInputMutable().get()), [&] {
    return editor.ledger.propose(EditKind::Rounding,
                                 {"convert-bias", layer->getResult(0), {layer}},
                                 "the bias is int32, at the scale of the sum");
  });
}

/// A norm's bias may be int32 too.
static void storeBiasAsFloats(Editor editor, OpOperand &use) {
  Operation *op = use.getOwner();
  Grid grid = getSourceGrid(use.get());
  bool isBias = isa<WeightedOpInterface>(op) && use.getOperandNumber() == 2;
  if (!grid || op->getNumResults() == 0 ||
      (!isBias && grid.getStorage().bits != 32))
    return;
  if (std::optional floats = readFloats(use.get());
      floats && editor.ledger.propose(EditKind::Exact,
                                      {"convert-bias", op->getResult(0), {op}},
                                      "the bias is stored as floats"))
    setConstant(use, *floats);
}

namespace {
struct Legalize final : PlacingPass<qfuse::impl::LegalizePassBase<Legalize>> {
  using Base::Base;

  bool concerns(const Target &target) const override {
    return !target.quantizedOutputs.empty() || !target.rewrites.empty() ||
           target.maxPairSum || target.biasType != Target::BiasType::Any;
  }

  LogicalResult place(Editor editor, const Calibration &known) override {
    Block &block = editor.block;
    quantizeOutputs(editor, known);
    if (editor.target.allows("split-silu"))
      for (SiluOp op : llvm::make_early_inc_range(block.getOps<SiluOp>()))
        splitSilu(editor, op);
    if (editor.target.allows("absorb-clamp")) {
      for (const CodeClass &codeClass :
           findUnifiedClasses(Plan(block, editor.target)))
        startAtZero(editor, codeClass);
      for (QuantizeOp op : llvm::to_vector(block.getOps<QuantizeOp>()))
        absorbClamp(editor, op);
    }
    GridFinder finder(block, known);
    for (auto layer : llvm::to_vector(block.getOps<WeightedOpInterface>())) {
      if (!readsCodes(layer))
        continue;
      rewriteLayer(editor, layer);
      // A layer that has changed gets its turn in the next round.
      if (layer->use_empty())
        continue;
      limitPairs(editor, layer, findInputChannels(layer, finder));
      if (editor.target.biasType == Target::BiasType::Int32)
        storeBiasAsCodes(editor, layer);
    }
    if (editor.target.allows("restore-layer"))
      restoreLayers(editor);
    if (editor.target.allows("shield"))
      addShields(editor);
    if (editor.target.biasType == Target::BiasType::Float)
      for (Operation &op : block)
        for (OpOperand &use : op.getOpOperands())
          storeBiasAsFloats(editor, use);
    return success();
  }
};
} // namespace
