// With X'X = L D L', the product's squared error is the sum over rows k of
// D[k] * |E[k] + sum(L[j, k] * E[j] for j > k)|^2, where E is the weight less
// its rounded form. Going from the last row to the first, each row's rounding
// can make its own term least. That needs no inverse of X'X.

#include "BlockRounder.h"

#include <Eigen/Cholesky>
#include <algorithm>
#include <numeric>

using namespace qfuse::numerics;
using Eigen::Index;

/// The share of the mean diagonal that is added to X'X.
constexpr float damping = 0.01;
/// Few rows show correlations that other inputs lack. So each diagonal entry
/// also grows by this share of itself, times the depth over the rows.
constexpr float shrinkage = 0.1;
/// So many rows take the errors of all later ones in one matrix product.
constexpr Index panelRows = 32;

Gptq::Gptq(const InputMoments &moments)
    : moments(moments), order(moments.depth),
      factor(moments.depth * moments.depth) {
  auto gram = viewGram(moments);
  Index depth = gram.rows();
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t k) { return gram(k, k); });

  Eigen::Map<Eigen::MatrixXf> lower(factor.data(), depth, depth);
  float mean = gram.diagonal().mean();
  // Rounding errors may leave the matrix indefinite. A larger diagonal mends
  // that, and at worst no row makes up for another.
  for (float added : {damping, 10 * damping, 100 * damping}) {
    for (Index column = 0; column < depth; ++column)
      for (Index row = column; row < depth; ++row)
        lower(row, column) = gram(std::max(order[row], order[column]),
                                  std::min(order[row], order[column])) /
                             mean;
    lower.diagonal() *= 1 + shrinkage * depth / moments.rows;
    lower.diagonal().array() += added;
    if (Eigen::LLT<Eigen::Ref<Eigen::MatrixXf>>(lower).info() !=
            Eigen::Success ||
        !lower.allFinite())
      continue;
    for (Index column = 0; column < depth; ++column)
      lower.col(column) /= float{lower(column, column)};
    return;
  }
  lower.setIdentity();
}

RoundedWeight Gptq::round(const WeightMatrix &weight,
                          WeightFormat format) const {
  BlockRounder rounder(weight, format, viewGram(moments).diagonal());
  auto exact = view(weight);
  Index depth = exact.rows();
  Eigen::Map<const Eigen::MatrixXf> lower(factor.data(), depth, depth);
  RowMatrix errors(depth, exact.cols()), pushed;
  Row values;
  for (Index end = depth; end > 0; end -= panelRows) {
    Index begin = std::max<Index>(end - panelRows, 0), done = depth - end;
    pushed.noalias() = lower.block(end, begin, done, end - begin).transpose() *
                       errors.bottomRows(done);
    for (Index k = end - 1; k >= begin; --k) {
      values = exact.row(order[k]) + pushed.row(k - begin);
      for (Index j = k + 1; j < end; ++j)
        values += lower(j, k) * errors.row(j).array();
      rounder.round(order[k], values);
      errors.row(k) = exact.row(order[k]) - values.matrix();
    }
  }
  return rounder.take();
}
