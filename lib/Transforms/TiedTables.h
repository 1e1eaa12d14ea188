// An embedding table that is also a layer's weight, as in most language models.

#ifndef QFUSE_LIB_TRANSFORMS_TIEDTABLES_H
#define QFUSE_LIB_TRANSFORMS_TIEDTABLES_H

#include "Editor.h"

namespace qfuse {

struct TiedTable {
  /// The Gather that picks the table's rows.
  PickOp lookup;
  /// The layer. The weights of each of its result channels are one row of the
  /// table.
  MatMulOp product;
};

/// The float32 matrix whose rows `op` picks by index, or null.
ConstantOp getTable(PickOp op);

/// Finds the tied tables. Call this while the products' weights are still in
/// float.
llvm::SmallVector<TiedTable, 1> findTiedTables(mlir::Block &block);

/// Once the product's weight is quantized, this has the lookup read the same
/// codes. The file then needs no floats for the table.
void shareCodes(Editor editor, TiedTable tie);

} // namespace qfuse

#endif // QFUSE_LIB_TRANSFORMS_TIEDTABLES_H
