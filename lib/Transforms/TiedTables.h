// An embedding table that is also a layer's weight, as in most language models.

#ifndef QFUSE_LIB_TRANSFORMS_TIEDTABLES_H
#define QFUSE_LIB_TRANSFORMS_TIEDTABLES_H

#include "Editor.h"

namespace qfuse {

struct TiedTable {
  /// The Gather that picks the table's rows.
  PickOp lookup;
  /// Each of its results' channels is a row of the table.
  MatMulOp product;
};

/// The float32 matrix whose rows `op` picks by index, or null.
ConstantOp getTable(PickOp op);

/// Needs the product's weight in float, as the model has it.
llvm::SmallVector<TiedTable, 1> findTiedTables(mlir::Block &block);

/// Has the lookup read the codes that the product has been given since, so that
/// the file needs no floats of the table.
void shareCodes(Editor editor, TiedTable tie);

} // namespace qfuse

#endif // QFUSE_LIB_TRANSFORMS_TIEDTABLES_H
