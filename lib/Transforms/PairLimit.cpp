// A coarser scale adds a little noise to all of a channel's weights, and
// shrinking the pairs at fault adds much to a few. Each channel takes the mix
// with the least squared error.

#include "PairLimit.h"

#include "WeightGrids.h"
#include "Weights.h"
#include "qfuse/Analysis/WeightPairs.h"
#include "qfuse/Dialect/Constants.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace qfuse;
using numerics::Quantizer;

/// The most that a stored weight may change, relative to its root mean square.
/// That is about twice what rounding it did.
constexpr double maxChange = 0.02;

/// `sums` are the magnitudes of the pairs at fault, among `count` weights.
static float chooseScale(float own, ArrayRef<float> sums, double limit,
                         size_t count, bool isOnGrid) {
  constexpr int steps = 24;
  double widest = *llvm::max_element(sums) / limit, best = own,
         least = INFINITY;
  for (int step = 0; step <= steps; ++step) {
    double scale = own + (widest - own) * step / steps;
    double error = step == 0 && isOnGrid ? 0 : count * scale * scale / 12;
    for (float sum : sums)
      error += std::pow(std::max(sum - limit * scale, 0.0), 2) / 2;
    if (error < least)
      std::tie(least, best) = std::pair(error, scale);
  }
  return best;
}

void qfuse::fitPairs(WeightedOpInterface layer, const Target &target,
                     bool isPadded, bool isOnGrid, std::vector<float> &floats,
                     Grid &grid) {
  if (!target.maxPairSum)
    return;
  auto type = cast<ShapedType>(layer.getWeightMutable().get().getType());
  SmallVector<Quantizer> channels = grid.getChannels();
  size_t run = grid.isPerTensor()
                   ? floats.size()
                   : ShapedType::getNumElements(
                         type.getShape().drop_front(*grid.getAxis() + 1));
  auto getChannel = [&](size_t index) { return index / run % channels.size(); };
  float limit = *target.maxPairSum;

  std::vector<std::vector<float>> sums(channels.size());
  forEachWeightPair(layer, target, isPadded, [&](size_t a, size_t b) {
    size_t channel = getChannel(a);
    if (float sum = std::abs(floats[a] + floats[b]);
        sum > limit * channels[channel].scale)
      sums[channel].push_back(sum);
  });
  for (auto [channel, own] : llvm::zip_equal(channels, sums))
    if (!own.empty())
      channel.scale =
          roundTo(type.getElementType(),
                  chooseScale(channel.scale, own, limit,
                              floats.size() / channels.size(), isOnGrid));
  grid = withChannels(grid, channels);

  forEachWeightPair(layer, target, isPadded, [&](size_t a, size_t b) {
    float scale = channels[getChannel(a)].scale;
    float first = floats[a] / scale, second = floats[b] / scale;
    if (std::abs(first + second) <= limit - 1 ||
        std::abs(std::nearbyint(first) + std::nearbyint(second)) <= limit)
      return;
    float sum = std::copysign(limit, first + second);
    float code = std::nearbyint((sum + first - second) / 2);
    floats[a] = code * scale;
    floats[b] = (sum - code) * scale;
  });
}

/// The root mean square of what `grid` makes of `after`, less `before`, over
/// that of `before`.
static double measureChange(ArrayRef<int64_t> shape, ArrayRef<float> before,
                            ArrayRef<float> after, Grid grid) {
  double signal = 0, noise = 0;
  SmallVector<Quantizer> channels = grid.getChannels();
  forEachRun(
      shape, grid.getAxis(), [&](size_t begin, size_t end, size_t index) {
        const Quantizer &channel = channels[index];
        for (size_t i = begin; i < end; ++i) {
          signal += std::pow(before[i], 2);
          noise += std::pow(
              channel.dequantize(channel.quantize(after[i])) - before[i], 2);
        }
      });
  return std::sqrt(noise / signal);
}

void qfuse::limitPairs(Editor editor, WeightedOpInterface layer,
                       ArrayRef<numerics::Channel> channels) {
  if (!exceedsPairSum(layer, editor.target))
    return;
  OpOperand &use = layer.getWeightMutable();
  Grid own = getSourceGrid(use.get());
  std::optional<std::vector<float>> floats = readFloats(use.get());
  if (!floats || !survivesRoundTrip(own, use.get().getType()))
    return;

  Value result = layer->getResult(0);
  Grid input = getSourceGrid(layer.getInputMutable().get());
  if (llvm::all_of(own.getChannels(), std::mem_fn(&Quantizer::isSymmetric)) &&
      (own.isPerTensor() || own.getAxis() == layer.getWeightChannelAxis())) {
    std::vector<float> limited = *floats;
    Grid grid = shiftTo(own, {8, true});
    fitPairs(layer, editor.target, /*isPadded=*/false, /*isOnGrid=*/true,
             limited, grid);
    double change =
        measureChange(cast<ShapedType>(use.get().getType()).getShape(), *floats,
                      limited, grid);
    if (change <= maxChange &&
        editor.ledger.propose(
            EditKind::Requantizing, {"limit-pairs", result, {layer}},
            llvm::formatv("its weight changes by {0:p}, so that its sums "
                          "cannot saturate without VNNI",
                          change))) {
      setConstant(use, limited, grid);
      rescaleBias(layer, input);
      correctBias(layer, std::move(*floats), channels);
      return;
    }
  }
  if (own.getStorage().isSigned &&
      editor.ledger.propose(
          EditKind::Exact, {"convert-weight", result, {layer}},
          "its weight is uint8, so that its sums cannot saturate without VNNI"))
    setConstant(use, *floats, shiftTo(own, {8, false}));
}
