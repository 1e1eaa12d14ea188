// The algebra of strided views.

#include "View.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "qfuse/Kernel/IR/Ops.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;

Extents cuda::getExtents(Type tensor) {
  ArrayRef<int64_t> shape = cast<ShapedType>(tensor).getShape();
  return shape.empty() ? Extents{1} : Extents(shape);
}

View View::layOut(Type tensor, std::optional<unsigned> packed) {
  View view;
  view.element = cast<ShapedType>(tensor).getElementType();
  view.shape = view.padded = view.strides = getExtents(tensor);
  int64_t stride = 1;
  if (packed) {
    // Asynchronous copies move 4, 8 or 16 bytes.
    int64_t bytes = view.shape[*packed] * view.getElementBytes();
    int64_t unit =
        std::clamp<int64_t>(llvm::PowerOf2Ceil(bytes), 4, chunkBytes);
    // rows that start on a sector are worth an eighth more memory.
    if (bytes >= 8 * chunkBytes)
      unit = sectorBytes;
    view.strides[*packed] = 1;
    stride = view.padded[*packed] =
        llvm::alignTo(bytes, unit) / view.getElementBytes();
  }
  for (unsigned axis : llvm::reverse(llvm::seq(view.getRank()))) {
    if (axis == packed)
      continue;
    view.strides[axis] = stride;
    stride *= view.shape[axis];
  }
  return view;
}

View View::get(Value buffer, kernel::ViewAttr attribute) {
  return {buffer,
          attribute.getOffset(),
          attribute.getElement(),
          Extents(attribute.getShape().asArrayRef()),
          Extents(attribute.getStrides().asArrayRef()),
          Extents(attribute.getPadded().asArrayRef())};
}

View View::get(Value buffer) {
  View view = layOut(buffer.getType(), std::nullopt);
  view.buffer = buffer;
  return view;
}

kernel::ViewAttr View::getAttr() const {
  MLIRContext *context = element.getContext();
  auto get = [&](ArrayRef<int64_t> extents) {
    return DenseI64ArrayAttr::get(context, extents);
  };
  return kernel::ViewAttr::get(context, element, offset, get(shape),
                               get(strides), get(padded));
}

Type View::getTensorType() const {
  return RankedTensorType::get(shape, element);
}

int64_t View::getElementBytes() const {
  return (isa<FloatType>(element) ? element.getIntOrFloatBitWidth()
                                  : kernel::getStorage(element).bits) /
         8;
}

int64_t View::getSpanBytes() const {
  int64_t last = 0;
  for (auto [extent, stride] : llvm::zip_equal(padded, strides))
    last += (extent - 1) * stride;
  return (last + 1) * getElementBytes();
}

static SmallVector<Dimension> collapseAll(const View &view) {
  SmallVector<Dimension> dimensions;
  for (auto [extent, stride] : llvm::zip_equal(view.shape, view.strides))
    dimensions.push_back({extent, stride});
  return collapse(dimensions);
}

bool View::isConstant() const {
  return buffer.getDefiningOp<memref::GetGlobalOp>();
}

bool View::isRowMajor() const {
  SmallVector<Dimension> dimensions = collapseAll(*this);
  return dimensions.empty() ||
         (dimensions.size() == 1 && dimensions.front().stride == 1);
}

std::optional<unsigned> View::getUnitAxis() const {
  for (unsigned axis : llvm::seq(getRank()))
    if (strides[axis] == 1 && padded[axis] > 1)
      return axis;
  return std::nullopt;
}

bool View::isPaddedOnlyOn(unsigned axis) const {
  return llvm::all_of(llvm::seq(getRank()), [&](unsigned other) {
    return other == axis || padded[other] == shape[other];
  });
}

int64_t View::getAccessWidth(unsigned axis, int64_t limit) const {
  if (strides[axis] != 1)
    return 1;
  int64_t multiples = limit | chunkBytes / getElementBytes() | offset;
  for (unsigned other : llvm::seq(getRank()))
    multiples |= other == axis      ? padded[axis]
                 : shape[other] > 1 ? strides[other]
                                    : 0;
  return multiples & -multiples;
}

View View::slice(unsigned axis, int64_t begin, int64_t size,
                 int64_t step) const {
  View part = *this;
  part.offset += begin * strides[axis];
  part.shape[axis] = size;
  part.strides[axis] *= step;
  part.padded[axis] =
      step == 1 && begin + size == shape[axis] ? padded[axis] - begin : size;
  return part;
}

View View::asBytes(unsigned axis) const {
  View bytes = *this;
  int64_t size = getElementBytes();
  bytes.element = IntegerType::get(element.getContext(), 8);
  bytes.offset *= size;
  for (int64_t &stride : bytes.strides)
    stride *= size;
  bytes.strides[axis] = strides[axis];
  bytes.shape[axis] *= size;
  bytes.padded[axis] *= size;
  return bytes;
}

View View::transpose(ArrayRef<int64_t> permutation) const {
  View result = *this;
  for (auto [to, from] : llvm::enumerate(permutation)) {
    result.shape[to] = shape[from];
    result.strides[to] = strides[from];
    result.padded[to] = padded[from];
  }
  return result;
}

View View::broadcast(ArrayRef<int64_t> to) const {
  View result = *this;
  result.shape = result.padded = Extents(to);
  result.strides.assign(to.size(), 0);
  for (unsigned from : llvm::seq(getRank())) {
    unsigned axis = from + to.size() - getRank();
    if (shape[from] == to[axis]) {
      result.strides[axis] = strides[from];
      result.padded[axis] = padded[from];
    }
  }
  return result;
}

std::optional<View> View::reshape(ArrayRef<int64_t> to) const {
  View result = *this;
  result.shape = result.padded = Extents(to);
  result.strides.assign(to.size(), 1);
  // Each new axis must be cut from a single run of evenly spaced elements.
  SmallVector<Dimension> runs = collapseAll(*this);
  for (unsigned axis : llvm::reverse(llvm::seq<unsigned>(to.size()))) {
    if (to[axis] == 1)
      continue;
    Dimension &run = runs.back();
    if (run.extent % to[axis] != 0)
      return std::nullopt;
    result.strides[axis] = run.stride;
    run = {run.extent / to[axis], run.stride * to[axis]};
    if (run.extent == 1)
      runs.pop_back();
  }
  if (std::optional<unsigned> unit = getUnitAxis())
    if (std::optional<unsigned> kept = findReshapedAxis(shape, *unit, to))
      result.padded[*kept] = padded[*unit];
  return result;
}

std::optional<unsigned> cuda::findReshapedAxis(ArrayRef<int64_t> from,
                                               unsigned axis,
                                               ArrayRef<int64_t> to) {
  auto matches = [&](unsigned kept) {
    return kept < to.size() && to[kept] == from[axis] &&
           llvm::product_of(to.take_front(kept)) ==
               llvm::product_of(from.take_front(axis));
  };
  if (matches(axis))
    return axis;
  for (unsigned kept : llvm::seq<unsigned>(to.size()))
    if (matches(kept))
      return kept;
  return std::nullopt;
}

SmallVector<Dimension> cuda::collapse(ArrayRef<Dimension> dimensions) {
  SmallVector<Dimension> merged;
  for (Dimension inner : dimensions) {
    if (inner.extent == 1)
      continue;
    if (!merged.empty() && merged.back().stride == inner.extent * inner.stride)
      inner.extent *= merged.pop_back_val().extent;
    merged.push_back(inner);
  }
  return merged;
}

FailureOr<WindowAxes> cuda::getWindowAxes(Operation *op, const View &input,
                                          WindowAttr window) {
  // With tensors of at most 2^30 bytes, this keeps every offset within i32.
  constexpr int64_t maxPaddingBytes = 1 << 28;
  WindowAxes windowAxes;
  if (window.getRank() > windowAxes.size())
    return kernel::refuse(op) << "its window has " << window.getRank()
                              << " axes, and kernels handle at most 2";
  for (unsigned axis : llvm::seq(window.getRank())) {
    WindowAxis &along = windowAxes[axis + windowAxes.size() - window.getRank()];
    along.extent = input.shape[axis + 2];
    along.pitch = input.strides[axis + 2];
    along.count = window.getCount(axis, along.extent);
    along.taps = window.getKernel()[axis];
    along.stride = window.getStride(axis);
    along.dilation = window.getDilation(axis);
    along.padBefore = window.getPadding(axis, along.extent).first;
    int64_t padding =
        std::max(along.padBefore, along.getReach() + 1 - along.extent);
    int64_t bytes = std::max<int64_t>(along.pitch, 1) * input.getElementBytes();
    if (padding > maxPaddingBytes / bytes)
      return kernel::refuse(op)
             << "its padding is too large for 32-bit addressing";
  }
  return windowAxes;
}
