// The ranges of a weight's blocks, and rounding rows onto them.

#ifndef QFUSE_LIB_NUMERICS_BLOCKROUNDER_H
#define QFUSE_LIB_NUMERICS_BLOCKROUNDER_H

#include "Matrices.h"

namespace qfuse::numerics {

class BlockRounder {
public:
  /// Chooses the range of each block. In the clip search, an error in row `k`
  /// costs `importance[k]` times its square. An empty `importance` turns the
  /// search off.
  BlockRounder(const WeightMatrix &weight, WeightFormat format,
               const Eigen::VectorXf &importance);

  /// Stores the codes nearest to `values` as row `row` of the result, and
  /// replaces `values` by what those codes stand for.
  void round(size_t row, Row &values);

  RoundedWeight take() { return std::move(result); }

private:
  void chooseRanges(const WeightMatrix &weight, size_t block,
                    const Eigen::VectorXf &importance);

  RoundedWeight result;
  size_t width, blockSize;
  float lowestCode, highestCode;
  /// `[blocks, width]`, with zeros if the format has no zero points.
  RowMatrix scales, zeroPoints;
};

} // namespace qfuse::numerics

#endif // QFUSE_LIB_NUMERICS_BLOCKROUNDER_H
