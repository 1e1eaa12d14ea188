// One sweep forward, so that a chain of such ops folds link by link.

#include "StoreWeights.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Dialect/Names.h"

using namespace mlir;
using namespace qfuse;

constexpr StringLiteral rule = "store-weights";

static void replaceByCodes(Operation *op, ArrayRef<int32_t> codes) {
  OpBuilder builder(op);
  Value result = op->getResult(0);
  ConstantOp stored =
      createConstant(builder, op->getLoc(), result.getType(), codes);
  setIds(stored, getId(result));
  op->replaceAllUsesWith(stored);
  op->erase();
}

/// quantize(constant) -> constant
static void storeQuantized(Editor editor, QuantizeOp op) {
  // Runtimes differ in the precision with which they divide half floats.
  if (!getElementTypeOrSelf(op.getInput()).isF32())
    return;
  if (std::optional<std::vector<int32_t>> codes = readCodes(op);
      codes && editor.ledger.propose(EditKind::Exact, {rule, op, {op}},
                                     "the constant is stored as its codes"))
    replaceByCodes(op, *codes);
}

/// clamp(constant) -> constant, which is how Brevitas narrows a range.
static void storeClamped(Editor editor, ClampOp op) {
  Grid grid = Grid::of(op.getResult());
  std::optional codes = grid && op.getInput().getDefiningOp<ConstantOp>()
                            ? readCodes(op.getInput())
                            : std::nullopt;
  if (!codes || !editor.ledger.propose(EditKind::Exact, {rule, op, {op}},
                                       "the constant is stored clipped"))
    return;
  forEachRun(op.getType().getShape(), grid.getAxis(),
             [&](size_t begin, size_t end, size_t index) {
               numerics::Quantizer channel = grid.getChannel(index);
               int32_t low = channel.quantize(op.getBounds().low),
                       high = channel.quantize(op.getBounds().high);
               for (size_t i = begin; i < end; ++i)
                 (*codes)[i] = std::clamp((*codes)[i], low, high);
             });
  replaceByCodes(op, *codes);
}

static std::vector<int32_t> transpose(ArrayRef<int32_t> codes, TransposeOp op) {
  ArrayRef<int64_t> shape = op.getType().getShape();
  SmallVector<int64_t> strides = applyPermutation(
      computeStrides(op.getInput().getType().getShape()), op.getPermutation());
  std::vector<int32_t> moved;
  moved.reserve(codes.size());
  SmallVector<int64_t> index(shape.size());
  for (int64_t offset = 0; moved.size() < codes.size();) {
    moved.push_back(codes[offset]);
    for (size_t axis = shape.size(); axis-- > 0;) {
      offset += strides[axis];
      if (++index[axis] < shape[axis])
        break;
      offset -= strides[axis] * std::exchange(index[axis], 0);
    }
  }
  return moved;
}

/// move(constant) -> constant, also across a dequantize. PyTorch exports a
/// Linear on tokens that way, and converters from TensorFlow every filter.
static void storeMoved(Editor editor, CommutingOpInterface op) {
  Value result = op->getResult(0);
  auto source = op->getOperand(0).getDefiningOp<DequantizeOp>();
  auto stored = (source ? source.getInput() : op->getOperand(0))
                    .getDefiningOp<ConstantOp>();
  if (!stored || !Grid::of(stored.getType()) ||
      (source && !source->hasOneUse()) ||
      !cast<ShapedType>(result.getType()).hasStaticShape())
    return;
  std::optional<std::vector<int32_t>> codes = readCodes(stored);
  FailureOr<Grids> grids = getResultGrids(op, Grid::of(stored.getType()));
  auto transposing = dyn_cast<TransposeOp>(*op);
  Site site{rule, result, {op}};
  if (source)
    site.ops.push_back(source);
  if (!codes || failed(grids) ||
      !editor.ledger.propose(EditKind::Exact, site,
                             transposing ? "the constant is stored transposed"
                                         : "the constant is stored reshaped"))
    return;
  if (transposing)
    codes = transpose(*codes, transposing);
  if (!source)
    return replaceByCodes(op, *codes);

  OpBuilder builder(op);
  ConstantOp constant = createConstant(
      builder, stored.getLoc(), grids->front().shapedLike(result), *codes);
  setIds(constant, deriveId(result, "_quantized"));
  auto floats = DequantizeOp::create(builder, source.getLoc(), result.getType(),
                                     constant);
  setIds(floats, getId(result));
  op->replaceAllUsesWith(floats);
  op->erase();
}

void qfuse::storeWeights(Editor editor) {
  for (Operation &op : llvm::make_early_inc_range(editor.block)) {
    if (auto quantize = dyn_cast<QuantizeOp>(op))
      storeQuantized(editor, quantize);
    else if (auto clamp = dyn_cast<ClampOp>(op))
      storeClamped(editor, clamp);
    else if (isa<TransposeOp, ReshapeOp>(op))
      storeMoved(editor, cast<CommutingOpInterface>(op));
  }
}
