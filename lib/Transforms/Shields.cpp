// The ops that ONNX Runtime's integer kernels get wrong.

#include "Shields.h"

#include "Weights.h"
#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Analysis/WeightPairs.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Dialect/Names.h"

using namespace mlir;
using namespace qfuse;

constexpr StringLiteral rule = "shield";

/// Whether the runtime could bring a quantizer up to the result of `op`.
static bool endsInQuantizer(Operation *op) {
  Operation *last = op;
  auto isFolded = [&](Operation *next) {
    return isa<CommutingOpInterface, BatchNormOp>(next) ||
           (isa<AddOp, MulOp>(next) &&
            llvm::any_of(next->getOperands(), isConstant));
  };
  while (last->hasOneUse() && isFolded(*last->user_begin()) &&
         !isa<ConcatOp>(*last->user_begin()))
    last = *last->user_begin();
  return !last->use_empty() &&
         llvm::all_of(last->getUsers(), llvm::IsaPred<QuantizeOp>);
}

static bool overflowsBias(WeightedOpInterface layer, Grid input, Grid weight) {
  std::vector<double> offsets =
      expectedToOptional(readBias(layer)).value_or(std::vector<double>());
  return llvm::any_of(llvm::enumerate(offsets), [&](auto offset) {
    double scale =
        weight.getChannel(offset.index() % weight.getNumChannels()).scale;
    return std::abs(offset.value()) >
           maxBiasCode * scale * input.getChannel().scale;
  });
}

/// What the runtime would get wrong; empty if nothing.
static StringRef findFault(WeightedOpInterface layer, Grid input) {
  Value weight = layer.getWeightMutable().get();
  MutableOperandRange bias = layer.getBiasMutable();
  // The runtime completes only a Conv or a Gemm, which it forms from a product
  // and a sum.
  if (auto matmul = dyn_cast<MatMulOp>(*layer);
      matmul && bias.empty() && !matmul.getTransposeWeight() &&
      !matmul.getTransposeInput() && !isa<AddOp>(*matmul->user_begin()))
    return "";
  if (weight.getDefiningOp<ConstantOp>())
    return "the runtime would quantize its weight, with one scale";
  Grid grid = getSourceGrid(weight);
  if (bias.empty() || !bias[0].get().getDefiningOp<ConstantOp>() ||
      !getNumChannels(layer))
    return "";
  // Such a weight may have a scale of zero.
  if (!grid)
    return isa_and_present<OpaqueOp, DequantizeBlocksOp, DequantizeFloat8Op>(
               weight.getDefiningOp())
               ? "the runtime would quantize its bias with scales that are no "
                 "grid"
               : "";
  if (getElementTypeOrSelf(weight).isF16())
    return "the runtime would quantize its bias with a float16 product of "
           "scales";
  return overflowsBias(layer, input, grid)
             ? "its bias would overflow the runtime's int32"
             : "";
}

static StringRef findFault(AvgPoolOp pool) {
  WindowAttr window = pool.getWindow();
  if (!window.getDilations().empty())
    return "the runtime's integer pool has no dilations";
  return window.getMode() == WindowMode::Ceil && pool.getCountPads()
             ? "the runtime's integer pool would count what hangs over the edge"
             : "";
}

void qfuse::putShield(OpOperand &use) {
  OpBuilder builder(use.getOwner());
  auto shield =
      LeakyReluOp::create(builder, builder.getUnknownLoc(), use.get().getType(),
                          use.get(), APFloat(1.F));
  setIds(shield, deriveId(use.get(), "_shielded"));
  use.set(shield);
}

static void shieldConcat(Editor editor, ConcatOp op) {
  if (getElementTypeOrSelf(op).isF16() &&
      llvm::all_of(op.getInputs(), getSourceGrid) && endsInQuantizer(op) &&
      editor.ledger.propose(EditKind::Exact, {rule, op, {op}},
                            "a LeakyRelu of slope 1 keeps it in float: the "
                            "runtime's integer concat takes no float16 scales"))
    putShield(op->getOpOperand(0));
}

void qfuse::addShields(Editor editor) {
  for (ConcatOp op : editor.block.getOps<ConcatOp>())
    shieldConcat(editor, op);
  Ranges ranges(Plan(editor.block, editor.target));
  for (Operation &op : editor.block) {
    auto pool = dyn_cast<AvgPoolOp>(op);
    auto layer = dyn_cast<WeightedOpInterface>(op);
    if (!pool && !layer)
      continue;
    auto product = dyn_cast<MatMulOp>(op);
    OpOperand *unfit = product ? findUnfitScales(product) : nullptr;
    OpOperand &use = op.getOpOperand(unfit && unfit->getOperandNumber() == 0);
    Grid input = ranges.getGrid(use.get());
    if (!input || isShield(use.get().getDefiningOp()) ||
        !(unfit || endsInQuantizer(&op)))
      continue;
    Site site{rule, op.getResult(0), {&op}};
    if (pool && pool.getCountPads() && pool.getWindow().getPads().empty() &&
        pool.getWindow().getMode() == WindowMode::Ceil &&
        editor.ledger.propose(
            EditKind::Exact, site,
            "it has no padding, so it no longer asks to count any"))
      pool.setCountPads(false);

    StringRef fault = unfit ? "the runtime's integer product has no such scales"
                      : pool ? findFault(pool)
                             : findFault(layer, input);
    if (fault.empty() ||
        !editor.ledger.propose(EditKind::Exact, site,
                               "a LeakyRelu of slope 1 keeps it in float: " +
                                   fault))
      continue;
    putShield(use);
  }
}

void qfuse::removeShields(Editor editor) {
  for (auto op : editor.block.getOps<LeakyReluOp>())
    if (isShield(op) &&
        editor.ledger.propose(EditKind::Exact, {rule, op, {op}},
                              "a LeakyRelu of slope 1 does nothing"))
      op.replaceAllUsesWith(op.getInput());
}
