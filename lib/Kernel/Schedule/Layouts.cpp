// Propagating packed axes between readers and writers.

#include "Layouts.h"

#include "Codegen/Attention/Attention.h"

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

std::optional<unsigned> Layouts::getPreferredAxis(Value value) const {
  return preferred.lookup(value);
}

std::optional<unsigned> Layouts::getPackedAxis(Value value) const {
  return getPreferredAxis(value) ? getPreferredAxis(value)
                                 : preferences.lookup(value);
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
  auto prefer = [&](Value value, std::optional<unsigned> packed) {
    if (std::optional<unsigned> &current = preferred[value]; !current)
      current = packed;
  };
  std::optional<unsigned> packed = getOwnAxis(op);
  for (Value result : op->getResults())
    if (!packed)
      packed = getPreferredAxis(result);
  if (!packed)
    return;

  Extents shape = getExtents(op->getResult(0).getType());
  ValueRange operands = op->getOperands();
  if (auto matmul = dyn_cast<kernel::MatMulOp>(op)) {
    // Outside attention, its weight may have any layout.
    if (auto attention = Attention::find(op, allowsHalves))
      prefer(matmul.getWeight(), attention->getChannelAxis(matmul));
    prefer(matmul.getInput(), matmul.getInput().getType().getRank() - 1);
    operands = matmul.getExtraInputs();
  }
  for (Value operand : operands) {
    Extents from = getExtents(operand.getType());
    if (isa<ReshapeOp>(op))
      prefer(operand, findReshapedAxis(shape, *packed, from));
    else if (auto transpose = dyn_cast<TransposeOp>(op))
      prefer(operand, transpose.getPermutation()[*packed]);
    else if (from.size() == shape.size())
      prefer(operand, packed);
  }
}
