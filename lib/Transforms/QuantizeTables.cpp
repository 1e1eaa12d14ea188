// Stores embedding tables as int8, with a scale for each row.

#include "Placing.h"
#include "RuntimeNodes.h"
#include "TiedTables.h"
#include "WeightMatrices.h"
#include "qfuse/Analysis/Plan.h"
#include "qfuse/Analysis/Unmodelled.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Dialect/Names.h"

namespace qfuse {
#define GEN_PASS_DEF_QUANTIZETABLESPASS
#include "qfuse/Transforms/Passes.h.inc"
} // namespace qfuse

using namespace mlir;
using namespace qfuse;
using numerics::RoundedWeight;
using numerics::WeightMatrix;

constexpr StringLiteral rule = "quantize-table";
/// With fewer columns, a row's scale takes much of what its codes save.
constexpr int64_t minColumns = 16;
/// The relative error that any one column may have. A table of quantities with
/// different units exceeds it.
constexpr double maxColumnError = 0.1;

/// The ops from whose results some layer's input is computed.
static DenseSet<Operation *> findOpsBeforeLayers(Block &block) {
  DenseSet<Operation *> found;
  for (Operation &op : llvm::reverse(block))
    if (llvm::any_of(op.getUsers(), [&](Operation *reader) {
          return isa<WeightedOpInterface>(reader) ||
                 HiddenLayers::of(reader).getTotal() > 0 ||
                 (found.contains(reader) && !readsOnlyShape(reader));
        }))
      found.insert(&op);
  return found;
}

/// `matrix` has a row for each column of the table.
static bool keepsEachColumn(const WeightMatrix &matrix,
                            const RoundedWeight &rounded) {
  for (size_t begin = 0; begin < matrix.values.size(); begin += matrix.width) {
    double signal = 0, noise = 0;
    for (auto [index, scale] : llvm::enumerate(rounded.scales)) {
      double value = matrix.values[begin + index],
             error = value - rounded.codes[begin + index] * scale;
      signal += value * value;
      noise += error * error;
    }
    if (noise > maxColumnError * maxColumnError * signal)
      return false;
  }
  return true;
}

/// Has `lookup` pick codes and scales, so that only those rows are converted.
static void gatherCodes(PickOp lookup, Value codes, Value scales) {
  OpBuilder builder(lookup);
  Location nowhere = builder.getUnknownLoc();
  Value result = lookup->getResult(0), indices = lookup->getOperand(1);
  auto type = cast<RankedTensorType>(result.getType());
  auto name = [&](Operation *op, StringRef suffix) {
    setIds(op, deriveId(result, suffix));
    return op->getResult(0);
  };
  Value picked =
      name(createNode(builder, lookup.getLoc(), type.clone(builder.getI8Type()),
                      "Gather", {codes, indices}),
           "_codes");
  Value steps = name(
      MathOp::create(builder, nowhere, type, MathKind::Cast, picked), "_steps");
  SmallVector<int64_t> shape(type.getShape());
  shape.back() = 1;
  Value step = name(createNode(builder, nowhere, type.clone(shape), "Gather",
                               {scales, indices}),
                    "_scales");
  auto values = MulOp::create(builder, nowhere, type, steps, step);
  setIds(values, getId(result));
  lookup->replaceAllUsesWith(values);
  lookup.erase();
}

static void quantizeTable(Editor editor, ConstantOp table,
                          ArrayRef<Operation *> lookups) {
  Site site{
      rule, lookups.front()->getResult(0), {lookups.begin(), lookups.end()}};
  if (!holdsFiniteFloats(table))
    return editor.ledger.refuse(site, "it stays float: it is not all finite");
  RankedTensorType type = table.getType();
  int64_t rows = type.getDimSize(0), columns = type.getDimSize(1);
  WeightMatrix matrix =
      toMatrix(*readFloats(table), type.getShape(), /*isTransposed=*/true);
  RoundedWeight rounded = roundToNearest(matrix, {});
  if (!keepsEachColumn(matrix, rounded))
    return editor.ledger.refuse(site, "it stays float: its columns differ too "
                                      "much in size to share a scale");
  if (!editor.ledger.propose(EditKind::Requantizing, site,
                             "the table is int8 with a scale per row"))
    return;

  OpBuilder builder(table);
  Value codes = createCodes(
      builder, type.clone(builder.getI8Type()),
      permuteElements<int8_t>(rounded.codes, {columns, rows}, {1, 0}),
      deriveId(table, "_quantized"));
  Value scales = createFloats(builder, type.clone({rows, 1}), rounded.scales,
                              deriveId(table, "_scale"));
  if (editor.target.integerMoves) {
    for (Operation *lookup : lookups)
      gatherCodes(cast<PickOp>(lookup), codes, scales);
    return;
  }
  auto floats = DequantizeBlocksOp::create(builder, builder.getUnknownLoc(),
                                           type, codes, scales, Value(),
                                           /*axis=*/1, columns);
  setIds(floats, getId(table));
  table->replaceAllUsesWith(floats);
}

namespace {
struct QuantizeTables final
    : EditingPass<qfuse::impl::QuantizeTablesPassBase<QuantizeTables>> {
  using Base::Base;

  LogicalResult edit(Editor editor) override {
    Exclusions exclusions =
        *Exclusions::find(getOperation(), exclude, /*mustMatch=*/false);
    DenseSet<Operation *> wanted = findOpsBeforeLayers(editor.block);
    // A file stores a table and its float head once, but codes would be extra.
    for (TiedTable tie : findTiedTables(editor.block))
      wanted.erase(tie.lookup);
    for (ConstantOp table :
         llvm::to_vector(editor.block.getOps<ConstantOp>())) {
      auto picksRows = [&](Operation *reader) {
        auto lookup = dyn_cast<PickOp>(reader);
        return lookup && getTable(lookup) == table && wanted.contains(reader) &&
               lookup->getNumOperands() == 2 && !exclusions.contains(reader);
      };
      auto lookups = llvm::to_vector(table->getUsers());
      if (lookups.empty() || table.getType().getNumElements() < minElements ||
          !llvm::all_of(lookups, picksRows) ||
          table.getType().getDimSize(1) < minColumns)
        continue;
      llvm::sort(lookups, std::mem_fn(&Operation::isBeforeInBlock));
      quantizeTable(editor, table, lookups);
    }
    return success();
  }
};
} // namespace
