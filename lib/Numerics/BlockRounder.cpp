// All columns are handled at once, which is what vectorizes.

#include "BlockRounder.h"

#include <algorithm>
#include <cmath>

using namespace qfuse::numerics;

/// The shares of a block's range that the clip search tries.
constexpr float clipRatios[] = {1, 0.95, 0.9, 0.85, 0.8, 0.75, 0.7};

float qfuse::numerics::toScale(float wanted, bool isHalf) {
  // Any scale suits zeros.
  if (wanted <= 0)
    return 1;
  if (!isHalf)
    return std::max(wanted, std::numeric_limits<float>::min());
  constexpr int fractionBits = 10, minExponent = -14;
  float step =
      std::ldexp(1.F, std::max(std::ilogb(wanted), minExponent) - fractionBits);
  return std::ceil(wanted / step) * step;
}

/// The nearest float8e4m3fn, ties to even: its value and its bits.
static std::pair<float, int8_t> roundToFloat8(float value) {
  constexpr int fractionBits = 3, minExponent = -6, signBit = 0x80;
  float magnitude = std::min(std::abs(value), largestFloat8);
  int exponent = std::max(std::ilogb(magnitude), minExponent);
  float step = std::ldexp(1.F, exponent - fractionBits),
        steps = std::nearbyint(magnitude / step);
  // A normal number's leading bit, or a carry, adds one to the exponent field.
  int bits = ((exponent - minExponent) << fractionBits) +
             static_cast<int>(steps) + (value < 0 ? signBit : 0);
  return {std::copysign(steps * step, value), static_cast<int8_t>(bits)};
}

BlockRounder::BlockRounder(const WeightMatrix &weight, WeightFormat format,
                           const Eigen::VectorXf &importance)
    : result{format, std::vector<int8_t>(weight.values.size())},
      width(weight.width),
      blockSize(format.blockSize ? format.blockSize : weight.depth),
      lowestCode(format.kind == WeightFormat::Int4 ? -8
                 : format.hasZeroPoints            ? -128
                                                   : -format.maxCode),
      highestCode(format.kind == WeightFormat::Int4 ? 7
                  : format.hasZeroPoints            ? 127
                                                    : format.maxCode) {
  if (format.kind == WeightFormat::Float8) {
    result.scales = {toScale(view(weight).cwiseAbs().maxCoeff() / largestFloat8,
                             format.hasHalfScales)};
    return;
  }
  size_t blocks = (weight.depth + blockSize - 1) / blockSize;
  scales.resize(blocks, width);
  zeroPoints.resize(blocks, width);
  for (size_t block = 0; block < blocks; ++block)
    chooseRanges(weight, block, importance);
  result.scales.assign(scales.data(), scales.data() + scales.size());
  if (format.hasZeroPoints)
    result.zeroPoints.assign(zeroPoints.data(),
                             zeroPoints.data() + zeroPoints.size());
}

void BlockRounder::chooseRanges(const WeightMatrix &weight, size_t block,
                                const Eigen::VectorXf &importance) {
  const WeightFormat &format = result.format;
  size_t begin = block * blockSize,
         end = std::min(begin + blockSize, weight.depth);
  Row low = Row::Zero(width), high = low;
  for (size_t k = begin; k < end; ++k) {
    low = low.min(view(weight).row(k).array());
    high = high.max(view(weight).row(k).array());
  }
  float span = highestCode - lowestCode;
  Row whole = format.hasZeroPoints
                  ? Row(high / span - low / span)
                  : Row((high / highestCode).max(low / lowestCode));

  // Eight bits are fine enough that clipping gains nothing.
  bool searches = format.kind == WeightFormat::Int4 && importance.size() > 0;
  Row least, scale, zero = Row::Zero(width), error;
  for (float ratio : clipRatios) {
    scale = (whole * ratio).unaryExpr([&](float wanted) {
      return toScale(wanted, format.hasHalfScales);
    });
    if (format.hasZeroPoints)
      zero = (lowestCode - low * ratio / scale).rint().min(highestCode);
    if (ratio == 1) {
      scales.row(block) = scale;
      zeroPoints.row(block) = zero;
    }
    if (!searches)
      return;
    error = Row::Zero(width);
    for (size_t k = begin; k < end; ++k) {
      auto row = view(weight).row(k).array();
      auto codes =
          ((row / scale).rint() + zero).max(lowestCode).min(highestCode);
      error += importance[k] * ((codes - zero) * scale - row).square();
    }
    if (ratio == 1)
      least = error;
    scales.row(block) =
        (error < least).select(scale, scales.row(block).array());
    zeroPoints.row(block) =
        (error < least).select(zero, zeroPoints.row(block).array());
    least = least.min(error);
  }
}

void BlockRounder::round(size_t row, Row &values) {
  int8_t *codes = &result.codes[row * width];
  if (result.format.kind == WeightFormat::Float8) {
    float scale = result.scales.front();
    for (float &value : values) {
      std::tie(value, *codes++) = roundToFloat8(value / scale);
      value *= scale;
    }
    return;
  }
  auto scale = scales.row(row / blockSize).array(),
       zero = zeroPoints.row(row / blockSize).array();
  values = ((values / scale).rint() + zero).max(lowestCode).min(highestCode);
  std::ranges::transform(values, codes,
                         [](float code) { return static_cast<int8_t>(code); });
  values = (values - zero) * scale;
}

RoundedWeight qfuse::numerics::roundToNearest(const WeightMatrix &weight,
                                              WeightFormat format,
                                              const InputMoments *moments) {
  BlockRounder rounder(weight, format,
                       moments ? Eigen::VectorXf(viewGram(*moments).diagonal())
                               : Eigen::VectorXf::Ones(weight.depth));
  Row values;
  for (size_t row = 0; row < weight.depth; ++row)
    rounder.round(row, values = view(weight).row(row));
  return rounder.take();
}

void WeightMatrix::scaleRows(std::span<const float> factors) {
  for (size_t row = 0; row < depth; ++row)
    for (float &value : std::span(values).subspan(row * width, width))
      value *= factors[row];
}
