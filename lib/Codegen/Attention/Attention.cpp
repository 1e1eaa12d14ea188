// What the attention kernel asks of its three ops.

#include "Attention.h"

#include "Codegen/View.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;

/// The op that alone reads the result of `op`, as its first operand.
template <typename Op>
static Op getOnlyReader(Operation *op) {
  if (op->getNumResults() != 1 || !op->hasOneUse() ||
      op->use_begin()->getOperandNumber() != 0)
    return {};
  return dyn_cast<Op>(*op->user_begin());
}

std::optional<float> Attention::getFloat8Scale(kernel::NormalizeOp softmax) {
  Block &epilogue = softmax.getEpilogue().front();
  APFloat scale(0.0F);
  if (matchPattern(epilogue.getTerminator()->getOperand(0),
                   m_Op<kernel::RoundFloat8Op>(m_Op<arith::DivFOp>(
                       matchers::m_Val(epilogue.getArgument(0)),
                       m_ConstantFloat(&scale)))) &&
      std::isnormal(1 / scale.convertToFloat()))
    return scale.convertToFloat();
  return std::nullopt;
}

/// Whether the epilogue of `softmax` does nothing, or only quantizes.
static bool yieldsProbabilities(kernel::NormalizeOp softmax,
                                kernel::MatMulOp mix) {
  if (kernel::getFloat8Type(mix, 0))
    return Attention::getFloat8Scale(softmax).has_value();
  Block &epilogue = softmax.getEpilogue().front();
  Value result = epilogue.getTerminator()->getOperand(0);
  Grid grid = Grid::of(softmax.getResult(0));
  if (!grid)
    return result == epilogue.getArgument(0);
  auto round = result.getDefiningOp<kernel::RoundOp>();
  APFloat scale(0.0F);
  APInt zeroPoint;
  return round && !grid.getAxis() && !grid.getStorage().isNarrow() &&
         round.getMin() == grid.getStorage().getMin() &&
         round.getMax() == grid.getStorage().getMax() &&
         matchPattern(
             round.getOperand(0),
             m_Op<arith::DivFOp>(matchers::m_Val(epilogue.getArgument(0)),
                                 m_ConstantFloat(&scale))) &&
         matchPattern(round.getOperand(1), m_ConstantInt(&zeroPoint)) &&
         scale.convertToFloat() == grid.getChannel().scale &&
         std::isnormal(1 / grid.getChannel().scale) &&
         zeroPoint.getSExtValue() == grid.getChannel().zeroPoint;
}

unsigned Attention::getChannelAxis(kernel::MatMulOp product) const {
  bool isLast = (product == scores) == product.getTransposeWeight();
  return product.getWeight().getType().getRank() - (isLast ? 1 : 2);
}

static bool isFusible(Attention attention, Precisions precisions) {
  auto takes = [&](kernel::MatMulOp product) {
    RankedTensorType type = product.getWeight().getType();
    if (type.getRank() < 2 || product.getInput().getType().getRank() < 2 ||
        kernel::hasConstantWeight(product))
      return false;
    int64_t channels = type.getDimSize(attention.getChannelAxis(product));
    Type narrow = precisions.getFactorType(product, 1);
    int64_t size = narrow ? narrow.getIntOrFloatBitWidth() / 8 : 1;
    return (narrow || !type.getElementType().isF32()) &&
           channels <= Attention::maxChannels &&
           channels * size % chunkBytes == 0;
  };
  ArrayRef<int64_t> shape = attention.softmax.getInput().getType().getShape();
  NormAttr norm = attention.softmax.getNorm();
  Grid grid = Grid::of(attention.softmax.getInput());
  return takes(attention.scores) && takes(attention.mix) &&
         norm.getFirst() + 1 == std::ssize(shape) &&
         !(grid && grid.getAxis()) &&
         yieldsProbabilities(attention.softmax, attention.mix) &&
         ArrayRef(getExtents(attention.mix.getResult(0).getType()))
                 .drop_back() == shape.drop_back();
}

static kernel::NormalizeOp getNormBefore(kernel::MatMulOp product) {
  return product.getInput().getDefiningOp<kernel::NormalizeOp>();
}

static bool isSoftmax(kernel::NormalizeOp norm) {
  return norm && norm.getNorm().isSoftmax();
}

std::optional<Attention> Attention::find(Operation *op, Precisions precisions) {
  auto softmax = dyn_cast<kernel::NormalizeOp>(op);
  if (auto product = dyn_cast<kernel::MatMulOp>(op))
    softmax = isSoftmax(getNormBefore(product))
                  ? getNormBefore(product)
                  : getOnlyReader<kernel::NormalizeOp>(op);
  if (!isSoftmax(softmax))
    return std::nullopt;
  Attention found{softmax.getInput().getDefiningOp<kernel::MatMulOp>(), softmax,
                  getOnlyReader<kernel::MatMulOp>(softmax)};
  // A product that could end one attention does not begin another.
  if (!found.scores || !found.mix || isSoftmax(getNormBefore(found.scores)) ||
      !getOnlyReader<kernel::NormalizeOp>(found.scores) ||
      !isFusible(found, precisions))
    return std::nullopt;
  return found;
}
