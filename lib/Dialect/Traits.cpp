// Checks on types and shapes that many ops share.

#include "qfuse/Dialect/Traits.h"

#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "qfuse/Dialect/Grid.h"

using namespace mlir;
using namespace qfuse;

static LogicalResult verifyGrid(Operation *op, Type type) {
  Grid grid = Grid::of(type);
  if (!grid)
    return success();
  numerics::Storage storage = grid.getStorage();
  if (!grid.getType().getExpressedType().isF32() ||
      !grid.getType().getStorageType().isInteger())
    return op->emitOpError("needs grids of integers that express f32, but has ")
           << grid.getType();
  for (size_t index : llvm::seq(grid.getNumChannels())) {
    int64_t zeroPoint = grid.getChannel(index).zeroPoint;
    if (zeroPoint < storage.getMin() || zeroPoint > storage.getMax())
      return op->emitOpError("has the zero point ")
             << zeroPoint << ", which is not a code";
  }

  auto tensor = dyn_cast<RankedTensorType>(type);
  std::optional<unsigned> axis = grid.getAxis();
  if (!tensor || !axis)
    return success();
  if (*axis >= tensor.getRank())
    return op->emitOpError("has scales along axis ")
           << *axis << " of a tensor of rank " << tensor.getRank();
  int64_t count = grid.getNumChannels();
  if (!tensor.isDynamicDim(*axis) && tensor.getDimSize(*axis) != count)
    return op->emitOpError("has ") << count << " scales for an axis of extent "
                                   << tensor.getDimSize(*axis);
  return success();
}

LogicalResult qfuse::detail::verifyGrids(Operation *op) {
  for (TypeRange types :
       {TypeRange(op->getOperands()), TypeRange(op->getResults())})
    for (Type type : types)
      if (failed(verifyGrid(op, type)))
        return failure();
  return success();
}

/// The result types of `op` with inferred shapes.
static FailureOr<SmallVector<TensorType>> inferTypes(Operation *op) {
  SmallVector<ShapedTypeComponents> shapes;
  if (failed(cast<InferShapedTypeOpInterface>(op).inferReturnTypeComponents(
          op->getContext(), op->getLoc(), ValueShapeRange(op->getOperands()),
          op->getRawDictionaryAttrs(), op->getPropertiesStorage(),
          op->getRegions(), shapes)))
    return failure();
  if (shapes.size() != op->getNumResults())
    return op->emitOpError("should have ") << shapes.size() << " results";

  SmallVector<TensorType> types;
  for (auto [shape, result] : llvm::zip_equal(shapes, op->getResults())) {
    Type element = getElementTypeOrSelf(result);
    if (shape.hasRank())
      types.push_back(RankedTensorType::get(shape.getDims(), element));
    else
      types.push_back(UnrankedTensorType::get(element));
  }
  return types;
}

LogicalResult qfuse::detail::verifyResultShapes(Operation *op) {
  FailureOr<SmallVector<TensorType>> inferred = inferTypes(op);
  if (failed(inferred))
    return failure();
  for (auto [type, declared] : llvm::zip_equal(*inferred, op->getResultTypes()))
    if (failed(verifyCompatibleShape(type, declared)))
      return op->emitOpError("gives ") << type << ", not " << declared;
  return success();
}

LogicalResult qfuse::inferResultShapes(Operation *op) {
  if (!isa<InferShapedTypeOpInterface>(op))
    return success();
  FailureOr<SmallVector<TensorType>> inferred = inferTypes(op);
  if (failed(inferred))
    return failure();
  for (auto [result, type] : llvm::zip_equal(op->getResults(), *inferred))
    result.setType(type);
  return success();
}
