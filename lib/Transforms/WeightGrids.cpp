// Grids for constants, and bias correction.

#include "WeightGrids.h"

#include "FloatLayer.h"
#include "PairLimit.h"
#include "Weights.h"
#include "mlir/IR/BuiltinOps.h"
#include "qfuse/Analysis/WeightPairs.h"
#include "qfuse/Dialect/Constants.h"

using namespace mlir;
using namespace qfuse;
using numerics::Quantizer;
using numerics::Range;

/// Keeps the product of a dead channel's scale and any other a normal float.
constexpr double minScale = 0x1p-40;
/// How many times the squared error of our own grid an encoding may have.
constexpr double maxEncodingError = 64;

ArrayRef<int64_t> Rounding::getShape() const {
  return cast<TensorType>(use->get().getType()).getShape();
}

std::optional<unsigned> Rounding::getChannelAxis() const {
  auto layer = dyn_cast<WeightedOpInterface>(use->getOwner());
  // Runtimes take no scales per column for a stack of matrices.
  if (!layer || *use != layer.getWeightMutable() ||
      (isa<MatMulOp>(layer) && getShape().size() != 2) ||
      layer->getParentOfType<ModuleOp>()->hasAttr(
          QFuseDialect::perTensorOnlyAttrName))
    return std::nullopt;
  return layer.getWeightChannelAxis();
}

static Grid makeGrid(MLIRContext *context, ArrayRef<Quantizer> channels,
                     std::optional<unsigned> axis) {
  return channels.size() > 1 ? Grid::perAxis(context, channels, *axis)
                             : Grid::perTensor(context, channels.front());
}

Grid Rounding::cover(GridKind gridKind, std::optional<unsigned> axis,
                     ArrayRef<double> minScales) const {
  std::vector<Range> ranges(axis ? getShape()[*axis] : 1, Range{0, 0});
  forEachRun(getShape(), axis, [&](size_t begin, size_t end, size_t channel) {
    for (size_t i = begin; i < end; ++i)
      ranges[channel] = ranges[channel].join({floats[i], floats[i]});
  });
  std::vector<double> floors(ranges.size(), minScale);
  for (auto [channel, scale] : llvm::enumerate(minScales)) {
    double &floor = floors[channel % floors.size()];
    floor = std::max(floor, scale);
  }

  SmallVector<Quantizer> channels;
  for (auto [range, floor] : llvm::zip_equal(ranges, floors)) {
    float reach = floor * (1 << (gridKind.storage.bits - 1));
    if (range.high - range.low < 2 * reach)
      range = range.join({-reach, reach});
    channels.push_back(
        gridKind.cover(range, use->get().getType()).getChannel());
  }
  return makeGrid(use->get().getContext(), channels, axis);
}

/// The constant that is added to the result of a product without a bias, or
/// null.
static OpOperand *findAddedBias(WeightedOpInterface layer) {
  Value result = layer->getResult(0);
  if (!isa<MatMulOp>(layer) || !layer.getBiasMutable().empty() ||
      !result.hasOneUse() || !isa<AddOp>(*result.user_begin()))
    return nullptr;
  return findChannelConstant(*result.user_begin(), *getNumChannels(layer));
}

/// What a runtime may add to the layer's sums as int32; nothing if unknown.
static std::vector<double> readOffsets(WeightedOpInterface layer) {
  if (OpOperand *bias = findAddedBias(layer)) {
    std::vector<float> floats = *readFloats(bias->get());
    return {floats.begin(), floats.end()};
  }
  return expectedToOptional(readBias(layer)).value_or(std::vector<double>());
}

std::optional<Rounding> Rounding::choose(OpOperand &use, bool isSymmetric,
                                         bool isPerChannel, Grid input) {
  // Beyond this, a range or a scale could overflow.
  auto isModest = [](double value) { return std::abs(value) < 0x1p100; };
  std::optional<std::vector<float>> floats = readFloats(use.get());
  if (!floats || floats->empty() || !llvm::all_of(*floats, isModest))
    return std::nullopt;
  Rounding rounding(use, std::move(*floats));

  std::vector<double> minScales;
  auto layer = dyn_cast<WeightedOpInterface>(use.getOwner());
  if (layer && use == layer.getWeightMutable() && getNumChannels(layer) &&
      input && input.isPerTensor())
    minScales = readOffsets(layer);
  for (double &scale : minScales)
    scale = std::abs(scale) / (maxBiasCode / 2 * input.getChannel().scale);
  if (!llvm::all_of(minScales, isModest))
    return std::nullopt;
  rounding.grid = rounding.cover(
      {{8, isSymmetric}, isSymmetric},
      isPerChannel ? rounding.getChannelAxis() : std::nullopt, minScales);
  return rounding;
}

double Rounding::getError(Grid candidate) const {
  double total = 0;
  SmallVector<Quantizer> channels = candidate.getChannels();
  forEachRun(getShape(), candidate.getAxis(),
             [&](size_t begin, size_t end, size_t channel) {
               const Quantizer &own = channels[channel];
               for (size_t i = begin; i < end; ++i)
                 total += std::pow(
                     own.dequantize(own.quantize(floats[i])) - floats[i], 2);
             });
  return total;
}

bool Rounding::adopt(const Encoding &encoding) {
  ArrayRef<Quantizer> channels = encoding.channels;
  std::optional<unsigned> axis =
      channels.size() > 1 ? getChannelAxis() : std::nullopt;
  if (std::cmp_not_equal(channels.size(), axis ? getShape()[*axis] : 1))
    return false;
  Grid given = makeGrid(use->get().getContext(), channels, axis);
  Grid own = cover({given.getStorage(), /*isSymmetric=*/true}, axis);
  if (getError(given) > maxEncodingError * getError(own))
    return false;
  grid = given;
  return true;
}

void Rounding::fitTarget(const Target &target) {
  auto layer = dyn_cast<WeightedOpInterface>(use->getOwner());
  if (!layer || *use != layer.getWeightMutable() || !grid.getStorage().isSigned)
    return;
  grid = scaleBy(grid, std::max(1.0, 127.0 / target.getMaxWeightCode(layer)));
  if (!target.maxPairSum)
    return;
  auto conv = dyn_cast<ConvOp>(*layer);
  limited = floats;
  fitPairs(layer, target, conv && wantsPaddedChannels(conv, target),
           /*isOnGrid=*/false, limited, grid);
}

/// Adds to the layer's bias, or to the constant that is added to its result.
static void shiftResult(WeightedOpInterface layer, std::vector<double> shift) {
  size_t channels = shift.size();
  if (OpOperand *bias = findAddedBias(layer)) {
    std::vector<float> floats = *readFloats(bias->get());
    for (auto [element, by] : llvm::zip_equal(floats, shift))
      element += by;
    return setConstant(*bias, floats);
  }
  ChannelAffine affine{std::vector(channels, 1.0), std::move(shift)};
  if (auto parameters = expectedToOptional(foldAfter(layer, affine, {})))
    setParameters(layer, *parameters);
}

void qfuse::correctBias(WeightedOpInterface op, std::vector<float> exact,
                        ArrayRef<numerics::Channel> channels) {
  std::optional<FloatLayer> layer = FloatLayer::with(op, std::move(exact));
  if (!layer || channels.size() != layer->getNumInputs())
    return;
  std::vector<float> rounded = *readFloats(op.getWeightMutable().get());
  std::vector<double> shift(layer->numResults);
  layer->forEach([&](size_t index, size_t result, size_t input) {
    shift[result] += layer->inputs.factor * channels[input].mean *
                     (layer->weights[index] - rounded[index]);
  });
  shiftResult(op, std::move(shift));
}

void Rounding::apply(ArrayRef<numerics::Channel> channels) {
  setConstant(*use, limited.empty() ? floats : limited, grid);
  if (auto layer = dyn_cast<WeightedOpInterface>(use->getOwner());
      layer && *use == layer.getWeightMutable() && !channels.empty())
    correctBias(layer, floats, channels);
}
