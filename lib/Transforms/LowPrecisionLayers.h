// Which layers take a low-precision weight. The passes use this, and so does
// the driver when it fits those weights to samples.

#ifndef QFUSE_LIB_TRANSFORMS_LOWPRECISIONLAYERS_H
#define QFUSE_LIB_TRANSFORMS_LOWPRECISIONLAYERS_H

#include "Placing.h"
#include "qfuse/Policy/Precision.h"
#include "llvm/ADT/MapVector.h"

namespace qfuse {

struct LowPrecisionLayers {
  static LowPrecisionLayers find(mlir::Block &block, const Precision &precision,
                                 const Exclusions &exclusions);

  /// Records why the layers in `refused` stay as they are.
  void explainRefusals(Ledger &ledger) const;

  /// The products with a constant matrix, by the input that they share.
  llvm::MapVector<mlir::Value, llvm::SmallVector<MatMulOp, 3>> products;
  /// For FP8 alone.
  llvm::SmallVector<ConvOp> convolutions;
  /// For integers alone: the products whose weight is also an embedding table.
  llvm::SmallVector<MatMulOp, 1> tiedHeads;
  /// The other layers with a constant weight, and why each stays as it is.
  llvm::SmallVector<std::pair<mlir::Operation *, llvm::StringRef>> refused;
};

} // namespace qfuse

#endif // QFUSE_LIB_TRANSFORMS_LOWPRECISIONLAYERS_H
