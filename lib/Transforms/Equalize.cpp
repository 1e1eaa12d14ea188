// Both methods choose a divisor per channel of the tensor between two layers.
// Cross-layer equalization balances the two weights, and SmoothQuant the tensor
// against the second. Here each proposes divisors, and a model of the rounding
// noise in the second layer's result picks among them.

#include "Equalize.h"

#include "FloatLayer.h"
#include "Weights.h"
#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Analysis/Plan.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Dialect/Names.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace qfuse;
using numerics::Channel;
using numerics::Range;

using Divisors = std::vector<double>;

/// How much of the tensor's unevenness SmoothQuant moves into the weights.
constexpr double strengths[] = {0.35, 0.5, 0.65, 0.8};
/// The least gain, in dB, that is worth a change, and an op of its own. Beside
/// a convolution, that op may keep a runtime from fusing.
constexpr double minGain = 0.5, minGainForProduct = 2,
                 minGainBesideConvolution = 6;
/// A channel that calibration hardly excited is not taken to be any weaker than
/// this, relative to the strongest.
constexpr double weakestChannel = 1. / 64;
/// The support at which a channel's own extremes count as much as the tensor's.
constexpr double evenSupport = 50;
/// The room that a rescaled channel keeps below the upper bound of a Clip.
constexpr double headroom = 1.25;

static double getMagnitude(Range range) {
  return std::max(-range.low, range.high);
}

/// The mean squared error of rounding to int8 values of at most `magnitude`.
static double getWeightNoise(double magnitude) {
  return magnitude * magnitude / (127 * 127 * 12);
}

//===----------------------------------------------------------------------===//
// Where a division can be folded
//===----------------------------------------------------------------------===//

namespace {
/// The ops before a tensor that can divide its channels at no cost.
struct Source {
  /// The values that change, from the tensor backwards. Empty if there is no
  /// such source.
  SmallVector<Value> values;
  /// Constants with one value per channel that must be divided too.
  SmallVector<OpOperand *> constants;
  /// The layer that the chain starts at, unless a constant does.
  std::optional<FloatLayer> layer;
  /// The upper bound of a Clip on the way, which does not scale.
  float bound = std::numeric_limits<float>::infinity();
};
} // namespace

static bool hasOneReader(Value value) {
  return llvm::count_if(value.getUsers(), std::not_fn(readsOnlyShape)) == 1;
}

/// Whether `op` is a layer norm whose result is linear in constants, which it
/// then adds to `constants`.
static bool addNormConstants(Operation *op, size_t channels,
                             SmallVectorImpl<OpOperand *> &constants) {
  auto norm = dyn_cast<NormalizeOp>(op);
  if (!norm || !norm.getGain() || norm.getGroups())
    return false;
  for (OpOperand &operand : op->getOpOperands().drop_front()) {
    auto constant = operand.get().getDefiningOp<ConstantOp>();
    if (!constant ||
        constant.getType().getShape() != ArrayRef<int64_t>(channels))
      return false;
    constants.push_back(&operand);
  }
  return true;
}

static Source findSource(Value value, int axis, size_t channels,
                         const Target &target) {
  auto type = cast<TensorType>(value.getType());
  if (!type.hasRank())
    return {};
  bool isLast = axis == -1 || type.getRank() == 2;
  Source source;
  while (Operation *op = value.getDefiningOp()) {
    source.values.push_back(value);
    if (auto layer = dyn_cast<WeightedOpInterface>(op)) {
      if (layer.getResultChannelAxis() != (isLast ? type.getRank() - 1 : 1) ||
          getNumChannels(layer) != channels ||
          errorToBool(readBias(layer).takeError()))
        return {};
      source.layer = FloatLayer::read(op);
      return source.layer ? source : Source();
    }
    if (isLast && addNormConstants(op, channels, source.constants))
      return source;

    if (OpOperand *constant = isLast && isa<AddOp, MulOp>(op)
                                  ? findChannelConstant(op, channels)
                                  : nullptr) {
      source.constants.push_back(constant);
      if (isa<MulOp>(op))
        return source;
      value = op->getOperand(1 - constant->getOperandNumber());
    } else if (auto clamp = dyn_cast<ClampOp>(op);
               clamp && clamp.getBounds().low == 0) {
      source.bound = std::min(source.bound, clamp.getBounds().high);
      value = clamp.getInput();
    } else if ((isa<LeakyReluOp>(op) && !target.wantsQuantizedInputs(op)) ||
               (!isLast && isa<MaxPoolOp>(op))) {
      value = op->getOperand(0);
    } else {
      return {};
    }
    if (!hasOneReader(value) ||
        cast<TensorType>(value.getType()).hasRank() != type.hasRank() ||
        cast<TensorType>(value.getType()).getRank() != type.getRank())
      return {};
  }
  return {};
}

//===----------------------------------------------------------------------===//
// The noise
//===----------------------------------------------------------------------===//

namespace {
/// The expected squared error, summed over the channels of the readers'
/// results.
class NoiseModel {
public:
  NoiseModel(ArrayRef<Channel> channels, GridKind gridKind)
      : channels(channels), gridKind(gridKind), gains(channels.size()),
        peaks(channels.size()) {}

  void addReader(const FloatLayer &layer, bool isPerChannel);
  /// For a layer before the tensor with one scale for its weight.
  void setWriter(const FloatLayer &layer, ArrayRef<Channel> inputs);
  /// With the histogram, the tensor as it is gets credit for being clipped.
  void setHistogram(const numerics::Histogram &histogram, Grid chosen);

  SmallVector<Divisors> propose() const;
  /// Nothing stands for the tensor as it is.
  double predict(const Divisors *divisors) const;

private:
  double getStep(const Divisors &divisors) const;

  ArrayRef<Channel> channels;
  GridKind gridKind;
  SmallVector<std::pair<const FloatLayer *, bool>> readers;
  /// Per channel, the sum of squares and the largest of the readers' weights.
  std::vector<double> gains, peaks;
  /// Per channel, the writer's largest weight and the variance that it sums.
  std::vector<double> writerPeaks, writerVariances;
  /// The tensor's noise as a multiple of the square of its step.
  double noise = 1. / 12, clippedNoise = 1. / 12;
};
} // namespace

void NoiseModel::addReader(const FloatLayer &layer, bool isPerChannel) {
  readers.emplace_back(&layer, isPerChannel);
  layer.forEach([&](size_t index, size_t, size_t input) {
    double weight = layer.weights[index];
    gains[input] += weight * weight;
    peaks[input] = std::max(peaks[input], std::abs(weight));
  });
}

void NoiseModel::setWriter(const FloatLayer &layer, ArrayRef<Channel> inputs) {
  writerPeaks = writerVariances = std::vector<double>(channels.size());
  layer.forEach([&](size_t index, size_t result, size_t input) {
    writerPeaks[result] =
        std::max<double>(writerPeaks[result], std::abs(layer.weights[index]));
    writerVariances[result] += inputs[input].variance;
  });
}

void NoiseModel::setHistogram(const numerics::Histogram &histogram,
                              Grid chosen) {
  numerics::Quantizer whole = gridKind.fit(histogram.range);
  double square = double{whole.scale} * whole.scale;
  if (histogram.getCount() == 0)
    return;
  noise = numerics::getNoise(histogram, whole) / square;
  clippedNoise = std::min(
      noise, numerics::getNoise(histogram, chosen.getChannel()) / square);
}

double NoiseModel::getStep(const Divisors &divisors) const {
  Range all = {0, 0};
  for (auto [channel, divisor] : llvm::zip_equal(channels, divisors))
    all = all.join({static_cast<float>(channel.range.low / divisor),
                    static_cast<float>(channel.range.high / divisor)});
  return gridKind.fit(all).scale;
}

SmallVector<Divisors> NoiseModel::propose() const {
  auto getFloored = [](std::vector<double> values, double floor) {
    floor *= *llvm::max_element(values);
    for (double &value : values)
      value = std::max({value, floor, 1e-30});
    return values;
  };
  std::vector<double> magnitudes;
  for (const Channel &channel : channels)
    magnitudes.push_back(getMagnitude(channel.range));
  std::vector<double> weights = getFloored(peaks, 1e-4);

  SmallVector<Divisors> proposals;
  auto balance = [&](ArrayRef<double> against, double strength) {
    Divisors &divisors = proposals.emplace_back();
    for (auto [other, weight] : llvm::zip_equal(against, weights))
      divisors.push_back(std::pow(other, strength) /
                         std::pow(weight, 1 - strength));
    // The tensor keeps its overall range.
    double factor = getStep(divisors) / getStep(Divisors(channels.size(), 1));
    for (double &divisor : divisors)
      divisor *= factor;
  };
  for (double strength : strengths)
    balance(getFloored(magnitudes, 0), strength);
  if (!writerPeaks.empty())
    balance(getFloored(writerPeaks, 1e-4), 0.5);
  return proposals;
}

double NoiseModel::predict(const Divisors *given) const {
  Divisors divisors = given ? *given : Divisors(channels.size(), 1);
  double step = getStep(divisors), writerPeak = 0, total = 0;
  for (auto [peak, divisor] : llvm::zip(writerPeaks, divisors))
    writerPeak = std::max(writerPeak, peak / divisor);
  std::vector<double> variances;
  for (auto [j, divisor] : llvm::enumerate(divisors)) {
    double own = (given ? noise : clippedNoise) * step * step;
    if (!writerPeaks.empty())
      own += getWeightNoise(writerPeak) * writerVariances[j];
    total += own * divisor * divisor * gains[j];
    variances.push_back(channels[j].variance / (divisor * divisor));
  }

  for (auto [layer, isPerChannel] : readers) {
    std::vector<double> largest(layer->numResults), summed(layer->numResults);
    layer->forEach([&](size_t index, size_t result, size_t input) {
      largest[result] = std::max(
          largest[result], std::abs(layer->weights[index]) * divisors[input]);
      summed[result] += variances[input];
    });
    double overall = *llvm::max_element(largest);
    for (auto [peak, variance] : llvm::zip_equal(largest, summed))
      total += getWeightNoise(isPerChannel ? peak : overall) * variance;
  }
  return total;
}

//===----------------------------------------------------------------------===//
// The rewrite
//===----------------------------------------------------------------------===//

namespace {
struct Equalizer {
  void visit(Value value);
  void divideAtSource(Source &source, int axis, std::vector<Channel> channels,
                      const Divisors &divisors);

  Editor editor;
  GridFinder &finder;
  GridKind gridKind;
  function_ref<Granularity(WeightedOpInterface)> getGranularity;
};
} // namespace

static std::vector<Channel> divide(std::vector<Channel> channels,
                                   const Divisors &divisors) {
  for (auto [channel, divisor] : llvm::zip_equal(channels, divisors)) {
    channel.range.low /= divisor;
    channel.range.high /= divisor;
    channel.mean /= divisor;
    channel.variance /= divisor * divisor;
  }
  return channels;
}

/// A channel that few samples excited may be far stronger on others: the last
/// layers of a classifier have one for each kind of object. So its extremes are
/// moved towards those of the whole tensor.
static void hedge(MutableArrayRef<Channel> channels, Range all) {
  for (Channel &channel : channels)
    for (float Range::*end : {&Range::low, &Range::high})
      if (all.*end != 0)
        channel.range.*end =
            all.*end *
            std::pow(
                std::max<double>(channel.range.*end / all.*end, weakestChannel),
                channel.support / (channel.support + evenSupport));
}

/// Keeps the function as it was on the calibration data: a channel that nears
/// the bound stays as it is, and no other is pushed there.
static void respectBound(Divisors &divisors, ArrayRef<Channel> channels,
                         float bound) {
  for (auto [divisor, channel] : llvm::zip_equal(divisors, channels)) {
    double least = headroom * channel.range.high / bound;
    divisor = least >= 1 ? 1 : std::max(divisor, least);
  }
}

void Equalizer::divideAtSource(Source &source, int axis,
                               std::vector<Channel> channels,
                               const Divisors &divisors) {
  for (OpOperand *operand : source.constants) {
    std::vector<float> floats = *readFloats(operand->get());
    for (auto [element, divisor] : llvm::zip_equal(floats, divisors))
      element /= divisor;
    setConstant(*operand, floats);
  }
  if (std::optional<FloatLayer> &layer = source.layer) {
    layer->forEach([&](size_t index, size_t result, size_t) {
      layer->weights[index] /= divisors[result];
    });
    Parameters parameters{.floats = std::move(layer->weights)};
    std::vector<double> offsets = cantFail(readBias(layer->op));
    if (!layer->op.getBiasMutable().empty() && layer->op.getBiasFactor() != 0)
      for (auto [offset, divisor] : llvm::zip_equal(offsets, divisors))
        parameters.bias.push_back(offset / divisor / layer->op.getBiasFactor());
    setParameters(layer->op, parameters);
  }

  // Each value needs only the range that reaches the last. That is not known
  // before a sum.
  bool isKnown = true;
  for (Value value : source.values) {
    Operation *op = value.getDefiningOp();
    setIds(op, deriveId(value, "_equalized"));
    if (isKnown)
      finder.setChannels(value, axis, channels);
    auto leaky = dyn_cast<LeakyReluOp>(op);
    float slope = leaky ? leaky.getAlpha().convertToFloat() : 1;
    isKnown &= !isa<AddOp>(op) && slope > 0;
    for (Channel &channel : channels)
      channel.range.low /= slope;
  }
}

void Equalizer::visit(Value value) {
  if (!getElementTypeOrSelf(value).isF32() || isConstant(value) ||
      value.getDefiningOp<DequantizeOp>())
    return;
  SmallVector<FloatLayer, 1> readers;
  std::vector<Channel> channels;
  bool hasOtherReaders = false;
  for (OpOperand &use : value.getUses()) {
    auto op = dyn_cast<WeightedOpInterface>(use.getOwner());
    std::optional<FloatLayer> layer;
    if (op && use == op.getInputMutable() &&
        getGranularity(op) != Granularity::Float)
      layer = FloatLayer::read(op);
    if (layer && readers.empty())
      channels = finder.getChannels(value, layer->inputs.inputAxis);
    if (layer && channels.size() == layer->getNumInputs() &&
        (readers.empty() ||
         readers.front().inputs.inputAxis == layer->inputs.inputAxis))
      readers.push_back(std::move(*layer));
    else
      hasOtherReaders |= !readsOnlyShape(use.getOwner());
  }
  Grid grid = readers.empty() ? Grid() : finder.find(value, gridKind).grid;
  if (!grid)
    return;
  int axis = readers.front().inputs.inputAxis;
  Source source = hasOtherReaders
                      ? Source()
                      : findSource(value, axis, channels.size(), editor.target);

  hedge(channels, finder.getRange(value));
  NoiseModel model(channels, gridKind);
  for (const FloatLayer &reader : readers)
    model.addReader(reader,
                    getGranularity(reader.op) == Granularity::PerChannel);
  if (const TensorStatistics *seen = finder.getStatistics(value))
    model.setHistogram(seen->histogram, grid);
  if (std::optional<FloatLayer> &writer = source.layer;
      writer && getGranularity(writer->op) == Granularity::PerTensor) {
    std::vector<Channel> inputs = finder.getChannels(
        writer->op.getInputMutable().get(), writer->inputs.inputAxis);
    if (inputs.size() == writer->getNumInputs())
      model.setWriter(*writer, inputs);
  }

  double before = model.predict(nullptr), gain = 0;
  Divisors best;
  for (Divisors &divisors : model.propose()) {
    respectBound(divisors, channels, source.bound);
    double own = 10 * std::log10(before / model.predict(&divisors));
    if (std::isfinite(own) && own > gain) {
      gain = own;
      best = std::move(divisors);
    }
  }
  // The axes of the input from its channels on.
  auto weight =
      cast<ShapedType>(readers.front().op.getWeightMutable().get().getType());
  SmallVector<int64_t> shape(weight.getRank() - 1, 1);
  shape.front() = channels.size();
  if (gain < (!source.values.empty() ? minGain
              : shape.size() == 1    ? minGainForProduct
                                     : minGainBesideConvolution))
    return;

  Site site{source.layer ? "equalize-layers" : "smooth-input", value};
  for (FloatLayer &reader : readers)
    site.ops.push_back(reader.op);
  llvm::sort(site.ops, std::mem_fn(&Operation::isBeforeInBlock));
  if (!source.values.empty())
    site.ops.push_back(source.values.back().getDefiningOp());
  if (!editor.ledger.propose(
          std::isinf(source.bound) ? EditKind::Rounding
                                   : EditKind::Requantizing,
          site,
          llvm::formatv("its channels are evened out{0}, for an expected gain "
                        "of {1:f1} dB",
                        source.values.empty() ? " by a new product" : "",
                        gain)))
    return;

  channels = divide(std::move(channels), best);
  if (source.values.empty()) {
    OpBuilder builder(value.getContext());
    builder.setInsertionPointAfterValue(value);
    Location nowhere = builder.getUnknownLoc();
    std::vector<float> factors;
    for (double divisor : best)
      factors.push_back(1 / divisor);
    ConstantOp constant = createConstant(
        builder, nowhere, RankedTensorType::get(shape, builder.getF32Type()),
        factors);
    setIds(constant, deriveId(value, "_smoothing"));
    auto product =
        MulOp::create(builder, nowhere, value.getType(), value, constant);
    setIds(product, deriveId(value, "_smoothed"));
    value = product;
    finder.setChannels(value, axis, channels);
  } else {
    divideAtSource(source, axis, channels, best);
  }
  for (FloatLayer &reader : readers) {
    reader.forEach([&](size_t index, size_t, size_t input) {
      reader.weights[index] *= best[input];
    });
    setConstant(reader.op.getWeightMutable(), reader.weights);
    reader.op.getInputMutable().set(value);
  }
}

void qfuse::equalize(
    Editor editor, GridFinder &finder, GridKind gridKind,
    function_ref<Granularity(WeightedOpInterface)> getGranularity) {
  llvm::SetVector<Value> inputs;
  for (auto layer : editor.block.getOps<WeightedOpInterface>())
    inputs.insert(layer.getInputMutable().get());
  for (Value input : inputs)
    Equalizer{editor, finder, gridKind, getGranularity}.visit(input);
}
