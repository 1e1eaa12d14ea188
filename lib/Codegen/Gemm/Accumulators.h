// The sums that a lane holds: multiplying into them, and completing them.

#ifndef QFUSE_LIB_CODEGEN_GEMM_ACCUMULATORS_H
#define QFUSE_LIB_CODEGEN_GEMM_ACCUMULATORS_H

#include "GemmBlock.h"

namespace qfuse::cuda {

class Accumulators {
public:
  explicit Accumulators(const GemmBlock &block);

  /// Starts all sums at zero.
  void clear();
  /// Adds one round, from the fragments of A and B.
  void multiply(llvm::ArrayRef<mlir::Value> a, llvm::ArrayRef<mlir::Value> b);
  /// What a loop has to carry.
  llvm::SmallVector<mlir::Value *> getRegisters();

  /// Takes out what the zero points have added, given B's for each of this
  /// lane's columns, and adds up the warps and blocks that share the depth. Of
  /// those blocks only one goes on. Each such warp keeps an equal part of its
  /// *octets*, which are eight rows. Returns this lane's sums by octet and then
  /// column.
  Values complete(llvm::ArrayRef<mlir::Value> zeroPoints);

private:
  void multiplyFloats(llvm::ArrayRef<mlir::Value> a,
                      llvm::ArrayRef<mlir::Value> b);
  void accumulate(Values &totals, llvm::ArrayRef<mlir::Value> parts);
  Values joinWarps(llvm::ArrayRef<mlir::Value> own);
  Values joinBlocks(llvm::ArrayRef<mlir::Value> own);

  const GemmBlock &block;
  Emitter &emitter;
  const Gemm &gemm;
  const Tile &tile;
  Mma mma;
  /// Four for each mma, by row and then column.
  Values sums;
  /// Where a zero point needs them: the same for A times ones, and ones times
  /// B.
  Values rowSums, columnSums;
};

/// The sum of two floats or of two integers.
mlir::Value add(Emitter &emitter, mlir::Value lhs, mlir::Value rhs);

} // namespace qfuse::cuda

#endif // QFUSE_LIB_CODEGEN_GEMM_ACCUMULATORS_H
