// The factors are a power of each input channel's mean magnitude. The power is
// the one whose rounding leaves the least error in the layers' results.

#include "BlockRounder.h"

using namespace qfuse::numerics;

constexpr float powers[] = {0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8};
/// The error is a sum over columns, so a sample of them ranks the powers.
constexpr size_t sampledColumns = 128;
/// A channel that the samples hardly excited counts as this share of the mean.
constexpr float weakestChannel = 0.05;
/// The share of the error that factors must get below, to be worth an edit.
constexpr double worthwhile = 0.97;

/// Evenly spaced columns of all `weights`, side by side.
static WeightMatrix sampleColumns(std::span<const WeightMatrix> weights) {
  size_t total = 0;
  for (const WeightMatrix &weight : weights)
    total += weight.width;
  size_t stride = (total + sampledColumns - 1) / sampledColumns;
  WeightMatrix sample{weights.front().depth};
  for (size_t row = 0; row < sample.depth; ++row)
    for (const WeightMatrix &weight : weights)
      for (size_t column = 0; column < weight.width; column += stride)
        sample.values.push_back(weight.values[row * weight.width + column]);
  sample.width = sample.values.size() / sample.depth;
  return sample;
}

static double measureError(const InputMoments &moments, WeightMatrix weight,
                           const Eigen::ArrayXf &factors, WeightFormat format) {
  weight.scaleRows({factors.data(), weight.depth});
  BlockRounder rounder(weight, format,
                       viewGram(moments).diagonal().array() / factors.square());
  Eigen::MatrixXf errors(weight.depth, weight.width);
  Row values;
  for (size_t row = 0; row < weight.depth; ++row) {
    rounder.round(row, values = view(weight).row(row));
    errors.row(row) = (view(weight).row(row) - values.matrix()) / factors[row];
  }
  Eigen::MatrixXf weighted =
      viewGram(moments).selfadjointView<Eigen::Lower>() * errors;
  return errors.cwiseProduct(weighted).sum();
}

std::vector<float>
qfuse::numerics::findAwqFactors(const InputMoments &moments,
                                std::span<const WeightMatrix> weights,
                                WeightFormat format) {
  WeightMatrix sample = sampleColumns(weights);
  Eigen::ArrayXf magnitudes = Eigen::Map<const Eigen::ArrayXf>(
      moments.magnitudes.data(), moments.depth);
  magnitudes = (magnitudes / magnitudes.mean()).max(weakestChannel);

  double least =
      worthwhile * measureError(moments, sample,
                                Eigen::ArrayXf::Ones(moments.depth), format);
  std::vector<float> best;
  for (float power : powers) {
    Eigen::ArrayXf factors = magnitudes.pow(power);
    if (double error = measureError(moments, sample, factors, format);
        error < least) {
      least = error;
      best.assign(factors.begin(), factors.end());
    }
  }
  return best;
}
