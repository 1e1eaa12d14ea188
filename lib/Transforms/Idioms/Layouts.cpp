// What a channels-last front end leaves between layers: transposes, which move
// down until they cancel; views of weights; and pads before windows.

#include "Match.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace qfuse;

using Shape = SmallVector<int64_t>;

static RankedTensorType getType(Value tensor) {
  return cast<RankedTensorType>(tensor.getType());
}

/// Pads of the axes that `order` lists, in that order.
static Shape permutePads(ArrayRef<int64_t> pads, ArrayRef<int64_t> order) {
  Shape permuted = applyPermutation(pads.take_front(order.size()), order);
  permuted.append(applyPermutation(pads.drop_front(order.size()), order));
  return permuted;
}

static bool hasOneScale(Value value) {
  Grid grid = Grid::of(value);
  return isa<RankedTensorType>(value.getType()) &&
         (!grid || grid.isPerTensor());
}

namespace {
/// op(transpose(x), constant) -> transpose(op(x, constant'))
struct SinkTranspose final : RewritePattern {
  explicit SinkTranspose(MLIRContext *context)
      : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/1, context) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    if (!isa_and_present<QFuseDialect>(op->getDialect()) ||
        !isa<ConcatOp, DequantizeOp, PadOp, PointwiseOpInterface, QuantizeOp,
             ReinterpretOp>(op) ||
        !hasOneScale(op->getResult(0)) ||
        !llvm::all_of(op->getOperands(), hasOneScale))
      return failure();
    RankedTensorType type = getType(op->getResult(0));
    ArrayRef<int64_t> order;
    for (Value operand : op->getOperands()) {
      auto transpose = operand.getDefiningOp<TransposeOp>();
      if (isConstant(operand))
        continue;
      if (!transpose || getType(operand).getRank() != type.getRank() ||
          (!order.empty() && order != transpose.getPermutation()))
        return rewriter.notifyMatchFailure(op, "an operand has another layout");
      order = transpose.getPermutation();
    }
    if (order.empty() || llvm::any_of(op->getOperands(), [](Value operand) {
          auto transpose = operand.getDefiningOp<TransposeOp>();
          return transpose && isConstant(transpose.getInput());
        }))
      return failure();

    Shape inverse = invertPermutationVector(order);
    auto untranspose = [&](Value operand) -> Value {
      if (!isConstant(operand))
        return operand.getDefiningOp<TransposeOp>().getInput();
      RankedTensorType own = getType(operand);
      if (own.getNumElements() == 1)
        return operand;
      Shape shape(type.getRank() - own.getRank(), 1);
      llvm::append_range(shape, own.getShape());
      return TransposeOp::create(
          rewriter, op->getLoc(), own.clone(applyPermutation(shape, inverse)),
          ReshapeOp::create(rewriter, op->getLoc(), own.clone(shape), operand),
          inverse);
    };
    auto operands = llvm::map_to_vector(op->getOperands(), untranspose);
    Operation *twin = rewriter.clone(*op);
    twin->setOperands(operands);
    twin->getResult(0).setType(
        type.clone(applyPermutation(type.getShape(), inverse)));
    if (auto concat = dyn_cast<ConcatOp>(twin))
      concat.setAxis(order[concat.getAxis()]);
    if (auto pad = dyn_cast<PadOp>(twin))
      pad.setPads(permutePads(pad.getPads(), inverse));
    rewriter.replaceOpWithNewOp<TransposeOp>(op, type, twin->getResult(0),
                                             order);
    return success();
  }
};
} // namespace

template <typename Element>
static std::vector<Element> rearrange(ReshapeOp,
                                      std::vector<Element> elements) {
  return elements;
}

template <typename Element>
static std::vector<Element> rearrange(TransposeOp op,
                                      const std::vector<Element> &elements) {
  return permuteElements(ArrayRef(elements), op.getInput().getType().getShape(),
                         op.getPermutation());
}

/// A view of a weight becomes a weight, of whatever size, and keeps its grid.
template <typename Op>
static LogicalResult foldViewOfWeight(Op op, PatternRewriter &rewriter) {
  Value input = op.getInput();
  if (!isConstant(input) || !op.getType().hasStaticShape())
    return failure();
  auto source = input.getDefiningOp<DequantizeOp>();
  if (!source) {
    std::optional floats = readFloats(input);
    if (!floats)
      return failure();
    rewriter.replaceOp(op, createConstant(rewriter, op.getLoc(), op.getType(),
                                          rearrange(op, std::move(*floats))));
    return success();
  }
  FailureOr<Grids> grids = getResultGrids(op, Grid::of(source.getInput()));
  std::optional codes = readCodes(source.getInput());
  if (failed(grids) || !codes)
    return rewriter.notifyMatchFailure(op, "the view cuts across the scales");
  rewriter.replaceOpWithNewOp<DequantizeOp>(
      op, op.getType(),
      createConstant(rewriter, op.getLoc(), grids->front().shapedLike(op),
                     rearrange(op, std::move(*codes))));
  return success();
}

/// The constant pad that makes `input`, perhaps before a transpose, and its
/// pads along the axes of `input`.
static std::pair<PadOp, Shape> findPad(Value input) {
  auto transpose = input.getDefiningOp<TransposeOp>();
  auto pad = (transpose ? transpose.getInput() : input).getDefiningOp<PadOp>();
  if (!pad || pad.getMode() != PadMode::Constant ||
      !isa<RankedTensorType>(pad.getInput().getType()))
    return {};
  return {pad, transpose
                   ? permutePads(pad.getPads(), transpose.getPermutation())
                   : Shape(pad.getPads())};
}

/// window(pad(x)) -> window(x), if the pad holds what the window pads with.
template <typename Op>
static LogicalResult joinPad(Op op, PatternRewriter &rewriter) {
  constexpr bool isMax = std::is_same_v<Op, MaxPoolOp>;
  auto [pad, pads] = findPad(op.getInput());
  WindowAttr window = op.getWindow();
  if (!pad || pad.getValue().convertToFloat() != (isMax ? -INFINITY : 0) ||
      window.getMode() != WindowMode::Floor ||
      llvm::any_of(window.getPads(), [](int64_t own) { return own != 0; }))
    return failure();
  Shape spatial;
  size_t rank = pads.size() / 2;
  for (auto [index, amount] : llvm::enumerate(pads)) {
    size_t axis = index % rank;
    if (axis < 2 ? amount != 0 : amount >= window.getSpan(axis - 2))
      return rewriter.notifyMatchFailure(op, "a window would see only padding");
    if (axis >= 2)
      spatial.push_back(amount);
  }
  Value input = pad.getInput();
  if (auto transpose = op.getInput().template getDefiningOp<TransposeOp>())
    input = TransposeOp::create(
        rewriter, transpose.getLoc(),
        getType(input).clone(applyPermutation(getType(input).getShape(),
                                              transpose.getPermutation())),
        input, transpose.getPermutation());
  rewriter.modifyOpInPlace(op, [&] {
    op.getInputMutable().assign(input);
    op.setWindowAttr(WindowAttr::get(op.getContext(), window.getKernel(),
                                     window.getStrides(), window.getDilations(),
                                     spatial, WindowMode::Floor));
    if constexpr (std::is_same_v<Op, AvgPoolOp>)
      op.setCountPads(true);
  });
  return success();
}

void qfuse::populateLayoutPatterns(RewritePatternSet &patterns) {
  patterns.add<SinkTranspose>(patterns.getContext());
  patterns.add(foldViewOfWeight<ReshapeOp>).add(foldViewOfWeight<TransposeOp>);
  patterns.add(joinPad<AvgPoolOp>).add(joinPad<ConvOp>).add(joinPad<MaxPoolOp>);
}
