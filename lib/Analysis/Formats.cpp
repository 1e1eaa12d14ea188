// Each query looks at a few ops around its argument.

#include "qfuse/Analysis/Formats.h"

#include "qfuse/Dialect/Constants.h"

using namespace mlir;
using namespace qfuse;

ClampOp qfuse::findClampBefore(QuantizeFloat8Op op) {
  // The runtime first moves the quantizer up across pools and reshapes.
  Operation *source = op.getInput().getDefiningOp();
  while (isa_and_present<CommutingOpInterface>(source) &&
         !isa<ClampOp, ConcatOp>(source))
    source = source->getOperand(0).getDefiningOp();
  return dyn_cast_if_present<ClampOp>(source);
}

ClampOp qfuse::findClampAfter(MatMulOp layer) {
  auto getOnlyReader = [](Operation *op) {
    return op && op->hasOneUse() ? *op->user_begin() : nullptr;
  };
  Operation *next = getOnlyReader(layer);
  // A product of matrices and the sum after it become a Gemm.
  if (isa_and_present<AddOp>(next) && layer.getType().hasRank() &&
      layer.getType().getRank() == 2)
    next = getOnlyReader(next);
  Operation *reader = getOnlyReader(next);
  return reader && !reader->hasTrait<OpTrait::ReturnLike>() &&
                 !isa<QuantizeOp>(reader)
             ? dyn_cast<ClampOp>(next)
             : ClampOp();
}

bool qfuse::isSymmetric(DequantizeBlocksOp op) {
  return !op.getCodes().getType().getElementType().isUnsignedInteger() &&
         (!op.getZeroPoints() || readSplat(op.getZeroPoints()) == 0);
}

bool qfuse::hasPositiveScales(DequantizeBlocksOp op) {
  std::optional scales = readFloats(op.getScales());
  return scales && llvm::all_of(*scales, [](float scale) { return scale > 0; });
}

std::optional<BlockedWeight> BlockedWeight::of(MatMulOp layer) {
  Value weight = layer.getWeight();
  bool isTransposed = layer.getTransposeWeight();
  if (auto transpose = weight.getDefiningOp<TransposeOp>();
      transpose && !isTransposed &&
      transpose.getPermutation() == ArrayRef<int64_t>{1, 0}) {
    weight = transpose.getInput();
    isTransposed = true;
  }
  auto source = weight.getDefiningOp<DequantizeBlocksOp>();
  if (!source || source.getType().getRank() != 2 ||
      source.getType().getNumElements() == 0 ||
      source.getAxis() != isTransposed ||
      !llvm::all_of(source->getOperands(), isConstant))
    return std::nullopt;
  return BlockedWeight{source, isTransposed};
}

bool BlockedWeight::fusesInOnnxRuntime() const {
  constexpr uint64_t smallestBlock = 16;
  DequantizeBlocksOp op = source;
  bool isPerChannel = op.getScales().getType().getDimSize(op.getAxis()) == 1;
  return !isTransposed && op->hasOneUse() &&
         (isPerChannel || (llvm::isPowerOf2_64(op.getBlockSize()) &&
                           op.getBlockSize() >= smallestBlock));
}
