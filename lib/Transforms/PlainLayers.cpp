// Each rewrite keeps the weight's codes.

#include "PlainLayers.h"

#include "Weights.h"
#include "qfuse/Analysis/Ranges.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Dialect/Names.h"

using namespace mlir;
using namespace qfuse;

constexpr StringLiteral rule = "restore-layer";

/// conv(pad(x), w) -> conv(x, w'), where the added channels meet zero weights.
static void unpadChannels(Editor editor, ConvOp conv) {
  auto source = conv.getInput().getDefiningOp<DequantizeOp>();
  auto pad = source ? source.getInput().getDefiningOp<PadOp>() : PadOp();
  Grid grid = getSourceGrid(conv.getWeight());
  if (!pad || !Grid::of(pad.getType()).isPerTensor() || conv.getGroups() != 1 ||
      !grid || grid.getAxis().value_or(0) != 0 ||
      !survivesRoundTrip(grid, conv.getWeight().getType()))
    return;
  ArrayRef<int64_t> pads = pad.getPads();
  int64_t added = pads[pads.size() / 2 + 1];
  std::optional<std::vector<float>> floats = readFloats(conv.getWeight());
  if (added == 0 || llvm::sum_of(pads) != added || !floats || floats->empty())
    return;

  SmallVector<int64_t> shape(conv.getWeight().getType().getShape());
  size_t row = floats->size() / shape[0], spare = row / shape[1] * added;
  std::vector<float> kept;
  for (ArrayRef<float> rest = *floats; !rest.empty();
       rest = rest.drop_front(row)) {
    if (llvm::any_of(rest.slice(row - spare, spare),
                     [](float weight) { return weight != 0; }))
      return;
    llvm::append_range(kept, rest.take_front(row - spare));
  }
  if (!editor.ledger.propose(EditKind::Exact, {rule, conv, {conv, pad}},
                             "it no longer reads channels of padding"))
    return;

  OpBuilder builder(conv);
  Type element = source.getType().getElementType();
  auto input = DequantizeOp::create(builder, source.getLoc(),
                                    pad.getInput().getType().clone(element),
                                    pad.getInput());
  setIds(input, deriveId(pad.getInput(), "_dequantized"));
  conv.getInputMutable().assign(input);
  shape[1] -= added;
  ConstantOp weight =
      createConstant(builder, builder.getUnknownLoc(),
                     RankedTensorType::get(shape, element), kept);
  setIds(weight, getId(conv.getWeight()));
  conv.getWeightMutable().assign(weight);
  setConstant(conv.getWeightMutable(), kept, grid);
}

/// reshape(matmul(x, w, b)) -> matmul(reshape(x), w) + b, so that the ops after
/// the reshape can join the product.
static void unflattenRows(Editor editor, MatMulOp product) {
  auto reshape = product->hasOneUse()
                     ? dyn_cast<ReshapeOp>(*product->user_begin())
                     : ReshapeOp();
  Value bias = product.getBias();
  TensorType weight = product.getWeight().getType();
  if (!reshape || !bias || !isConstant(bias) ||
      !getSourceGrid(product.getWeight()) || !weight.hasStaticShape() ||
      product.getTransposeInput() || product.getTransposeWeight() ||
      !product.getAlpha().isExactlyValue(1) ||
      !product.getBeta().isExactlyValue(1))
    return;
  RankedTensorType type = reshape.getType();
  if (type.getRank() <= 2 || type.getShape().back() != weight.getDimSize(1) ||
      cast<ShapedType>(bias.getType()).getShape() !=
          weight.getShape().take_back() ||
      llvm::none_of(reshape->getUsers(), llvm::IsaPred<PointwiseOpInterface>) ||
      !editor.ledger.propose(EditKind::Rounding,
                             {rule, reshape, {product, reshape}},
                             "the product keeps the axes of its tokens"))
    return;

  OpBuilder builder(reshape);
  SmallVector<int64_t> shape(type.getShape());
  shape.back() = weight.getDimSize(0);
  auto tokens = ReshapeOp::create(builder, builder.getUnknownLoc(),
                                  type.clone(shape), product.getInput());
  setIds(tokens, deriveId(product.getInput(), "_tokens"));
  auto plain = MatMulOp::create(builder, product.getLoc(), type,
                                ValueRange{tokens, product.getWeight()});
  setIds(plain, deriveId(reshape, "_product"));
  auto sum = AddOp::create(builder, reshape.getLoc(), type, plain, bias);
  setIds(sum, getId(reshape));
  reshape->replaceAllUsesWith(sum);
}

void qfuse::restoreLayers(Editor editor) {
  for (ConvOp conv : editor.block.getOps<ConvOp>())
    unpadChannels(editor, conv);
  for (MatMulOp product : llvm::to_vector(editor.block.getOps<MatMulOp>()))
    unflattenRows(editor, product);
}
