// Convolutions and matrix products as sums of integers, or else of floats.

#include "KernelBuilder.h"
#include "Steps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "qfuse/Dialect/Constants.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::kernel;
using numerics::Quantizer;
using numerics::Range;

static ShapedType getWeightType(WeightedOpInterface layer) {
  return cast<ShapedType>(layer.getWeightMutable().get().getType());
}

/// The largest distance of a code of `channel` from its zero point.
static int64_t getReach(Quantizer channel) {
  return std::max(channel.zeroPoint - channel.storage.getMin(),
                  channel.storage.getMax() - channel.zeroPoint);
}

/// The largest sum of distances from the zero point in any channel of the codes
/// `weight`. Nothing if 8-bit products cannot make up the layer's sum.
static std::optional<int64_t> getMagnitude(WeightedOpInterface layer,
                                           Value weight) {
  Grid grid = Grid::of(weight);
  ArrayRef<int64_t> shape = getWeightType(layer).getShape();
  std::optional<unsigned> axis = layer.getWeightChannelAxis();
  if (grid.getAxis() && grid.getAxis() != axis)
    return std::nullopt;
  SmallVector<Quantizer> channels = grid.getChannels();
  bool isBytes = grid.getStorage().bits == 8;

  auto matmul = dyn_cast<qfuse::MatMulOp>(*layer);
  if ((matmul && shape.size() != 2) || !isConstant(weight)) {
    if (!isBytes || !llvm::all_equal(llvm::map_to_vector(
                        channels, std::mem_fn(&Quantizer::zeroPoint))))
      return std::nullopt;
    ArrayRef<int64_t> summed = matmul ? shape.take_back(2) : shape;
    return getReach(channels.front()) * llvm::product_of(summed) /
           (axis ? shape[*axis] : 1);
  }

  std::vector<int32_t> codes = *readCodes(weight);
  SmallVector<int64_t> sums(shape[*axis]);
  bool fits = true;
  forEachRun(shape, axis, [&](size_t begin, size_t end, size_t channel) {
    int64_t zeroPoint = channels[channel % channels.size()].zeroPoint;
    for (size_t i = begin; i < end; ++i) {
      sums[channel] += std::abs(codes[i] - zeroPoint);
      fits &= llvm::isInt<8>(codes[i] - zeroPoint);
    }
  });
  return fits || isBytes ? std::optional(*llvm::max_element(sums))
                         : std::nullopt;
}

namespace {
/// Clamps and then a quantize, each the only reader of the op before it.
struct Requantization {
  SmallVector<Operation *> ops;
  Quantizer quantizer;
  /// The codes that the clamps leave.
  int64_t min, max;
};
} // namespace

static std::optional<Requantization> findRequantization(Value value) {
  SmallVector<Operation *> ops;
  Range range;
  while (value.hasOneUse()) {
    Operation *user = ops.emplace_back(*value.user_begin());
    if (auto clamp = dyn_cast<ClampOp>(user)) {
      Range bounds = clamp.getBounds();
      range = {std::clamp(range.low, bounds.low, bounds.high),
               std::clamp(range.high, bounds.low, bounds.high)};
      value = clamp;
      continue;
    }
    auto quantize = dyn_cast<QuantizeOp>(user);
    if (!quantize || !Grid::of(quantize.getResult()).isPerTensor())
      break;
    Quantizer quantizer = Grid::of(quantize.getResult()).getChannel();
    return Requantization{ops, quantizer, quantizer.quantize(range.low),
                          quantizer.quantize(range.high)};
  }
  return std::nullopt;
}

/// Turns `sum` into the layer's result with one fused multiply-add. Where only
/// clamps and a quantize follow, that operation also divides by their scale.
void KernelBuilder::scaleSum(WeightedOpInterface layer, Value sum,
                             ArrayRef<double> scales) {
  Value result = layer->getResult(0);
  unsigned axis = layer.getResultChannelAxis().value_or(0);
  Value bias = layer.getBiasMutable().empty() ? Value()
                                              : layer.getBiasMutable()[0].get();
  std::optional<std::vector<float>> offsets =
      bias ? readFloats(bias) : std::vector<float>{0};
  // The readers of a layer that is in no supergroup have their own kernels.
  std::optional<Requantization> tail = offsets && isa<SupergroupOp>(unit)
                                           ? findRequantization(result)
                                           : std::nullopt;
  double divisor = tail ? tail->quantizer.scale : 1;

  Value factor = getConstant<float>(
      llvm::map_to_vector(
          scales, [&](double scale) -> float { return scale / divisor; }),
      getShapeAlong(result, axis, scales.size()));
  Value offset;
  if (offsets) {
    for (float &value : *offsets)
      value = static_cast<double>(value) * layer.getBiasFactor() / divisor;
    offset = bias && isa<qfuse::MatMulOp>(layer)
                 ? getConstant<float>(
                       *offsets, cast<ShapedType>(bias.getType()).getShape())
                 : getConstant<float>(
                       *offsets, getShapeAlong(result, axis, offsets->size()));
  } else {
    Value element = isa<qfuse::MatMulOp>(layer)
                        ? getElement(bias)
                        : getChannelElement(bias, result);
    offset = inside.createOrFold<arith::MulFOp>(
        element, getConstant<float>(layer.getBiasFactor(), {}));
  }

  Value real = sum.getType().isF32()
                   ? sum
                   : arith::SIToFPOp::create(inside, inside.getF32Type(), sum);
  real = math::FmaOp::create(inside, real, factor, offset);
  if (!tail) {
    elements[result] = real;
    return;
  }
  absorbed.insert_range(tail->ops);
  Value zeroPoint =
      getConstant<int32_t>(static_cast<int32_t>(tail->quantizer.zeroPoint), {});
  elements[tail->ops.back()->getResult(0)] =
      RoundOp::create(inside, real, zeroPoint, tail->min, tail->max);
}

LogicalResult KernelBuilder::addLayer(WeightedOpInterface layer) {
  Value realInput = layer.getInputMutable().get(),
        realWeight = layer.getWeightMutable().get();
  auto matmul = dyn_cast<qfuse::MatMulOp>(*layer);
  if (!matmul && !llvm::all_of(layer->getOperands().drop_front(2),
                               [&](Value bias) { return isFromOutside(bias); }))
    return refuse(layer) << "its supergroup computes its bias";

  Value input = getOuterCodes(realInput), weight = getOuterCodes(realWeight);
  std::optional<int64_t> magnitude;
  if (input && weight && Grid::of(input).isPerTensor())
    magnitude = getMagnitude(layer, weight);
  std::optional<unsigned> axis = layer.getResultChannelAxis();
  int64_t channels =
      axis ? cast<ShapedType>(layer->getResultTypes()[0]).getDimSize(*axis) : 1;
  SmallVector<double> scales(channels,
                             matmul ? matmul.getAlpha().convertToFloat() : 1);
  if (magnitude) {
    Quantizer quantizer = Grid::of(input).getChannel();
    if (*magnitude * getReach(quantizer) > INT32_MAX)
      return refuse(layer) << "its sum could overflow 32 bits";
    Grid grid = Grid::of(weight);
    for (auto [channel, scale] : llvm::enumerate(scales))
      scale *= static_cast<double>(quantizer.scale) *
               grid.getChannel(channel % grid.getNumChannels()).scale;
  } else {
    input = getOuterFloats(realInput);
    weight = getOuterFloats(realWeight);
    if (!input || !weight)
      return refuse(layer) << "its supergroup computes its input";
    if (auto own = layer->getAttrOfType<DenseF64ArrayAttr>(scalesAttrName))
      for (auto [channel, scale] : llvm::enumerate(scales))
        scale *= own[channel % own.size()];
  }

  if (matmul && matmul.getTransposeInput()) {
    auto type = cast<RankedTensorType>(input.getType());
    input = TransposeOp::create(
        outside, type.clone({type.getDimSize(1), type.getDimSize(0)}), input,
        ArrayRef<int64_t>{1, 0});
  }
  auto createKernel = [=,
                       this](TypeRange results,
                             ValueRange extras) mutable -> KernelOpInterface {
    if (matmul)
      return kernel::MatMulOp::create(outside, results, input, weight,
                                      matmul.getTransposeWeight(), extras);
    if (auto conv = dyn_cast<qfuse::ConvOp>(*layer))
      return kernel::ConvOp::create(outside, results, input, weight,
                                    conv.getWindow(), conv.getGroups(), extras);
    auto conv = cast<qfuse::ConvTransposeOp>(*layer);
    return kernel::ConvTransposeOp::create(outside, results, input, weight,
                                           conv.getWindow(), conv.getGroups(),
                                           extras);
  };
  auto create = [=](TypeRange results, ValueRange extras) mutable {
    KernelOpInterface kernel = createKernel(results, extras);
    for (StringRef name : {QFuseDialect::keepsFloat32AttrName, float8AttrName})
      if (Attribute mark = layer->getDiscardableAttr(name))
        kernel->setDiscardableAttr(name, mark);
    return kernel;
  };
  FailureOr<Value> sum = reduce(layer, input, create);
  if (failed(sum))
    return failure();
  scaleSum(layer, *sum, scales);
  return success();
}
