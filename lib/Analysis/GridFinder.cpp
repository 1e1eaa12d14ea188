// From a tensor's encoding or statistics to its grid.

#include "qfuse/Analysis/GridFinder.h"

#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Dialect/Names.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace qfuse;
using numerics::Channel;
using numerics::Quantizer;
using numerics::Range;

/// Models add -10,000 or less to what a Softmax is to ignore.
constexpr float highestMask = -9000;

/// Rounds the scale so that the file can keep it in the tensor's own type.
static Grid makeGrid(Quantizer quantizer, Type type) {
  Type element = getElementTypeOrSelf(type);
  if (float rounded = roundTo(element, quantizer.scale);
      std::abs(rounded - quantizer.scale) <= quantizer.scale / 128)
    quantizer.scale = rounded;
  return std::isnormal(quantizer.scale)
             ? Grid::perTensor(type.getContext(), quantizer)
             : Grid();
}

Quantizer GridKind::fit(Range range) const {
  return isSymmetric ? Quantizer::symmetric(storage, range)
                     : Quantizer::asymmetric(storage, range);
}

Grid GridKind::cover(Range range, Type type) const {
  float magnitude = std::max(-range.low, range.high);
  return std::isnormal(magnitude / 0x1p16F) ? makeGrid(fit(range), type)
                                            : Grid();
}

GridFinder::GridFinder(Block &block, const Calibration &calibration)
    : calibration(calibration) {
  if (calibration.encodings.empty())
    return;
  auto visit = [&](Value value) {
    StringAttr id = getId(value);
    const Encoding *own = id ? calibration.findEncoding(id) : nullptr;
    auto op = value.getDefiningOp<CommutingOpInterface>();
    if (!own && op) {
      auto sources =
          llvm::map_to_vector(op.getDataOperands(), [&](OpOperand *operand) {
            return encodings.lookup(operand->get());
          });
      if (llvm::all_of(sources, [&](const Encoding *source) {
            return source && source->channels == sources.front()->channels;
          }))
        own = sources.front();
    }
    encodings[value] = own;
  };
  llvm::for_each(block.getArguments(), visit);
  for (Operation &op : block)
    llvm::for_each(op.getResults(), visit);
}

const TensorStatistics *GridFinder::getStatistics(Value value) const {
  StringAttr id = getId(value);
  return id && !derived.contains(value) ? calibration.findStatistics(id)
                                        : nullptr;
}

Range GridFinder::getRange(Value value) const {
  if (auto found = derived.find(value); found != derived.end()) {
    Range all = {0, 0};
    for (const Channel &channel : found->second.second)
      all = all.join(channel.range);
    return all;
  }
  if (const Encoding *given = encodings.lookup(value))
    return given->channels.size() == 1 ? given->channels.front().getRange()
                                       : Range();
  const TensorStatistics *seen = getStatistics(value);
  return seen ? seen->histogram.range : Range();
}

std::vector<Channel> GridFinder::getChannels(Value value, int axis) const {
  if (auto found = derived.find(value);
      found != derived.end() && found->second.first == axis)
    return found->second.second;
  const TensorStatistics *seen = getStatistics(value);
  if (!seen || seen->channelAxis != axis || seen->histogram.nonFinite)
    return {};
  return seen->channels.getChannels();
}

void GridFinder::setChannels(Value value, int axis,
                             std::vector<Channel> channels) {
  derived[value] = {axis, std::move(channels)};
}

/// Outside this range, all that reads `value` gives the same as at its ends, to
/// within 0.001.
static Range getUsefulRange(Value value) {
  Range all = {0, 0};
  for (Operation *reader : value.getUsers()) {
    Range own;
    if (isa<HardSwishOp>(reader)) {
      own.low = -3;
    } else if (isa<GeluOp>(reader)) {
      own.low = -4;
    } else if (isa<SiluOp>(reader)) {
      own.low = -9.2;
    } else if (isa<TanhOp>(reader)) {
      own = {-4, 4};
    } else if (auto ramp = dyn_cast<HardSigmoidOp>(reader)) {
      float alpha = ramp.getAlpha().convertToFloat(),
            beta = ramp.getBeta().convertToFloat();
      if (alpha > 0)
        own = {-beta / alpha, (1 - beta) / alpha};
    }
    all = all.join(own);
  }
  return value.use_empty() ? Range() : all;
}

/// Whether no sample can take `value` far beyond what others have.
static bool isBounded(Value value) {
  auto clamp = value.getDefiningOp<ClampOp>();
  return isa_and_present<HardSigmoidOp, SigmoidOp, TanhOp>(
             value.getDefiningOp()) ||
         (clamp && clamp.getBounds().isFinite());
}

GridFinder::Choice GridFinder::find(Value value, GridKind gridKind,
                                    Range constraint) const {
  if (const Encoding *given = encodings.lookup(value)) {
    if (given->channels.size() != 1)
      return {{},
              given->channels.empty() ? "its encoding says so"
                                      : "its encoding has several scales"};
    return {Grid::perTensor(value.getContext(), given->channels.front()),
            "the grid of its encoding"};
  }

  const TensorStatistics *seen = getStatistics(value);
  Range range = getRange(value);
  bool isConstrained = false;
  for (float Range::*end : {&Range::low, &Range::high})
    if (std::isfinite(constraint.*end)) {
      range.*end = constraint.*end;
      isConstrained = true;
    }
  if (getElementTypeOrSelf(value).isF64())
    return {{}, "it is float64, which QuantizeLinear does not take"};
  if (!range.isFinite())
    return {{},
            calibration.statistics.tensors.empty()
                ? noRange.str()
                : "calibration has not seen it"};
  if (seen && seen->histogram.nonFinite && !constraint.isFinite())
    return {{}, "it holds NaNs or infinities"};
  if (range.low <= highestMask && range.high < -range.low / 16)
    return {{}, "it holds the huge negative values of a mask"};
  Grid whole = gridKind.cover(range, value.getType());
  if (!whole)
    return {{}, "it was zero for all samples"};
  if (isConstrained)
    return {whole, "the range that the config fixes"};

  Choice choice{whole, "its whole calibrated range"};
  if (seen) {
    Quantizer chosen = calibration.calibrator.choose(
        seen->histogram, gridKind.storage, gridKind.isSymmetric);
    if (Grid grid = makeGrid(chosen, value.getType()))
      choice = {grid,
                llvm::formatv("a calibrated range of {0:e2} to {1:e2}",
                              chosen.getRange().low, chosen.getRange().high)};
  }
  if (unsigned headroom = calibration.calibrator.headroom;
      headroom != 0 && !isBounded(value)) {
    auto [low, high] = choice.grid.getChannel().getRange();
    float factor = 1 + headroom / 100.F;
    if (Grid grid =
            gridKind.cover({low * factor, high * factor}, value.getType()))
      choice = {grid, choice.reason + ", with headroom"};
  }
  // A step to spare keeps the flat part of an activation flat after rounding.
  Quantizer wide = choice.grid.getChannel();
  Range useful = getUsefulRange(value);
  Grid narrow =
      gridKind.cover({std::max(wide.getRange().low, useful.low - wide.scale),
                      std::min(wide.getRange().high, useful.high + wide.scale)},
                     value.getType());
  if (narrow && narrow.getChannel().scale < 0.95 * wide.scale)
    return {narrow, choice.reason + ", less where its activation is flat"};
  return choice;
}
