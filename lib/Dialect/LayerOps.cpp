// Convolutions, matrix products, batch norm and pools.

#include "Shapes.h"
#include "mlir/Dialect/Traits.h"
#include "qfuse/Dialect/Ops.h"

using namespace mlir;
using namespace qfuse;

using Shapes = SmallVectorImpl<ShapedTypeComponents>;

/// The shape of an operand that has two axes more than `window`.
static FailureOr<Shape> getWindowed(std::optional<Location> location,
                                    Value tensor, WindowAttr window) {
  Shape shape = getShapeOr(tensor, window.getRank() + 2);
  if (shape.size() != window.getRank() + 2)
    return emitOptionalError(location, "(C1) a window of rank ",
                             window.getRank(), " needs tensors of rank ",
                             window.getRank() + 2, ", not ", shape.size());
  return shape;
}

/// Replaces each spatial extent of `shape` by the number of windows along it.
static LogicalResult slide(std::optional<Location> location, WindowAttr window,
                           Shape &shape) {
  for (auto [axis, extent] : llvm::enumerate(llvm::drop_begin(shape, 2))) {
    if (ShapedType::isDynamic(extent))
      continue;
    int64_t count = window.getCount(axis, extent);
    if (count < 0)
      return emitOptionalError(location, "a window that spans ",
                               window.getSpan(axis), " does not fit in ",
                               extent);
    extent = count;
  }
  return success();
}

//===----------------------------------------------------------------------===//
// Convolutions
//===----------------------------------------------------------------------===//

/// Checks the operands, and returns the input's shape with the result's number
/// of channels.
template <typename Adaptor>
static FailureOr<Shape> mapChannels(std::optional<Location> location,
                                    Adaptor op, bool transposed) {
  FailureOr<Shape> shape = getWindowed(location, op.getInput(), op.getWindow());
  if (failed(shape))
    return failure();
  FailureOr<Shape> weight =
      getWindowed(location, op.getWeight(), op.getWindow());
  if (failed(weight))
    return failure();
  if (!llvm::equal(llvm::drop_begin(*weight, 2), op.getWindow().getKernel(),
                   agree))
    return emitOptionalError(location,
                             "(C2) the weight's extents are not the window's");

  int64_t groups = op.getGroups();
  int64_t in = multiplyExtents({(*weight)[1], groups}), out = (*weight)[0];
  if (ShapedType::isStatic(out) && out % groups != 0)
    return emitOptionalError(location, "(C3) ", out,
                             " channels do not divide into ", groups,
                             " groups");
  if (transposed)
    std::swap(in, out);
  if (!agree((*shape)[1], in))
    return emitOptionalError(location, "(C3) the input has ", (*shape)[1],
                             " channels, but the weight expects ", in);
  if (op.getBias() &&
      !llvm::equal(getShapeOr(op.getBias(), 1), Shape{out}, agree))
    return emitOptionalError(location,
                             "(C3) the bias needs one element per channel");
  (*shape)[1] = out;
  return shape;
}

LogicalResult
ConvOp::inferReturnTypeComponents(MLIRContext *,
                                  std::optional<Location> location, Adaptor op,
                                  Shapes &shapes) {
  FailureOr<Shape> shape = mapChannels(location, op, /*transposed=*/false);
  if (failed(shape) || failed(slide(location, op.getWindow(), *shape)))
    return failure();
  shapes.emplace_back(*shape);
  return success();
}

std::optional<unsigned> ConvOp::getResultChannelAxis() { return 1; }
std::optional<unsigned> ConvOp::getWeightChannelAxis() { return 0; }

std::optional<InputChannels> ConvOp::getInputChannels() {
  WindowAttr window = getWindow();
  return InputChannels{
      .groups = static_cast<int64_t>(getGroups()),
      .isPadded =
          window.getMode() != WindowMode::Floor ||
          llvm::any_of(window.getPads(), [](int64_t pad) { return pad != 0; })};
}

LogicalResult
ConvTransposeOp::inferReturnTypeComponents(MLIRContext *,
                                           std::optional<Location> location,
                                           Adaptor op, Shapes &shapes) {
  FailureOr<Shape> shape = mapChannels(location, op, /*transposed=*/true);
  if (failed(shape))
    return failure();
  WindowAttr window = op.getWindow();
  Shape extra(window.getRank(), 0);
  if (op.getOutputPadding())
    extra = Shape(*op.getOutputPadding());
  if (window.getMode() != WindowMode::Floor || extra.size() != window.getRank())
    return emitOptionalError(location,
                             "a transposed convolution needs explicit "
                             "pads and one output padding per axis");
  for (auto [axis, extent] : llvm::enumerate(llvm::drop_begin(*shape, 2))) {
    auto [before, after] = window.getPadding(axis, extent);
    int64_t stride = window.getStride(axis);
    int64_t margin = window.getSpan(axis) - stride - before - after;
    extent = addExtents(multiplyExtents({extent, stride}),
                        addExtents(margin, extra[axis]));
    if (ShapedType::isStatic(extent) && extent < 0)
      return emitOptionalError(location, "the pads crop more than the result");
  }
  shapes.emplace_back(*shape);
  return success();
}

std::optional<unsigned> ConvTransposeOp::getResultChannelAxis() { return 1; }
std::optional<unsigned> ConvTransposeOp::getWeightChannelAxis() { return 1; }
int64_t ConvTransposeOp::getNumChannelBlocks() { return getGroups(); }

//===----------------------------------------------------------------------===//
// MatMulOp
//===----------------------------------------------------------------------===//

/// Whether the op uses anything that only two matrices allow.
template <typename OpOrAdaptor>
static bool isGemm(OpOrAdaptor op) {
  return op.getBias() || op.getTransposeInput() || op.getTransposeWeight() ||
         !op.getAlpha().isExactlyValue(1) || !op.getBeta().isExactlyValue(1);
}

LogicalResult
MatMulOp::inferReturnTypeComponents(MLIRContext *,
                                    std::optional<Location> location,
                                    Adaptor op, Shapes &shapes) {
  if (!isGemm(op) && !(hasRank(op.getInput()) && hasRank(op.getWeight()))) {
    shapes.emplace_back();
    return success();
  }
  Shape lhs = getShapeOr(op.getInput(), 2), rhs = getShapeOr(op.getWeight(), 2);
  if (isGemm(op) && (lhs.size() != 2 || rhs.size() != 2))
    return emitOptionalError(
        location, "(C2) a bias, transposition or factor needs two matrices");
  if (lhs.empty() || rhs.empty())
    return emitOptionalError(location, "(C1) a scalar has no axis to sum over");
  if (op.getTransposeInput())
    std::swap(lhs[0], lhs[1]);
  if (op.getTransposeWeight())
    std::swap(rhs[0], rhs[1]);

  // A vector contributes no axis to the result.
  Shape matrix;
  int64_t lhsSummed = lhs.pop_back_val();
  if (!lhs.empty())
    matrix.push_back(lhs.pop_back_val());
  if (rhs.size() > 1)
    matrix.push_back(rhs.pop_back_val());
  int64_t rhsSummed = rhs.pop_back_val();
  if (!agree(lhsSummed, rhsSummed))
    return emitOptionalError(location, "(C1) the summed extents ", lhsSummed,
                             " and ", rhsSummed, " differ");
  Shape shape;
  if (!OpTrait::util::getBroadcastedShape(lhs, rhs, shape))
    return emitOptionalError(location, "(C1) the batch axes do not broadcast");
  shape.append(matrix);

  Shape bias = op.getBias() ? getShapeOr(op.getBias(), 0) : Shape();
  if (bias.size() > shape.size() ||
      !llvm::equal(bias, ArrayRef(shape).take_back(bias.size()),
                   [](int64_t a, int64_t b) { return a == 1 || agree(a, b); }))
    return emitOptionalError(location,
                             "(C3) the bias does not broadcast to the result");
  shapes.emplace_back(shape);
  return success();
}

std::optional<unsigned> MatMulOp::getWeightChannelAxis() {
  size_t rank = getShapeOr(getWeight(), 0).size();
  if (rank < 2)
    return std::nullopt;
  return getTransposeWeight() ? 0 : rank - 1;
}

std::optional<unsigned> MatMulOp::getResultChannelAxis() {
  if (!hasRank(getResult()) || !getWeightChannelAxis())
    return std::nullopt;
  return getType().getRank() - 1;
}

bool MatMulOp::acceptsBias() {
  return isGemm(*this) || (getShapeOr(getInput(), 0).size() == 2 &&
                           getShapeOr(getWeight(), 0).size() == 2);
}

std::optional<InputChannels> MatMulOp::getInputChannels() {
  if (getShapeOr(getWeight(), 0).size() != 2 || getTransposeInput())
    return std::nullopt;
  return InputChannels{.inputAxis =
                           getShapeOr(getInput(), 0).size() == 2 ? 1 : -1,
                       .weightAxis = getTransposeWeight(),
                       .factor = getAlpha().convertToFloat()};
}

float MatMulOp::getBiasFactor() { return getBeta().convertToFloat(); }

//===----------------------------------------------------------------------===//
// BatchNormOp
//===----------------------------------------------------------------------===//

LogicalResult
BatchNormOp::inferReturnTypeComponents(MLIRContext *,
                                       std::optional<Location> location,
                                       Adaptor op, Shapes &shapes) {
  Shape shape = getShapeOr(op.getInput(), 2);
  int64_t channels = shape.size() < 2 ? 1 : shape[1];
  for (Value parameter : op.getOperands().drop_front()) {
    Shape extents = getShapeOr(parameter, 1);
    if (!llvm::equal(extents, Shape{channels}, agree))
      return emitOptionalError(location,
                               "(C1) a batch norm needs one parameter per "
                               "channel, but has ",
                               parameter.getType(), " for ",
                               op.getInput().getType());
    channels = std::max(channels, extents[0]);
  }
  if (shape.size() > 1)
    shape[1] = channels;
  if (hasRank(op.getInput()))
    shapes.emplace_back(shape);
  else
    shapes.emplace_back();
  return success();
}

//===----------------------------------------------------------------------===//
// Pools
//===----------------------------------------------------------------------===//

static LogicalResult inferPool(std::optional<Location> location, Value input,
                               WindowAttr window, Shapes &shapes) {
  FailureOr<Shape> shape = getWindowed(location, input, window);
  if (failed(shape) || failed(slide(location, window, *shape)))
    return failure();
  shapes.emplace_back(*shape);
  return success();
}

LogicalResult
MaxPoolOp::inferReturnTypeComponents(MLIRContext *,
                                     std::optional<Location> location,
                                     Adaptor op, Shapes &shapes) {
  return inferPool(location, op.getInput(), op.getWindow(), shapes);
}

LogicalResult MaxPoolOp::verify() {
  WindowAttr window = getWindow();
  for (auto [index, pad] : llvm::enumerate(window.getPads()))
    if (pad >= window.getSpan(index % window.getRank()))
      return emitOpError("(C2) has a window that sees only padding");
  return success();
}

bool MaxPoolOp::keepsAllValues() { return false; }

std::optional<unsigned> MaxPoolOp::getResultAxis(unsigned operandAxis) {
  return operandAxis < 2 ? std::optional(operandAxis) : std::nullopt;
}

LogicalResult
AvgPoolOp::inferReturnTypeComponents(MLIRContext *,
                                     std::optional<Location> location,
                                     Adaptor op, Shapes &shapes) {
  return inferPool(location, op.getInput(), op.getWindow(), shapes);
}

LogicalResult
GlobalAvgPoolOp::inferReturnTypeComponents(MLIRContext *,
                                           std::optional<Location> location,
                                           Adaptor op, Shapes &shapes) {
  if (!hasRank(op.getInput())) {
    shapes.emplace_back();
    return success();
  }
  Shape shape = getShapeOr(op.getInput(), 0);
  if (shape.size() < 3)
    return emitOptionalError(location, "(C1) the input has no spatial axis");
  std::fill(shape.begin() + 2, shape.end(), 1);
  shapes.emplace_back(shape);
  return success();
}
