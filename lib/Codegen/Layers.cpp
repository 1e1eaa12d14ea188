// From the ops of a fused block to a product with its prologue.

#include "Layers.h"

#include "Gemm/GlobalPool.h"
#include "Gemm/Patch.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;

bool cuda::isInner(Operation *op) {
  return op && op->hasAttr(innerAttrName) && op->hasOneUse() &&
         op->use_begin()->getOperandNumber() == 0 &&
         isa<kernel::ConvOp, kernel::MatMulOp, kernel::MaxPoolOp,
             kernel::SumPoolOp>(*op->user_begin());
}

static bool hasPatch(Operation *op) {
  auto conv = dyn_cast<kernel::ConvOp>(op);
  return conv && Patch::accepts(conv);
}

/// The axis of the channels, in the input and in the results.
static unsigned getAxis(Operation *op) {
  return isa<kernel::MatMulOp>(op)
             ? getExtents(op->getOperand(0).getType()).size() - 1
             : 1;
}

unsigned cuda::getInnerAxis(Operation *reader) {
  return hasPatch(reader) ? 3 : getAxis(reader);
}

bool cuda::isDepthwise(Operation *op) {
  auto conv = dyn_cast_if_present<kernel::ConvOp>(op);
  return conv && conv.getWindow().getRank() == 2 && conv.getGroups() > 1 &&
         std::cmp_equal(conv.getGroups(),
                        conv.getWeight().getType().getDimSize(0)) &&
         conv.getWeight().getType().getDimSize(1) == 1;
}

FailureOr<Gemm> LayerReader::readAlone(Operation *layer, bool isStored) const {
  Value input = layer->getOperand(0);
  View view = isStored ? getView(input, getAxis(layer))
                       : View::layOut(input.getType(), getAxis(layer));
  if (auto conv = dyn_cast<kernel::ConvOp>(layer))
    return Gemm::get(conv, view);
  return Gemm::get(cast<kernel::MatMulOp>(layer), view, std::nullopt);
}

FailureOr<InnerLayer> LayerReader::asInner(Operation *layer,
                                           FailureOr<Gemm> gemm) const {
  if (failed(gemm))
    return failure();
  Operands operands = getOperands(layer, getAxis(layer));
  operands.outputs = {
      {View::layOut(layer->getResult(0).getType(), operands.axis)}};
  operands.isSumSmall = gemm->hasSmallSums;
  return InnerLayer{std::move(*gemm), std::move(operands)};
}

FailureOr<DepthwiseLayers> LayerReader::readDepthwise(Operation *conv,
                                                      bool expands) const {
  FailureOr<InnerLayer> depthwise = asInner(conv, readAlone(conv, !expands)),
                        expansion;
  if (Operation *before = conv->getOperand(0).getDefiningOp(); expands)
    expansion = asInner(before, readAlone(before, true));
  if (failed(depthwise) || (expands && failed(expansion)))
    return failure();
  return DepthwiseLayers(std::move(expansion), std::move(*depthwise));
}

FailureOr<std::unique_ptr<FusedKernel>>
LayerReader::readFused(Operation *last, const Operands &operands) const {
  if (isDepthwise(last)) {
    FailureOr<DepthwiseLayers> layers = readDepthwise(last, true);
    if (failed(layers))
      return failure();
    layers->depthwise.operands.outputs = operands.outputs;
    return createDepthwiseKernel(std::move(*layers), architecture);
  }
  Operation *conv = last->getOperand(0).getDefiningOp();
  FailureOr<InnerLayer> layer = asInner(conv, readAlone(conv, true));
  if (failed(layer))
    return failure();
  return createGlobalPoolKernel(std::move(*layer), operands, architecture);
}

FailureOr<Gemm> LayerReader::read(Operation *last, unsigned inner) const {
  Value input = last->getOperand(0);
  Operation *before = input.getDefiningOp();
  if (auto pool = dyn_cast<kernel::MaxPoolOp>(last)) {
    auto conv = dyn_cast<kernel::ConvOp>(before);
    if (!conv || inner != 2 || !Patch::accepts(conv, pool))
      return Gemm();
    FailureOr<Gemm> gemm = read(conv, 1);
    if (succeeded(gemm))
      gemm->pool = getWindowAxes(
          pool, View::layOut(input.getType(), std::nullopt), pool.getWindow());
    return gemm;
  }
  unsigned axis = getInnerAxis(last);
  if (inner > 0 && hasPatch(last))
    return Gemm::get(cast<kernel::ConvOp>(last), getOperands(before, axis));
  FailureOr<Gemm> gemm = readAlone(last, inner == 0);
  if (failed(gemm) || inner == 0)
    return gemm;

  if (auto norm = dyn_cast<kernel::NormalizeOp>(before)) {
    gemm->prologue = createRowPrologue(getOperands(norm, axis),
                                       getView(norm.getInput(), axis),
                                       norm.getNorm(), architecture);
  } else if (isa<kernel::MapOp>(before)) {
    gemm->prologue = createRowPrologue(getOperands(before, axis), std::nullopt,
                                       {}, architecture);
  } else if (isDepthwise(before)) {
    FailureOr<DepthwiseLayers> layers = readDepthwise(before, inner > 1);
    if (failed(layers))
      return failure();
    gemm->prologue = createDepthwisePrologue(std::move(*layers), architecture);
  } else if (before->getName() == last->getName()) {
    FailureOr<InnerLayer> layer = asInner(before, read(before, inner - 1));
    if (failed(layer))
      return failure();
    gemm->prologue = createProductPrologue(std::move(*layer), architecture);
  }
  return gemm;
}
