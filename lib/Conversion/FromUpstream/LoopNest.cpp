// Reading the indexing maps of a linalg op as transposes and reshapes.

#include "LoopNest.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace qfuse;

/// Whether `op` only repeats the elements of its one input.
static bool isBroadcast(linalg::LinalgOp op) {
  return op && op.hasPureTensorSemantics() && op.getNumDpsInputs() == 1 &&
         op->getNumResults() == 1 && op.getNumReductionLoops() == 0 &&
         isRaisable(op->getOperand(0).getType()) &&
         op.getBlock()->getTerminator()->getOperand(0) ==
             op.getBlock()->getArgument(0) &&
         op.getBlock()->getOperations().size() == 1 &&
         op.getIndexingMapsArray().back().isPermutation() &&
         Access::of(op, op->getOpOperand(0)).isPlain();
}

Access Access::withoutBroadcast(linalg::LinalgOp op, OpOperand &operand) {
  Access access = of(op, operand);
  auto source = access.tensor.getDefiningOp<linalg::LinalgOp>();
  if (!isBroadcast(source))
    return access;
  SmallVector<AffineMap> maps = source.getIndexingMapsArray();
  return {source->getOperand(0), maps.front()
                                     .compose(inversePermutation(maps.back()))
                                     .compose(access.map)};
}

bool Access::isPlain() const {
  return map.isProjectedPermutation(/*allowZeroInResults=*/true) &&
         llvm::all_of_zip(map.getResults(), getTensorType(tensor).getShape(),
                          [](AffineExpr index, int64_t extent) {
                            return isa<AffineDimExpr>(index) || extent == 1;
                          });
}

namespace {
/// How a tensor gets from the order of an access to that of groups of loops.
struct Arrangement {
  Arrangement(const Access &access, ArrayRef<Shape> groups);

  /// Its shape without the axes that follow no loop, and the order that those
  /// need.
  Shape kept, order;
  Shape joined;
};
} // namespace

Arrangement::Arrangement(const Access &access, ArrayRef<Shape> groups) {
  Shape loops;
  for (auto [index, extent] : llvm::zip_equal(
           access.map.getResults(), getTensorType(access.tensor).getShape()))
    if (auto loop = dyn_cast<AffineDimExpr>(index)) {
      loops.push_back(loop.getPosition());
      kept.push_back(extent);
    }
  for (ArrayRef<int64_t> group : groups) {
    int64_t &extent = joined.emplace_back(1);
    for (int64_t loop : group)
      if (size_t axis = llvm::find(loops, loop) - loops.begin();
          axis < loops.size()) {
        order.push_back(axis);
        extent = ShapedType::isDynamicShape({extent, kept[axis]})
                     ? ShapedType::kDynamic
                     : extent * kept[axis];
      }
  }
  assert(order.size() == loops.size() && "the groups hold each loop once");
}

/// Whether `order` moves only axes of one element, which a reshape can do.
static bool keepsOrder(const Arrangement &how) {
  return llvm::is_sorted(llvm::filter_to_vector(
      how.order, [&](int64_t axis) { return how.kept[axis] != 1; }));
}

Value Access::arrange(Raiser &raiser, ArrayRef<Shape> groups) const {
  Arrangement how(*this, groups);
  return raiser.reshape(
      keepsOrder(how)
          ? tensor
          : raiser.transpose(raiser.reshape(tensor, how.kept), how.order),
      how.joined);
}

Value Access::restore(Raiser &raiser, Value arranged,
                      ArrayRef<Shape> groups) const {
  Arrangement how(*this, groups);
  if (!keepsOrder(how))
    arranged = raiser.transpose(
        raiser.reshape(arranged, applyPermutation(how.kept, how.order)),
        invertPermutationVector(how.order));
  return raiser.reshape(arranged, getTensorType(tensor).getShape());
}

TypedAttr qfuse::getFill(Value tensor) {
  TypedAttr scalar;
  if (auto fill = tensor.getDefiningOp<linalg::FillOp>())
    return matchPattern(fill.value(), m_Constant(&scalar)) &&
                   scalar.getType() == getTensorType(tensor).getElementType()
               ? scalar
               : nullptr;
  SplatElementsAttr splat;
  return matchPattern(tensor, m_Constant(&splat)) &&
                 splat.getType() == tensor.getType()
             ? cast<TypedAttr>(splat.getSplatValue<Attribute>())
             : nullptr;
}

bool qfuse::hasRaisableTensors(linalg::LinalgOp op) {
  if (!op.hasPureTensorSemantics() || op->getNumResults() == 0 ||
      !llvm::all_of(op->getOperandTypes(), isRaisable))
    return false;
  AffineMap first = op.getMatchingIndexingMap(op.getDpsInitOperand(0));
  bool isBatched = !getTensorType(op->getResult(0)).hasStaticShape();
  return llvm::all_of(op->getOpOperands(), [&](OpOperand &operand) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    if (getTensorType(operand.get()).hasStaticShape())
      return !isBatched || !isa<AffineDimExpr>(first.getResult(0)) ||
             !map.isFunctionOfDim(first.getDimPosition(0));
    return isBatched && isa<AffineDimExpr>(map.getResult(0)) &&
           map.getResult(0) == first.getResult(0);
  });
}
