// Propagation across ops that run on storage integers.

#include "StorageOps.h"

#include "Editor.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Dialect/Names.h"

using namespace mlir;
using namespace qfuse;

static bool propose(StorageOpInterface op, Grid grid, StringRef rule,
                    Ledger &ledger) {
  Value result = op->getResult(0);
  Site site{rule, result, {op}};
  if (llvm::all_of(op.getData(), [](Value data) { return isConstant(data); }))
    return false;
  if (!grid.isPerTensor() || grid.getStorage().bits != 8 ||
      !survivesRoundTrip(grid, result.getType()) ||
      !op.runsOnStorage(grid.getChannel())) {
    ledger.refuse(site, "the op cannot run on the integers of this grid");
    return false;
  }
  return ledger.propose(EditKind::Exact, site, "the op now runs on codes");
}

/// The codes of the result of `op`, from those of its data.
static Value buildTwin(OpBuilder &builder, StorageOpInterface op,
                       ValueRange data, Grid grid) {
  builder.setInsertionPoint(op);
  auto integers = llvm::map_to_vector(data, [&](Value codes) {
    return builder.createOrFold<quant::StorageCastOp>(
        op.getLoc(),
        cast<TensorType>(codes.getType()).clone(builder.getI8Type()), codes);
  });
  Value result = op.buildOnStorage(builder, integers, grid.getChannel());
  return quant::StorageCastOp::create(builder, op.getLoc(),
                                      grid.shapedLike(result), result);
}

void qfuse::hoistQuantizeOver(StorageOpInterface op, Editor editor) {
  auto readers = llvm::to_vector(op->getUsers());
  if (readers.empty() || !llvm::all_of(readers, [&](Operation *reader) {
        return isa<QuantizeOp>(reader) &&
               reader->getResultTypes() == readers.front()->getResultTypes();
      }))
    return;
  // Quantizing elements that the op drops pays only if it replaces the floats.
  if (!op.keepsAllData() && llvm::any_of(op.getData(), [](Value floats) {
        return !floats.hasOneUse() || floats.getDefiningOp<DequantizeOp>();
      }))
    return;
  Grid grid = Grid::of(readers.front()->getResult(0));
  if (!propose(op, grid, "hoist-quantize", editor.ledger))
    return;
  auto data = llvm::map_to_vector(op.getData(), [&](Value floats) {
    return quantize(readers.front()->getLoc(), floats, grid);
  });
  Value codes = buildTwin(editor.rewriter, op, data, grid);
  setIds(codes.getDefiningOp(), getId(readers.front()->getResult(0)));
  for (Operation *reader : readers)
    editor.rewriter.replaceOp(reader, codes);
  editor.rewriter.eraseOp(op);
}

void qfuse::sinkDequantizeUnder(StorageOpInterface op, Editor editor) {
  SmallVector<Value> data;
  for (Value floats : op.getData()) {
    auto source = floats.getDefiningOp<DequantizeOp>();
    if (!source ||
        (!data.empty() && Grid::of(source.getInput()) != Grid::of(data[0])))
      return;
    data.push_back(source.getInput());
  }
  Grid grid = Grid::of(data.front());
  if (grid.isPerTensor() && !op.staysOnGrid(grid.getChannel()))
    return editor.ledger.refuse({"sink-dequantize", op->getResult(0), {op}},
                                "it brings in a value that is off the grid");
  if (!propose(op, grid, "sink-dequantize", editor.ledger))
    return;
  Value result = op->getResult(0);
  Value floats =
      dequantize(op.getLoc(), buildTwin(editor.rewriter, op, data, grid),
                 result.getType());
  setIds(floats.getDefiningOp(), getId(result));
  editor.rewriter.replaceOp(op, floats);
}
