// Arithmetic on a layer's constant weight and bias.

#include "Weights.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Dialect/Names.h"

using namespace mlir;
using namespace qfuse;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;
using numerics::Quantizer;

static Value getWeight(WeightedOpInterface layer) {
  return layer.getWeightMutable().get();
}

static Value getBias(WeightedOpInterface layer) {
  MutableOperandRange bias = layer.getBiasMutable();
  return bias.empty() ? Value() : bias[0].get();
}

static ArrayRef<int64_t> getShape(Value tensor) {
  return cast<TensorType>(tensor.getType()).getShape();
}

/// The codes that `floats` is dequantized from, or null.
static Value getCodes(Value floats) {
  auto source = floats ? floats.getDefiningOp<DequantizeOp>() : DequantizeOp();
  return source ? source.getInput() : Value();
}

static bool allowsPerAxisScales(Operation *op) {
  return !op->getParentOfType<ModuleOp>()->hasAttr(
      QFuseDialect::perTensorOnlyAttrName);
}

Grid qfuse::withChannels(Grid grid, ArrayRef<Quantizer> channels) {
  MLIRContext *context = grid.getType().getContext();
  return grid.isPerTensor() ? Grid::perTensor(context, channels.front())
                            : Grid::perAxis(context, channels, *grid.getAxis());
}

Grid qfuse::scaleBy(Grid grid, double factor) {
  SmallVector<Quantizer> channels = grid.getChannels();
  for (Quantizer &channel : channels)
    channel.scale *= factor;
  return withChannels(grid, channels);
}

Grid qfuse::shiftTo(Grid grid, numerics::Storage storage) {
  SmallVector<Quantizer> channels = grid.getChannels();
  storage.lowTrim = grid.getStorage().lowTrim;
  storage.highTrim = grid.getStorage().highTrim;
  for (Quantizer &channel : channels)
    channel = {storage, channel.scale,
               channel.zeroPoint - channel.storage.getMin() + storage.getMin()};
  return withChannels(grid, channels);
}

std::optional<size_t> qfuse::getNumChannels(WeightedOpInterface layer) {
  std::optional<unsigned> axis = layer.getWeightChannelAxis();
  if (!axis || ShapedType::isDynamic(getShape(getWeight(layer))[*axis]))
    return std::nullopt;
  return getShape(getWeight(layer))[*axis] * layer.getNumChannelBlocks();
}

/// Calls `visit(begin, end, channel)` for each run of weights of one channel.
static void forEachChannel(WeightedOpInterface layer,
                           function_ref<void(size_t, size_t, size_t)> visit) {
  ArrayRef<int64_t> shape = getShape(getWeight(layer));
  unsigned axis = *layer.getWeightChannelAxis();
  size_t blockSize =
      ShapedType::getNumElements(shape) / layer.getNumChannelBlocks();
  forEachRun(shape, axis, [&](size_t begin, size_t end, size_t index) {
    visit(begin, end, begin / blockSize * shape[axis] + index);
  });
}

Expected<std::vector<double>> qfuse::readBias(WeightedOpInterface layer) {
  size_t channels = *getNumChannels(layer);
  std::vector<double> offsets(channels);
  Value bias = getBias(layer);
  if (!bias)
    return offsets;
  std::optional<std::vector<float>> values = readFloats(bias);
  if (!values)
    return createStringError("the layer's bias is not a constant");
  if (values->size() != 1 &&
      (values->size() != channels || getShape(bias).back() == 1))
    return createStringError("the layer's bias is not one value per channel");
  for (auto [channel, offset] : llvm::enumerate(offsets))
    offset = static_cast<double>((*values)[channel % values->size()]) *
             layer.getBiasFactor();
  return offsets;
}

/// Stores `offsets` as the bias, and checks that the layer can hold the result.
static Expected<Parameters> finish(WeightedOpInterface layer,
                                   Parameters parameters,
                                   ArrayRef<double> offsets) {
  if (getBias(layer) || llvm::count(offsets, 0.0) != std::ssize(offsets)) {
    if (!layer.acceptsBias())
      return createStringError("the layer cannot take a bias");
    for (double offset : offsets)
      parameters.bias.push_back(offset / layer.getBiasFactor());
  }
  Type type = getElementTypeOrSelf(getWeight(layer));
  auto fits = [&](float value) { return std::isfinite(roundTo(type, value)); };
  if (!llvm::all_of(parameters.floats, fits) ||
      !llvm::all_of(parameters.bias, fits))
    return createStringError("a folded value would not be finite");
  return parameters;
}

namespace {
/// Multiplies quantized weights by one factor per channel.
class CodeScaler {
public:
  CodeScaler(WeightedOpInterface layer, Parameters &parameters)
      : layer(layer), parameters(parameters),
        grid(Grid::of(getCodes(getWeight(layer)))),
        axis(*layer.getWeightChannelAxis()),
        extent(getShape(getWeight(layer))[axis]) {}

  /// `minScales` is the least scale that each channel may end with.
  Error scale(ArrayRef<double> factors, ArrayRef<double> minScales);

private:
  Error chooseScales(ArrayRef<double> factors, ArrayRef<double> minScales);

  WeightedOpInterface layer;
  Parameters &parameters;
  Grid grid;
  unsigned axis;
  size_t extent;
  /// Per index of the weight's channel axis: the new quantizer, and what the
  /// codes are multiplied by to keep their values if it is coarser than it
  /// could be.
  SmallVector<Quantizer> quantizers;
  SmallVector<double> shrinks;
};
} // namespace

Error CodeScaler::chooseScales(ArrayRef<double> factors,
                               ArrayRef<double> minScales) {
  if (grid.getAxis().value_or(axis) != axis)
    return createStringError("the weight's scales run along another axis");
  auto type = cast<FloatType>(getElementTypeOrSelf(getWeight(layer)));
  float least =
      APFloat::getSmallestNormalized(type.getFloatSemantics()).convertToFloat();
  for (size_t index = 0; index < extent; ++index) {
    double magnitude = std::abs(factors[index]), minScale = 0;
    for (size_t channel = index; channel < factors.size(); channel += extent) {
      if (std::abs(factors[channel]) != magnitude)
        return createStringError("channels that share a weight scale need "
                                 "different factors");
      minScale = std::max(minScale, minScales[channel]);
    }
    Quantizer quantizer = grid.getChannel(index);
    // A dead channel has all its codes at the zero point, so any scale will do.
    double scale = quantizer.scale * (magnitude == 0 ? 1 : magnitude);
    quantizer.scale = roundTo(type, std::max(scale, minScale));
    if (!(quantizer.scale >= least) || std::isinf(quantizer.scale))
      return createStringError("a folded scale would not fit the float type");
    quantizers.push_back(quantizer);
    shrinks.push_back(magnitude == 0 ? 0 : std::min(1.0, scale / minScale));
  }
  return Error::success();
}

Error CodeScaler::scale(ArrayRef<double> factors, ArrayRef<double> minScales) {
  if (Error error = chooseScales(factors, minScales))
    return error;

  // Codes are negated about the zero point. Where zero points differ anyway, a
  // channel's can move too, so that every code has a mirror image.
  SmallVector<int64_t> oldZeros =
      llvm::map_to_vector(quantizers, std::mem_fn(&Quantizer::zeroPoint));
  numerics::Storage storage = grid.getStorage();
  if (!llvm::all_equal(oldZeros) && factors.size() == extent)
    for (auto [quantizer, factor] : llvm::zip_equal(quantizers, factors))
      if (factor < 0)
        quantizer.zeroPoint =
            storage.getMin() + storage.getMax() - quantizer.zeroPoint;

  int64_t worst = 0;
  forEachChannel(layer, [&](size_t begin, size_t end, size_t channel) {
    size_t index = channel % extent;
    double multiplier = std::copysign(shrinks[index], factors[channel]);
    if (multiplier == 1)
      return;
    for (int32_t &code :
         MutableArrayRef(parameters.codes).slice(begin, end - begin)) {
      int64_t wanted = std::llrint((code - oldZeros[index]) * multiplier) +
                       quantizers[index].zeroPoint;
      code = std::clamp(wanted, storage.getMin(), storage.getMax());
      parameters.saturated += code != wanted;
      worst = std::max(worst, std::abs(code - wanted));
    }
  });
  if (worst > 1)
    return createStringError("the weight's grid cannot hold its negated codes");

  if (grid.isPerTensor() && llvm::all_equal(quantizers))
    parameters.grid = Grid::perTensor(layer.getContext(), quantizers.front());
  else if (allowsPerAxisScales(layer))
    parameters.grid = Grid::perAxis(layer.getContext(), quantizers, axis);
  else
    return createStringError("the model's opset has no per-channel scales");
  return Error::success();
}

Expected<Parameters> qfuse::foldAfter(WeightedOpInterface layer,
                                      const ChannelAffine &affine, Grid input) {
  Expected<std::vector<double>> offsets = readBias(layer);
  if (!offsets)
    return offsets.takeError();
  for (auto [offset, scale, shift] :
       llvm::zip_equal(*offsets, affine.scale, affine.shift))
    offset = offset * scale + shift;

  Parameters parameters;
  if (llvm::count(affine.scale, 1.0) == std::ssize(affine.scale))
    return finish(layer, std::move(parameters), *offsets);

  Value weight = getWeight(layer), stored = getCodes(weight);
  if (auto codes = stored ? readCodes(stored) : std::nullopt) {
    // Runtimes keep the bias as an int32 at the scale of the sum.
    std::vector<double> minScales(offsets->size());
    if (input && input.isPerTensor())
      for (auto [minScale, offset] : llvm::zip_equal(minScales, *offsets))
        minScale = std::abs(offset) / (maxBiasCode * input.getChannel().scale);
    parameters.codes = std::move(*codes);
    if (Error error =
            CodeScaler(layer, parameters).scale(affine.scale, minScales))
      return error;
  } else if (auto floats = stored ? std::nullopt : readFloats(weight)) {
    parameters.floats = std::move(*floats);
    forEachChannel(layer, [&](size_t begin, size_t end, size_t channel) {
      for (size_t i = begin; i < end; ++i)
        parameters.floats[i] *= affine.scale[channel];
    });
  } else {
    return createStringError("the layer's weight is not a constant of at most "
                             "32 bits");
  }
  return finish(layer, std::move(parameters), *offsets);
}

Expected<Parameters> qfuse::foldBefore(WeightedOpInterface layer,
                                       const ChannelAffine &affine) {
  Value weight = getWeight(layer);
  std::optional<std::vector<float>> floats =
      getCodes(weight) ? std::nullopt : readFloats(weight);
  if (!floats)
    return createStringError("the next layer's weight is not a float constant");
  std::optional<InputChannels> inputs = layer.getInputChannels();
  if (!inputs || inputs->isPadded || inputs->inputAxis != 1)
    return createStringError(
        "the next layer does not apply each weight to each "
        "result, as when it pads its input");
  Expected<std::vector<double>> offsets = readBias(layer);
  if (!offsets)
    return offsets.takeError();

  ArrayRef<int64_t> shape = getShape(weight);
  size_t extent = shape[inputs->weightAxis];
  size_t run =
      ShapedType::getNumElements(shape.drop_front(inputs->weightAxis + 1));
  size_t channelsPerGroup = offsets->size() / inputs->groups;
  forEachChannel(layer, [&](size_t begin, size_t end, size_t channel) {
    for (size_t i = begin; i < end; ++i) {
      size_t input = channel / channelsPerGroup * extent + i / run % extent;
      (*offsets)[channel] +=
          inputs->factor * affine.shift[input] * (*floats)[i];
      (*floats)[i] *= affine.scale[input];
    }
  });
  return finish(layer, {.floats = std::move(*floats)}, *offsets);
}

/// A constant with `values`, behind a dequantize if `grid` is set, that takes
/// the place of `old` and its names.
template <typename Element>
static Value createReplacement(OpBuilder &builder, Value old, TensorType type,
                               Grid grid, const std::vector<Element> &values) {
  Value stored = grid && getCodes(old) ? getCodes(old) : old;
  ConstantOp constant =
      createConstant(builder, stored.getLoc(),
                     grid ? type.clone(grid.getType()) : type, values);
  setIds(constant, getId(stored));
  if (!grid)
    return constant;
  auto floats = DequantizeOp::create(builder, old.getLoc(), type, constant);
  setIds(floats, getId(old));
  return floats;
}

void qfuse::setParameters(WeightedOpInterface layer,
                          const Parameters &parameters) {
  OpBuilder builder(layer);
  Value weight = getWeight(layer);
  auto type = cast<TensorType>(weight.getType());
  if (parameters.grid)
    layer.getWeightMutable().set(createReplacement(
        builder, weight, type, parameters.grid, parameters.codes));
  else if (!parameters.floats.empty())
    layer.getWeightMutable().set(
        createReplacement(builder, weight, type, {}, parameters.floats));

  if (parameters.bias.empty())
    return;
  ConstantOp bias = createConstant(builder, builder.getUnknownLoc(),
                                   type.clone({std::ssize(parameters.bias)}),
                                   parameters.bias);
  setIds(bias, getBias(layer) ? getId(getBias(layer))
                              : deriveId(layer->getResult(0), "_bias"));
  layer.getBiasMutable().assign(bias);
}

void qfuse::setConstant(OpOperand &use, const std::vector<float> &floats,
                        Grid grid) {
  OpBuilder builder(use.getOwner());
  auto type = cast<TensorType>(use.get().getType());
  if (!grid)
    return use.set(createReplacement(builder, use.get(), type, {}, floats));
  std::vector<int32_t> codes(floats.size());
  SmallVector<Quantizer> channels = grid.getChannels();
  forEachRun(type.getShape(), grid.getAxis(),
             [&](size_t begin, size_t end, size_t channel) {
               for (size_t i = begin; i < end; ++i)
                 codes[i] = channels[channel].quantize(floats[i]);
             });
  use.set(createReplacement(builder, use.get(), type, grid, codes));
}

bool qfuse::rescaleBias(WeightedOpInterface layer, Grid input) {
  Value codes = getCodes(getBias(layer));
  return codes && Grid::of(codes).getStorage().bits == 32 &&
         quantizeBias(layer, input);
}

bool qfuse::quantizeBias(WeightedOpInterface layer, Grid input,
                         function_ref<bool()> propose) {
  Value bias = getBias(layer), weightCodes = getCodes(getWeight(layer));
  if (!input || !input.isPerTensor() || !bias || !weightCodes ||
      !isConstant(bias) || !getElementTypeOrSelf(bias).isF32())
    return false;
  Grid weight = Grid::of(weightCodes);
  Grid old = getCodes(bias) ? Grid::of(getCodes(bias)) : Grid();
  ArrayRef<int64_t> shape = getShape(bias);
  size_t count = weight.getNumChannels();
  if (!weight.isPerTensor() &&
      (weight.getAxis() != layer.getWeightChannelAxis() ||
       shape != ArrayRef<int64_t>(count)))
    return false;

  SmallVector<Quantizer> wanted;
  for (const Quantizer &channel : weight.getChannels())
    wanted.push_back({{32, true}, input.getChannel().scale * channel.scale, 0});
  auto matches = [&](size_t index) {
    float scale = wanted[index % count].scale;
    return std::abs(old.getChannel(index).scale - scale) <= 1e-6 * scale;
  };
  std::optional<std::vector<float>> floats = readFloats(bias);
  if (!floats ||
      (old && old.getStorage().bits == 32 &&
       llvm::all_of(llvm::seq(std::max(count, old.getNumChannels())), matches)))
    return false;

  std::vector<int32_t> codes;
  for (auto [index, value] : llvm::enumerate(*floats))
    if (const Quantizer &quantizer = wanted[index % count];
        std::isnormal(quantizer.scale) &&
        std::abs(value) / quantizer.scale <= maxBiasCode)
      codes.push_back(quantizer.quantize(value));
  if ((!old && codes.size() != floats->size()) || (propose && !propose()))
    return false;

  OpBuilder builder(layer);
  auto type = cast<TensorType>(bias.getType());
  Grid grid = codes.size() != floats->size() ? Grid()
              : weight.isPerTensor()
                  ? Grid::perTensor(layer.getContext(), wanted.front())
                  : Grid::perAxis(layer.getContext(), wanted, 0);
  layer.getBiasMutable().assign(
      grid ? createReplacement(builder, bias, type, grid, codes)
           : createReplacement(builder, bias, type, grid, *floats));
  return true;
}
