// Each rewrite keeps the weight's codes. It writes its moves on floats, and
// leaves it to propagation to put them on codes.

#include "LayerForms.h"

#include "Weights.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Analysis/Ranges.h"
#include "qfuse/Analysis/WeightPairs.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Dialect/Names.h"

using namespace mlir;
using namespace qfuse;

using Shape = SmallVector<int64_t>;

namespace {
class LayerRewriter {
public:
  LayerRewriter(Editor editor, WeightedOpInterface layer, Value codes)
      : editor(editor), layer(layer), builder(layer),
        input(layer.getInputMutable().get()),
        weight(layer.getWeightMutable().get()), grid(Grid::of(codes)),
        shape(cast<ShapedType>(weight.getType()).getShape()) {}

  void padChannels(ConvOp conv);
  void transposeToConv(ConvTransposeOp conv);
  void foldFactors(MatMulOp matmul);
  void matMulToGemm(MatMulOp matmul);

private:
  bool propose(StringRef rule, EditKind kind, const Twine &reason) {
    return editor.ledger.propose(kind, {rule, layer->getResult(0), {layer}},
                                 reason);
  }
  TensorType getType(ArrayRef<int64_t> extents) {
    return RankedTensorType::get(extents, getElementTypeOrSelf(input));
  }
  /// Names `op` after the layer's result.
  Value name(Operation *op, StringRef suffix) {
    setIds(op, deriveId(layer->getResult(0), suffix));
    return op->getResult(0);
  }
  Value createFloats(Value namesake, ArrayRef<int64_t> extents,
                     ArrayRef<float> floats);
  Value reshape(Value value, ArrayRef<int64_t> extents, StringRef suffix);
  Value transpose(Value value, ArrayRef<int64_t> order, StringRef suffix);

  Editor editor;
  WeightedOpInterface layer;
  OpBuilder builder;
  Location nowhere = builder.getUnknownLoc();
  Value input, weight;
  /// Those of the weight.
  Grid grid;
  ArrayRef<int64_t> shape;
};
} // namespace

Value LayerRewriter::createFloats(Value namesake, ArrayRef<int64_t> extents,
                                  ArrayRef<float> floats) {
  ConstantOp op = createConstant(builder, nowhere, getType(extents), floats);
  setIds(op, getId(namesake));
  return op;
}

Value LayerRewriter::reshape(Value value, ArrayRef<int64_t> extents,
                             StringRef suffix) {
  return name(ReshapeOp::create(builder, nowhere, getType(extents), value),
              suffix);
}

Value LayerRewriter::transpose(Value value, ArrayRef<int64_t> order,
                               StringRef suffix) {
  Shape extents;
  for (int64_t axis : order)
    extents.push_back(cast<ShapedType>(value.getType()).getDimSize(axis));
  return name(
      TransposeOp::create(builder, nowhere, getType(extents), value, order),
      suffix);
}

static bool isReadAsCodes(Operation *op) {
  return op->hasOneUse() && isa<QuantizeOp>(*op->user_begin());
}

void LayerRewriter::padChannels(ConvOp conv) {
  int64_t channels = shape[1], padded = llvm::alignTo(channels, 4);
  auto type = dyn_cast<RankedTensorType>(input.getType());
  if (!wantsPaddedChannels(conv, editor.target) || !isReadAsCodes(conv) ||
      grid.getAxis().value_or(0) != 0 ||
      !propose("pad-channels", EditKind::Exact,
               "its input is padded from " + Twine(channels) + " to " +
                   Twine(padded) + " channels, for a faster kernel"))
    return;
  Shape extents(type.getShape()), pads(2 * type.getRank());
  extents[1] = padded;
  pads[type.getRank() + 1] = padded - channels;
  conv.getInputMutable().assign(
      name(PadOp::create(builder, nowhere, getType(extents), input, pads,
                         PadMode::Constant, APFloat(0.F)),
           "_padded_input"));

  std::vector<float> floats = *readFloats(weight), wider;
  size_t row = floats.size() / shape[0];
  for (size_t begin = 0; begin < floats.size(); begin += row) {
    llvm::append_range(wider, ArrayRef(floats).slice(begin, row));
    wider.resize(wider.size() + row / channels * (padded - channels));
  }
  extents = Shape(shape);
  extents[1] = padded;
  conv.getWeightMutable().assign(createFloats(weight, extents, wider));
  setConstant(conv.getWeightMutable(), wider, grid);
}

/// If its windows do not overlap, each of its taps is a 1x1 convolution. Their
/// results are interleaved with the channels last, where a runtime has them.
void LayerRewriter::transposeToConv(ConvTransposeOp conv) {
  WindowAttr window = conv.getWindow();
  auto type = dyn_cast<RankedTensorType>(input.getType());
  auto isZero = [](int64_t value) { return value == 0; };
  if (!editor.target.allows("transpose-to-conv") || window.getRank() != 2 ||
      conv.getGroups() != 1 || !type || type.isDynamicDim(2) ||
      type.isDynamicDim(3) || !isReadAsCodes(conv) ||
      grid.getAxis().value_or(1) != 1 ||
      !llvm::all_of(window.getPads(), isZero) ||
      !llvm::all_of(conv.getOutputPadding().value_or(ArrayRef<int64_t>()),
                    isZero) ||
      !llvm::all_of(llvm::seq(2U), [&](unsigned axis) {
        return window.getStride(axis) == shape[2 + axis] &&
               window.getDilation(axis) == 1;
      }))
    return;
  std::optional<std::vector<double>> offsets =
      expectedToOptional(readBias(layer));
  if (!offsets ||
      !propose("transpose-to-conv", EditKind::Rounding,
               "it is a 1x1 convolution and a shuffle, which run on integers"))
    return;

  int64_t inputs = shape[0], results = shape[1], taps = shape[2] * shape[3];
  std::vector<float> floats = *readFloats(weight), rows, bias;
  SmallVector<numerics::Quantizer> channels;
  for (int64_t tap = 0; tap < taps; ++tap)
    for (int64_t result = 0; result < results; ++result) {
      for (int64_t channel = 0; channel < inputs; ++channel)
        rows.push_back(floats[(channel * results + result) * taps + tap]);
      bias.push_back((*offsets)[result]);
      channels.push_back(grid.getChannel(result));
    }

  int64_t batch = type.getDimSize(0), height = type.getDimSize(2),
          width = type.getDimSize(3);
  Value filter = createFloats(weight, {taps * results, inputs, 1, 1}, rows);
  Value offset = conv.getBias()
                     ? createFloats(conv.getBias(), taps * results, bias)
                     : Value();
  auto plain = ConvOp::create(builder, conv.getLoc(),
                              getType({batch, taps * results, height, width}),
                              input, filter, offset,
                              WindowAttr::get(builder.getContext(), {1, 1}, {},
                                              {}, {}, WindowMode::Floor));
  setConstant(plain.getWeightMutable(), rows,
              grid.isPerTensor()
                  ? grid
                  : Grid::perAxis(builder.getContext(), channels, 0));

  Value value = transpose(name(plain, "_taps"), {0, 2, 3, 1}, "_pixels");
  value = reshape(value,
                  {ShapedType::isDynamic(batch) ? batch : batch * height, width,
                   shape[2], shape[3] * results},
                  "_rows");
  value = transpose(value, {0, 2, 1, 3}, "_interleaved");
  value = reshape(value, {batch, height * shape[2], width * shape[3], results},
                  "_channels_last");
  value = transpose(value, {0, 3, 1, 2}, "");
  conv->user_begin()->getResult(0).setType(
      Grid::of(conv->user_begin()->getResult(0)).shapedLike(value));
  conv.replaceAllUsesWith(value);
}

/// ONNX Runtime's integer Gemm takes no beta, and applies alpha to the bias
/// too.
void LayerRewriter::foldFactors(MatMulOp matmul) {
  float alpha = matmul.getAlpha().convertToFloat(),
        beta = layer.getBiasFactor();
  std::optional bias =
      matmul.getBias() ? readFloats(matmul.getBias()) : std::nullopt;
  bool isModerate = alpha > 0x1p-20 && alpha < 0x1p20;
  if (!editor.target.allows("matmul-to-gemm") || (alpha == 1 && beta == 1) ||
      !bias || !isModerate ||
      !propose("matmul-to-gemm", EditKind::Rounding,
               "alpha and beta are folded into the scales and the bias"))
    return;
  setParameters(layer,
                {.codes = *readCodes(weight.getDefiningOp()->getOperand(0)),
                 .grid = scaleBy(grid, alpha)});
  for (float &element : *bias)
    element *= beta;
  setConstant(matmul.getBiasMutable()[0], *bias);
  matmul.setAlpha(APFloat(1.F));
  matmul.setBeta(APFloat(1.F));
}

/// A runtime would form the Gemm itself, but then leave its bias in float.
void LayerRewriter::matMulToGemm(MatMulOp matmul) {
  auto type = dyn_cast<RankedTensorType>(matmul.getType());
  auto add =
      matmul->hasOneUse() ? dyn_cast<AddOp>(*matmul->user_begin()) : AddOp();
  if (!editor.target.allows("matmul-to-gemm") || !add || shape.size() != 2 ||
      !type || type.getRank() <= 2 || type.getNumDynamicDims() > 1 ||
      add.getType() != type)
    return;
  Value bias = add->getOperand(add.getLhs() == matmul);
  if (!isConstant(bias) ||
      cast<ShapedType>(bias.getType()).getShape() != shape.take_back() ||
      !editor.ledger.propose(EditKind::Rounding,
                             {"matmul-to-gemm", add, {matmul, add}},
                             "the product takes its bias, on rows of tokens"))
    return;
  builder.setInsertionPoint(add);
  int64_t rows = type.hasStaticShape()
                     ? ShapedType::getNumElements(type.getShape().drop_back())
                     : ShapedType::kDynamic;
  Value flat = reshape(input, {rows, shape[0]}, "_input_rows");
  auto gemm = MatMulOp::create(
      builder, builder.getFusedLoc({matmul.getLoc(), add.getLoc()}),
      getType({rows, shape[1]}), ValueRange{flat, weight, bias});
  Value result = reshape(name(gemm, "_rows"), type.getShape(), "");
  setIds(result.getDefiningOp(), getId(add));
  add.replaceAllUsesWith(result);
}

void qfuse::rewriteLayer(Editor editor, WeightedOpInterface layer) {
  auto source = layer.getWeightMutable().get().getDefiningOp<DequantizeOp>();
  if (!source || !isConstant(source) || source.getType().getNumElements() == 0)
    return;
  Grid grid = Grid::of(source.getInput());
  if (grid.getStorage().bits != 8 || !survivesRoundTrip(grid, source.getType()))
    return;
  LayerRewriter rewriter(editor, layer, source.getInput());
  Operation *op = layer;
  if (auto conv = dyn_cast<ConvOp>(op)) {
    rewriter.padChannels(conv);
  } else if (auto transposed = dyn_cast<ConvTransposeOp>(op)) {
    rewriter.transposeToConv(transposed);
  } else if (auto matmul = dyn_cast<MatMulOp>(op)) {
    rewriter.foldFactors(matmul);
    rewriter.matMulToGemm(matmul);
  }
}
