// Moves activations and weights to the kinds of grid that the target has.

#include "Editor.h"
#include "WeightGrids.h"
#include "Weights.h"
#include "qfuse/Analysis/Ranges.h"
#include "qfuse/Analysis/ScaleClasses.h"
#include "qfuse/Analysis/WeightPairs.h"
#include "qfuse/Dialect/Constants.h"

namespace qfuse {
#define GEN_PASS_DEF_CONVERTGRIDSPASS
#include "qfuse/Transforms/Passes.h.inc"
} // namespace qfuse

using namespace mlir;
using namespace qfuse;
using numerics::Quantizer;
using numerics::Range;

namespace {
struct Conversion {
  Grid grid;
  EditKind kind = EditKind::Exact;
  StringRef reason = "the same values now have the target's integer type";
};
} // namespace

/// The one grid for tensors of activations that are on `grids`.
static Conversion convertActivation(ArrayRef<Grid> grids, GridKind gridKind,
                                    Type floatType) {
  Grid first = grids.front();
  if (first.isPerTensor() &&
      (!gridKind.isSymmetric || first.getChannel().isSymmetric()))
    return {shiftTo(first, gridKind.storage)};
  Range all = {0, 0};
  for (Grid grid : grids)
    for (const Quantizer &channel : grid.getChannels())
      all = all.join(channel.getRange());
  return {gridKind.cover(all, floatType), EditKind::Requantizing,
          first.isPerTensor() ? "the target has only symmetric grids"
                              : "the target has one scale per activation"};
}

/// Gives `use`, which reads the codes of a constant, the nearest ones on
/// `grid`.
static void regrid(OpOperand &use, Grid grid) {
  OpBuilder builder(use.getOwner());
  auto type = cast<TensorType>(use.get().getType());
  auto floats =
      DequantizeOp::create(builder, builder.getUnknownLoc(),
                           type.clone(builder.getF32Type()), use.get());
  use.set(floats);
  setConstant(use, *readFloats(floats), grid);
  use.set(use.get().getDefiningOp<DequantizeOp>().getInput());
}

/// Whether `codes` are a layer's weight with a scale for each channel, as when
/// the caller passes the weights in.
static bool isChannelWeight(Value codes) {
  auto isWeight = [](OpOperand &use) {
    auto layer = dyn_cast<WeightedOpInterface>(use.getOwner());
    return layer && use == layer.getWeightMutable();
  };
  return !Grid::of(codes).isPerTensor() &&
         llvm::any_of(codes.getUsers(), [&](Operation *reader) {
           return llvm::any_of(reader->getUses(), isWeight);
         });
}

static void convertActivations(Editor editor) {
  GridKind gridKind = GridKind::of(editor.target);
  Ranges ranges(Plan(editor.block, editor.target));
  for (const CodeClass &codeClass : findCodeClasses(editor.block)) {
    Grids grids = llvm::map_to_vector<6>(
        codeClass.codes, [](Value codes) { return Grid::of(codes); });
    // A table is rounded again only if the target would refuse it.
    if ((gridKind.isSymmetric ? codeClass.isSeenAsIntegers
                              : codeClass.isPinned) ||
        grids.front().getStorage().bits != 8 ||
        llvm::any_of(codeClass.codes, isChannelWeight) ||
        (!codeClass.constants.empty() && !grids.front().isPerTensor()))
      continue;
    Site site{"convert-activation", codeClass.codes.front()};
    Type floatType = Float32Type::get(site.subject.getContext());
    if (!codeClass.quantizers.empty()) {
      site.subject = codeClass.quantizers.front()->getOperand(0);
      floatType = site.subject.getType();
    }
    llvm::append_range(site.ops, codeClass.quantizers);
    for (OpOperand *use : codeClass.constants)
      site.ops.push_back(use->getOwner());
    auto [grid, kind, reason] = convertActivation(grids, gridKind, floatType);
    if (!grid || grid == grids.front() ||
        !editor.ledger.propose(kind, site, reason))
      continue;
    for (QuantizeOp op : codeClass.quantizers)
      if (kind != EditKind::Exact && Grid::of(op.getType()).isPerTensor())
        keepImpliedClamp(op, grid, ranges);
    for (OpOperand *use : codeClass.constants)
      regrid(*use, grid);
    for (Value codes : codeClass.codes)
      retype(editor.rewriter, codes, grid.shapedLike(codes));
  }
}

/// Why the target cannot take this weight even in another type, or nothing.
static StringRef findFault(WeightedOpInterface layer, Value codes,
                           const Target &target) {
  Grid grid = Grid::of(codes);
  SmallVector<Quantizer> channels = grid.getChannels();
  if (grid.getAxis() && grid.getAxis() != layer.getWeightChannelAxis())
    return "its scales did not run along the result's channels";
  bool isSymmetric =
      llvm::all_of(channels, std::mem_fn(&Quantizer::isSymmetric));
  if (target.symmetricWeights && !isSymmetric)
    return "the target has only symmetric weights";
  if (!llvm::all_equal(
          llvm::map_range(channels, std::mem_fn(&Quantizer::zeroPoint))))
    return "its zero points differed from channel to channel";
  if (exceedsWeightCodes(layer, target))
    return "the target needs smaller codes, or its sums saturate";
  return "";
}

static void convertWeight(Editor editor, WeightedOpInterface layer, Value codes,
                          const Ranges &ranges) {
  OpOperand &use = layer.getWeightMutable();
  Site site{"convert-weight", layer->getResult(0), {layer}};
  if (StringRef fault = findFault(layer, codes, editor.target);
      !fault.empty()) {
    std::optional<Rounding> rounding =
        Rounding::choose(use, /*isSymmetric=*/true, /*isPerChannel=*/true,
                         ranges.getGrid(layer.getInputMutable().get()));
    if (!rounding ||
        !editor.ledger.propose(EditKind::Requantizing, site, fault))
      return;
    rounding->fitTarget(editor.target);
    return rounding->apply();
  }
  // As uint8, a weight cannot saturate. Legalization decides on such a one.
  Conversion conversion{shiftTo(Grid::of(codes), {8, true})};
  if (conversion.grid != Grid::of(codes) &&
      !exceedsPairSum(layer, editor.target) &&
      editor.ledger.propose(conversion.kind, site, conversion.reason))
    setConstant(use, *readFloats(use.get()), conversion.grid);
}

/// A constant that is added or joined to activations is one of them.
static void convertOperand(Editor editor, OpOperand &use, Value codes) {
  auto [grid, kind, reason] = convertActivation(
      Grid::of(codes), GridKind::of(editor.target), use.get().getType());
  if (grid && grid != Grid::of(codes) &&
      editor.ledger.propose(
          kind, {"convert-activation", use.get(), {use.getOwner()}}, reason))
    setConstant(use, *readFloats(use.get()), grid);
}

static void convertConstants(Editor editor) {
  Ranges ranges(Plan(editor.block, editor.target));
  for (Operation &op : editor.block) {
    auto layer = dyn_cast<WeightedOpInterface>(op);
    for (OpOperand &use : op.getOpOperands()) {
      auto source = use.get().getDefiningOp<DequantizeOp>();
      if (!source || !isConstant(source))
        continue;
      Grid grid = Grid::of(source.getInput());
      if (grid.getStorage().bits != 8 ||
          !survivesRoundTrip(grid, source.getType()))
        continue;
      if (layer && use == layer.getWeightMutable())
        convertWeight(editor, layer, source.getInput(), ranges);
      else if (grid.isPerTensor() &&
               (layer ? use == layer.getInputMutable()
                      : isa<PointwiseOpInterface, ConcatOp>(op) ||
                            editor.target.symmetricActivations))
        convertOperand(editor, use, source.getInput());
    }
  }
}

namespace {
struct ConvertGrids final
    : EditingPass<qfuse::impl::ConvertGridsPassBase<ConvertGrids>> {
  using Base::Base;

  bool concerns(const Target &target) const override {
    return target.activationType.has_value();
  }
  LogicalResult edit(Editor editor) override {
    convertActivations(editor);
    convertConstants(editor);
    return success();
  }
};
} // namespace
