// From the ops of a fused block to a product with its prologue.

#include "Layers.h"

#include "Gemm/Patch.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;

bool cuda::isInner(Operation *op) {
  return op && op->hasAttr(innerAttrName) && op->hasOneUse() &&
         op->use_begin()->getOperandNumber() == 0 &&
         isa<kernel::ConvOp, kernel::MatMulOp, kernel::MaxPoolOp>(
             *op->user_begin());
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

FailureOr<InnerLayer> LayerReader::readInner(Operation *layer,
                                             bool isStored) const {
  FailureOr<Gemm> gemm = readAlone(layer, isStored);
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
  FailureOr<InnerLayer> depthwise = readInner(conv, !expands), expansion;
  if (expands)
    expansion = readInner(conv->getOperand(0).getDefiningOp(), true);
  if (failed(depthwise) || (expands && failed(expansion)))
    return failure();
  return DepthwiseLayers(std::move(expansion), std::move(*depthwise));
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
  } else if (before->getName() == last->getName() && inner == 1) {
    FailureOr<InnerLayer> layer = readInner(before, true);
    if (failed(layer))
      return failure();
    gemm->prologue = createProductPrologue(std::move(*layer), architecture);
  }
  return gemm;
}
