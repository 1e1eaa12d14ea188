// Eigen's views of the library's plain arrays. No public header needs Eigen.

#ifndef QFUSE_LIB_NUMERICS_MATRICES_H
#define QFUSE_LIB_NUMERICS_MATRICES_H

#include "qfuse/Numerics/WeightRounding.h"

#include <Eigen/Core>

namespace qfuse::numerics {

using RowMatrix =
    Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Row = Eigen::Array<float, 1, Eigen::Dynamic>;

inline Eigen::Map<const RowMatrix> view(const WeightMatrix &weight) {
  return {weight.values.data(), static_cast<Eigen::Index>(weight.depth),
          static_cast<Eigen::Index>(weight.width)};
}

/// Only the lower triangle holds values.
inline Eigen::Map<const Eigen::MatrixXf> viewGram(const InputMoments &moments) {
  auto depth = static_cast<Eigen::Index>(moments.depth);
  return {moments.gram.data(), depth, depth};
}

} // namespace qfuse::numerics

#endif // QFUSE_LIB_NUMERICS_MATRICES_H
