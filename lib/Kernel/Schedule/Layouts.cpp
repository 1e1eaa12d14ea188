// The axes of kernels, and the layout attribute of a value.

#include "Layouts.h"

using namespace mlir;
using namespace qfuse;

std::optional<unsigned> cuda::getChannelAxis(kernel::KernelOpInterface op) {
  if (!op.getReduced())
    return std::nullopt;
  if (auto norm = dyn_cast<kernel::NormalizeOp>(*op))
    return norm.getNorm().getFirst();
  return isa<kernel::MatMulOp>(op) ? op.getShape().size() - 1 : 1;
}

/// Null unless the value has a packed axis.
static kernel::LayoutAttr getLayout(Value value) {
  auto result = dyn_cast<OpResult>(value);
  Operation *owner =
      result ? result.getOwner() : value.getParentBlock()->getParentOp();
  unsigned index = result ? result.getResultNumber()
                          : cast<BlockArgument>(value).getArgNumber();
  auto all = owner->getAttrOfType<ArrayAttr>(cuda::layoutsAttrName);
  auto layout = all && index < all.size()
                    ? dyn_cast<kernel::LayoutAttr>(all[index])
                    : nullptr;
  int64_t rank =
      std::max<int64_t>(cast<ShapedType>(value.getType()).getRank(), 1);
  return layout && layout.getPacked().value_or(rank) < rank ? layout : nullptr;
}

std::optional<unsigned> cuda::getPreferredAxis(Value value) {
  kernel::LayoutAttr layout = getLayout(value);
  return layout && layout.getWanted() ? layout.getPacked() : std::nullopt;
}

std::optional<unsigned> cuda::getPackedAxis(Value value) {
  kernel::LayoutAttr layout = getLayout(value);
  return layout ? layout.getPacked() : std::nullopt;
}
