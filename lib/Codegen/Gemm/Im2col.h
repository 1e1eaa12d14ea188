// Gathering tiles of the implicit matrix A into shared memory.

#ifndef QFUSE_LIB_CODEGEN_GEMM_IM2COL_H
#define QFUSE_LIB_CODEGEN_GEMM_IM2COL_H

#include "ALoader.h"

namespace qfuse::cuda {

/// Adjacent threads copy adjacent granules of a row. All threads together copy
/// one *pass* of rows. For each of its rows, a thread computes two things once:
/// a pointer, and a mask of the taps that fall in the padding.
class Im2col final : public ALoader {
public:
  Im2col(const GemmBlock &block, Copier &copier);

  int64_t getStageBytes() const override { return tile.rows * tile.depth; }
  int64_t getPeriod() const override;
  void copy(Int step, Int periods, int64_t stageOffset) override;
  Values loadFragments(int64_t step, int64_t round,
                       int64_t stageOffset) override;

private:
  Int getPaddedTaps(Int row);
  /// The mask of the tap with the given index along each axis.
  Int getTapMask(Int filterRow, Int filterColumn) const;

  struct Source {
    mlir::Value pointer;
    int64_t further;
    Int paddedTaps;
    /// Without padding, whether the row exists takes the place of a mask.
    mlir::Value exists;
  };

  Copier &copier;
  int64_t rowsPerPass;
  /// Whether all threads are at the same tap in each step.
  bool isUniform;
  /// This thread's first byte within a step.
  Int threadK;
  mlir::Value destination;
  llvm::SmallVector<Source> sources;
  /// The address from which this lane reads each round of the first stage. For
  /// floats, there is one for each half of a round.
  Values fragments;
};

} // namespace qfuse::cuda

#endif // QFUSE_LIB_CODEGEN_GEMM_IM2COL_H
