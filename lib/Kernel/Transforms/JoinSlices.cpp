// Finds the split that an exporter has spelled as slices, as `unbind` is.

#include "Utilities.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::kernel;

namespace {
struct Slice {
  unsigned axis;
  int64_t begin, size;
  kernel::GatherOp gather;
  /// Between the tensor and the gather, if there is one.
  MapOp map;
};
} // namespace

/// The consecutive indices of one axis that `user` reads.
static std::optional<Slice> findSlice(Operation *user) {
  auto map = dyn_cast<MapOp>(user);
  if (map && (map->getNumOperands() != 1 || map->getNumResults() != 1 ||
              !map->hasOneUse() || !hasOneScale(map->getResult(0)) ||
              failed(verifyCompatibleShape(map.getType(0),
                                           map->getOperand(0).getType()))))
    return std::nullopt;
  auto gather = dyn_cast<kernel::GatherOp>(map ? *map->user_begin() : user);
  if (!gather || gather->getBlock() != user->getBlock() ||
      !gather.getType().hasStaticShape())
    return std::nullopt;
  std::optional<Slice> slice;
  for (unsigned axis : llvm::seq(gather.getType().getRank())) {
    ArrayRef<int64_t> indices = gather.getIndicesAlong(axis);
    if (indices.empty())
      continue;
    int64_t begin = indices.front(), size = indices.size();
    if (slice || !llvm::equal(indices, llvm::seq(begin, begin + size)))
      return std::nullopt;
    slice = {axis, begin, size, gather, map};
  }
  return slice;
}

static void joinSlicesOf(Value tensor) {
  SmallVector<Slice> slices;
  for (Operation *user : tensor.getUsers()) {
    std::optional<Slice> slice = findSlice(user);
    if (!slice || user->getBlock() != tensor.getParentBlock())
      return;
    slices.push_back(*slice);
  }
  if (slices.size() < 2 || !hasOneScale(tensor))
    return;
  std::ranges::sort(slices, {}, &Slice::begin);
  auto type = cast<RankedTensorType>(tensor.getType());
  unsigned axis = slices.front().axis;
  SmallVector<int64_t> sizes;
  SmallVector<Type> types;
  for (Slice &slice : slices) {
    if (slice.axis != axis || slice.begin != llvm::sum_of(sizes))
      return;
    sizes.push_back(slice.size);
    types.push_back(type.clone(slice.gather.getType().getShape()));
  }
  if (llvm::sum_of(sizes) != type.getDimSize(axis))
    return;

  OpBuilder builder(tensor.getContext());
  builder.setInsertionPointAfterValue(tensor);
  auto split = SplitOp::create(builder, slices.front().gather.getLoc(), types,
                               tensor, axis, sizes);
  for (auto [slice, part] : llvm::zip_equal(slices, split.getOutputs())) {
    if (slice.map) {
      slice.map->setOperand(0, part);
      slice.map->getResult(0).setType(slice.gather.getType());
    }
    slice.gather.replaceAllUsesWith(slice.map ? slice.map->getResult(0) : part);
    slice.gather.erase();
  }
}

void kernel::joinSlices(Block &body) {
  // A tensor that is itself a gather's result may be replaced on the way.
  llvm::SetVector<Value> tensors;
  for (kernel::GatherOp gather : body.getOps<kernel::GatherOp>())
    if (!gather.getInput().getDefiningOp<kernel::GatherOp>())
      tensors.insert(gather.getInput());
  llvm::for_each(tensors, joinSlicesOf);
}
