// Moves quantize ops up and dequantize ops down, in one sweep each way. Going
// up makes no dequantize and going down no quantize, so neither sweep gives the
// other more to do.

#include "Editor.h"
#include "StorageOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Analysis/Ranges.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Dialect/Names.h"

namespace qfuse {
#define GEN_PASS_DEF_PROPAGATEQDQPASS
#include "qfuse/Transforms/Passes.h.inc"
} // namespace qfuse

using namespace mlir;
using namespace qfuse;

namespace {
class Propagator {
public:
  explicit Propagator(Editor editor)
      : editor(editor), plan(editor.block, editor.target) {}
  void run();

private:
  enum class Crossing {
    Free,
    /// The op drops elements, and its input is on a grid already.
    LeftToDequantize,
    /// The op drops elements that something else reads in float.
    Shared,
  };

  void findMovableOps();
  void hoistQuantize(CommutingOpInterface op, Crossing crossing);
  void sinkDequantize(CommutingOpInterface op);
  void cancelRequantize(QuantizeOp op);
  void readCodesInstead(OpaqueOp op);

  Editor editor;
  Plan plan;
  /// Commuting ops, and ops that run on storage integers.
  SmallVector<std::pair<Operation *, Crossing>> movable;
  /// Why a quantize did not cross an op. Moot if a dequantize then does.
  DenseMap<Operation *, std::string> obstacles;
};
} // namespace

static bool hasOnlyConstantData(CommutingOpInterface op) {
  return llvm::all_of(op.getDataOperands(), [](OpOperand *operand) {
    return isConstant(operand->get());
  });
}

/// The codes behind `floats`, if quantizing to `type` would give them back.
static Value findCodes(Value floats, Type type) {
  auto source = floats.getDefiningOp<DequantizeOp>();
  return source && source.getInput().getType() == type &&
                 survivesRoundTrip(Grid::of(type), floats.getType())
             ? source.getInput()
             : Value();
}

void Propagator::findMovableOps() {
  Ranges ranges(plan);
  // Values that are read in float, or are made of values that are.
  DenseSet<Value> shared;
  auto markIfShared = [&](Value value) {
    if (llvm::any_of(value.getUsers(),
                     [&](Operation *reader) {
                       return !isa<QuantizeOp>(reader) &&
                              !plan.getMovable(reader) &&
                              !readsOnlyShape(reader);
                     }) &&
        !ranges.getGrid(value))
      shared.insert(value);
  };
  llvm::for_each(editor.block.getArguments(), markIfShared);

  for (Operation &operation : editor.block) {
    llvm::for_each(operation.getResults(), markIfShared);
    if (isa<StorageOpInterface>(operation) &&
        isa<FloatType>(getElementTypeOrSelf(operation.getResult(0))))
      movable.emplace_back(&operation, Crossing::Free);
    CommutingOpInterface op = plan.getMovable(&operation);
    if (!op)
      continue;
    bool isShared = llvm::any_of(op.getDataOperands(), [&](OpOperand *operand) {
      return shared.contains(operand->get());
    });
    if (isShared)
      shared.insert_range(op->getResults());
    movable.emplace_back(op, op.keepsAllValues() ? Crossing::Free
                             : isShared          ? Crossing::Shared
                             : ranges.getGrid(op->getResult(0))
                                 ? Crossing::LeftToDequantize
                                 : Crossing::Free);
  }
}

/// quantize(op(x)) -> op(quantize(x))
void Propagator::hoistQuantize(CommutingOpInterface op, Crossing crossing) {
  SmallVector<QuantizeOp> quantizers;
  Grids wanted(op->getNumResults());
  std::string obstacle;
  for (auto [result, grid] : llvm::zip_equal(op->getResults(), wanted)) {
    for (Operation *reader : result.getUsers()) {
      if (readsOnlyShape(reader))
        continue;
      auto quantize = dyn_cast<QuantizeOp>(reader);
      if (!quantize) {
        obstacle = describe(reader) + " reads its result in float";
        continue;
      }
      if (grid && quantizers.back().getType() != quantize.getType())
        obstacle = "its readers quantize it with different scales";
      grid = Grid::of(quantize.getType());
      quantizers.push_back(quantize);
    }
  }
  if (quantizers.empty() || crossing == Crossing::LeftToDequantize ||
      hasOnlyConstantData(op))
    return;

  FailureOr<Grids> grids = getOperandGrids(op, wanted);
  FailureOr<Grids> results =
      succeeded(grids) ? getResultGrids(op, *grids) : grids;
  if (obstacle.empty() && failed(results))
    obstacle = "no one grid on its input gives the scales of its results";
  if (obstacle.empty() && crossing == Crossing::Shared)
    obstacle = "it drops elements of a tensor that is also read in float";
  if (obstacle.empty() && !llvm::all_of(*grids, [&](Grid grid) {
        return survivesRoundTrip(grid, op->getResult(0).getType());
      }))
    obstacle = "its float type cannot hold every code exactly";
  // The target requantizes as it copies, which is cheaper than doing so first.
  if (obstacle.empty() && editor.target.needsQuantizedOutput(op) &&
      llvm::all_of(op.getDataOperands(),
                   [](OpOperand *operand) {
                     return operand->get().getDefiningOp<DequantizeOp>();
                   }) &&
      !llvm::all_of_zip(
          op.getDataOperands(), *grids, [](OpOperand *operand, Grid grid) {
            return !!findCodes(operand->get(), grid.shapedLike(operand->get()));
          }))
    obstacle = "its inputs have other scales than its result";
  if (!obstacle.empty()) {
    obstacles[op] = std::move(obstacle);
    return;
  }

  Site site{"hoist-quantize", op->getResult(0), {op}};
  llvm::append_range(site.ops, quantizers);
  if (!editor.ledger.propose(EditKind::Exact, site,
                             "the op now runs on codes, after the quantizer"))
    return;
  editor.rewriter.startOpModification(op);
  for (auto [operand, grid] : llvm::zip_equal(op.getDataOperands(), *grids)) {
    Value floats = operand->get();
    Value codes = findCodes(floats, grid.shapedLike(floats));
    operand->set(codes ? codes
                       : quantize(quantizers.front().getLoc(), floats, grid));
  }
  SmallVector<StringAttr> ids(op->getNumResults());
  for (auto [result, grid] : llvm::zip_equal(op->getResults(), *results))
    result.setType(grid.shapedLike(result));
  for (QuantizeOp quantize : quantizers) {
    auto result = cast<OpResult>(Value(quantize.getInput()));
    result.setType(quantize.getType());
    ids[result.getResultNumber()] = getId(quantize);
    editor.rewriter.replaceOp(quantize, result);
  }
  setIds(op, ids);
  editor.rewriter.finalizeOpModification(op);
}

/// op(dequantize(x)) -> dequantize(op(x))
void Propagator::sinkDequantize(CommutingOpInterface op) {
  Site site{"sink-dequantize", op->getResult(0), {op}};
  Grids grids;
  for (OpOperand *operand : op.getDataOperands()) {
    auto source = operand->get().getDefiningOp<DequantizeOp>();
    if (!source)
      return;
    Grid grid = Grid::of(source.getInput());
    if (!survivesRoundTrip(grid, source.getType()))
      return;
    grids.push_back(grid);
    site.ops.push_back(source);
  }
  // Runtimes fold what only rearranges a weight.
  if (hasOnlyConstantData(op))
    return;
  FailureOr<Grids> results = getResultGrids(op, grids);
  if (failed(results))
    return editor.ledger.refuse(site, "no one grid holds its results");
  if (!op.staysOnGrid(grids.front()))
    return editor.ledger.refuse(site,
                                "it brings in a value that is off the grid");
  if (!editor.ledger.propose(
          EditKind::Exact, site,
          "the op now runs on codes, before the dequantizer"))
    return;

  RewriterBase &builder = editor.rewriter;
  builder.startOpModification(op);
  for (OpOperand *operand : op.getDataOperands())
    operand->set(operand->get().getDefiningOp()->getOperand(0));
  builder.setInsertionPointAfter(op);
  SmallVector<StringAttr> ids;
  for (auto [result, grid] : llvm::zip_equal(op->getResults(), *results)) {
    auto floats = DequantizeOp::create(builder, builder.getUnknownLoc(),
                                       result.getType(), result);
    builder.replaceAllUsesExcept(result, floats, floats);
    result.setType(grid.shapedLike(result));
    setIds(floats, getId(result));
    ids.push_back(deriveId(result, "_quantized"));
  }
  setIds(op, ids);
  builder.finalizeOpModification(op);
}

/// quantize(dequantize(x)) -> x
void Propagator::cancelRequantize(QuantizeOp op) {
  Value codes = findCodes(op.getInput(), op.getType());
  if (!codes ||
      !editor.ledger.propose(EditKind::Exact, {"cancel-requantize", op, {op}},
                             "the tensor is on this grid already"))
    return;
  editor.rewriter.replaceOp(op, codes);
}

/// Feeds codes to a node that reads only shape or order, so that it does not
/// keep floats alive.
void Propagator::readCodesInstead(OpaqueOp op) {
  if (!op.getReads() || op.getNumOperands() != 1 || op.getNumResults() == 0)
    return;
  Value floats = op.getOperand(0);
  auto propose = [&] {
    return editor.ledger.propose(EditKind::Exact,
                                 {"read-codes", op.getResult(0), {op}},
                                 "codes tell the node as much as floats do");
  };
  if (auto source = floats.getDefiningOp<DequantizeOp>()) {
    Grid grid = Grid::of(source.getInput());
    bool keepsOrder = grid.isPerTensor() && grid.getStorage().bits == 8 &&
                      survivesRoundTrip(grid, floats.getType());
    if (keepsOrder && !isConstant(floats) && propose())
      editor.rewriter.modifyOpInPlace(
          op, [&] { op.setOperand(0, source.getInput()); });
    return;
  }
  // Quantizing makes ties, so it keeps the shape alone.
  auto readers = floats.getUsers();
  auto next = llvm::find_if_not(readers, readsOnlyShape);
  if (!readsOnlyShape(op) || next == readers.end() || !isa<QuantizeOp>(*next))
    return;
  Grid grid = Grid::of((*next)->getResult(0));
  auto agrees = [&](Operation *reader) {
    return readsOnlyShape(reader) ||
           (isa<QuantizeOp>(reader) && Grid::of(reader->getResult(0)) == grid);
  };
  if (grid.getStorage().bits == 8 && !isConstant(floats) &&
      llvm::all_of(readers, agrees) && propose())
    editor.rewriter.modifyOpInPlace(op, [&] {
      op.setOperand(0, quantize((*next)->getLoc(), floats, grid));
    });
}

void Propagator::run() {
  findMovableOps();
  for (auto [op, crossing] : llvm::reverse(movable)) {
    if (auto commuting = dyn_cast<CommutingOpInterface>(op))
      hoistQuantize(commuting, crossing);
    else
      hoistQuantizeOver(cast<StorageOpInterface>(op), editor);
  }

  for (Operation &op : llvm::make_early_inc_range(editor.block)) {
    if (auto quantize = dyn_cast<QuantizeOp>(op))
      cancelRequantize(quantize);
    else if (CommutingOpInterface commuting = plan.getMovable(&op))
      sinkDequantize(commuting);
    else if (auto foreign = dyn_cast<StorageOpInterface>(op))
      sinkDequantizeUnder(foreign, editor);
  }
  for (OpaqueOp op : llvm::to_vector(editor.block.getOps<OpaqueOp>()))
    readCodesInstead(op);

  for (Operation *op : llvm::make_first_range(movable))
    if (obstacles.contains(op) && plan.getMovable(op))
      editor.ledger.refuse({"hoist-quantize", op->getResult(0), {op}},
                           obstacles[op]);
}

namespace {
struct PropagateQDQ final
    : EditingPass<qfuse::impl::PropagateQDQPassBase<PropagateQDQ>> {
  using Base::Base;

  LogicalResult edit(Editor editor) override {
    Propagator(editor).run();
    return success();
  }
};
} // namespace
