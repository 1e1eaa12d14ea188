// Propagating packed axes between readers and writers.

#include "Layouts.h"

#include "Attention.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;

std::optional<unsigned> cuda::getChannelAxis(kernel::KernelOpInterface op) {
  if (!op.getReduced())
    return std::nullopt;
  if (auto norm = dyn_cast<kernel::NormalizeOp>(*op))
    return norm.getNorm().getFirst();
  return isa<kernel::MatMulOp>(op) ? op.getShape().size() - 1 : 1;
}

static std::optional<unsigned> getOwnAxis(Operation *op) {
  auto kernel = dyn_cast<kernel::KernelOpInterface>(op);
  return kernel ? getChannelAxis(kernel) : std::nullopt;
}

Layouts::Layouts(Block &body, bool allowsHalves) : allowsHalves(allowsHalves) {
  for (Operation &op : body.without_terminator())
    flowForwards(&op);
  for (Operation &op : llvm::reverse(body.without_terminator()))
    flowBackwards(&op);
}

std::optional<unsigned> Layouts::getWish(Value value) const {
  return wishes.lookup(value);
}

std::optional<unsigned> Layouts::getPackedAxis(Value value) const {
  return getWish(value) ? getWish(value) : preferences.lookup(value);
}

void Layouts::flowForwards(Operation *op) {
  std::optional<unsigned> packed = getOwnAxis(op);
  Extents shape = getExtents(op->getResult(0).getType());
  for (Value operand : op->getOperands()) {
    std::optional<unsigned> own = preferences.lookup(operand);
    Extents from = getExtents(operand.getType());
    if (packed || !own)
      continue;
    if (isa<ReshapeOp>(op))
      packed = findReshapedAxis(from, *own, shape);
    else if (auto transpose = dyn_cast<TransposeOp>(op))
      packed = llvm::find(transpose.getPermutation(), *own) -
               transpose.getPermutation().begin();
    else if (from.size() == shape.size())
      packed = own;
  }
  // One element would be padded to a word, for nothing.
  if (packed && shape[*packed] == 1)
    packed.reset();
  for (Value result : op->getResults())
    preferences[result] = packed;
}

void Layouts::flowBackwards(Operation *op) {
  // It reads single elements, from any layout.
  if (isa<kernel::GenericOp>(op))
    return;
  auto wish = [&](Value value, std::optional<unsigned> packed) {
    if (std::optional<unsigned> &current = wishes[value]; !current)
      current = packed;
  };
  std::optional<unsigned> packed = getOwnAxis(op);
  for (Value result : op->getResults())
    if (!packed)
      packed = getWish(result);
  if (!packed)
    return;

  Extents shape = getExtents(op->getResult(0).getType());
  ValueRange operands = op->getOperands();
  if (auto matmul = dyn_cast<kernel::MatMulOp>(op)) {
    // Outside attention, its weight may have any layout.
    if (auto attention = Attention::find(op, allowsHalves))
      wish(matmul.getWeight(), attention->getChannelAxis(matmul));
    wish(matmul.getInput(), matmul.getInput().getType().getRank() - 1);
    operands = matmul.getSides();
  }
  for (Value operand : operands) {
    Extents from = getExtents(operand.getType());
    if (isa<ReshapeOp>(op))
      wish(operand, findReshapedAxis(shape, *packed, from));
    else if (auto transpose = dyn_cast<TransposeOp>(op))
      wish(operand, transpose.getPermutation()[*packed]);
    else if (from.size() == shape.size())
      wish(operand, packed);
  }
}
