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
  /// The values that a loop around `multiply` has to carry.
  llvm::SmallVector<mlir::Value *> getRegisters();

  /// Completes the sums, and returns this lane's by octet and then by column.
  /// An *octet* is eight rows.
  ///
  /// This takes out what the zero points have added. `zeroPoints` has B's zero
  /// point for each of this lane's columns. It then adds up the warps and
  /// blocks that share the depth. Each such warp keeps an equal part of its
  /// octets. Only one of those blocks goes on.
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
  /// The sums of A's rows and of B's columns, if a zero point needs them. They
  /// come from products with a matrix of ones.
  Values rowSums, columnSums;
};

/// The sum of two floats or of two integers.
mlir::Value add(Emitter &emitter, mlir::Value lhs, mlir::Value rhs);

} // namespace qfuse::cuda

#endif // QFUSE_LIB_CODEGEN_GEMM_ACCUMULATORS_H
