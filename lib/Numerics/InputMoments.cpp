// Each batch is one symmetric rank update.

#include "qfuse/Numerics/InputMoments.h"

#include "Matrices.h"

using namespace qfuse::numerics;
using Eigen::Map;

void InputMoments::add(std::span<const float> values) {
  if (values.empty())
    return;
  // Row-major X is column-major X'.
  Map<const Eigen::MatrixXf> transposed(values.data(), depth,
                                        values.size() / depth);
  Map<Eigen::MatrixXf>(gram.data(), depth, depth)
      .selfadjointView<Eigen::Lower>()
      .rankUpdate(transposed);
  Map<Eigen::VectorXf> sums(magnitudes.data(), depth);
  for (Eigen::Index row = 0; row < transposed.cols(); ++row)
    sums += transposed.col(row).cwiseAbs();
  rows += transposed.cols();
}

bool InputMoments::isUsable() const {
  float energy = viewGram(*this).trace();
  return std::isfinite(energy) && energy > 0;
}

void InputMoments::divide(std::span<const float> divisors) {
  Map<const Eigen::ArrayXf> by(divisors.data(), depth);
  Map<Eigen::ArrayXXf> products(gram.data(), depth, depth);
  for (size_t column = 0; column < depth; ++column)
    products.col(column) /= by * by[column];
  Map<Eigen::ArrayXf>(magnitudes.data(), depth) /= by;
}
