// Where the elements of a tensor lie in a buffer.

#ifndef QFUSE_LIB_CODEGEN_VIEW_H
#define QFUSE_LIB_CODEGEN_VIEW_H

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Value.h"

namespace qfuse {
class WindowAttr;
namespace kernel {
class ViewAttr;
} // namespace kernel
} // namespace qfuse

namespace qfuse::cuda {

using Extents = llvm::SmallVector<int64_t, 4>;

/// A *chunk* is the widest access to memory, and the alignment of every buffer.
inline constexpr int64_t chunkBytes = 16;

/// The unit in which global memory moves.
inline constexpr int64_t sectorBytes = 32;

/// The shape of a tensor type, with a scalar as one element on one axis.
Extents getExtents(mlir::Type tensor);

/// A strided tensor. Offset and strides count elements.
struct View {
  mlir::Value buffer;
  int64_t offset = 0;
  mlir::Type element;
  Extents shape, strides;
  /// How far each axis may be accessed. The elements between `shape` and
  /// `padded` are *channel padding*, and mean nothing. The tensor's writer
  /// writes them too, so that readers can load whole chunks.
  Extents padded;

  /// The layout of a new tensor, without a buffer. It is row-major, except that
  /// a `packed` axis is innermost and rounded up for wide accesses.
  static View layOut(mlir::Type tensor, std::optional<unsigned> packed);

  static View get(mlir::Value buffer, kernel::ViewAttr attribute);
  /// All of a buffer, as bytes.
  static View get(mlir::Value buffer);

  kernel::ViewAttr getAttr() const;
  mlir::Type getTensorType() const;
  unsigned getRank() const { return shape.size(); }
  int64_t getElementBytes() const;
  /// The bytes from the first element to the end of the last.
  int64_t getSpanBytes() const;
  bool isRowMajor() const;
  /// Whether the view lies among the weights, and not in the arena.
  bool isConstant() const;
  bool isPadded() const { return padded != shape; }
  /// The axis along which elements are adjacent, if there is one.
  std::optional<unsigned> getUnitAxis() const;
  /// Whether `axis` is the only one that may have channel padding.
  bool isPaddedOnlyOn(unsigned axis) const;
  /// The most elements along `axis` that one aligned access can take. The
  /// result is a power of two up to `limit`, and holds for any access that
  /// starts at a multiple of it.
  int64_t getAccessWidth(unsigned axis, int64_t limit) const;

  /// Only a slice that ends the axis inherits its channel padding.
  View slice(unsigned axis, int64_t begin, int64_t size,
             int64_t step = 1) const;
  /// The same memory as a view of bytes. The bytes of each element are spread
  /// along `axis`.
  View asBytes(unsigned axis) const;
  View transpose(llvm::ArrayRef<int64_t> permutation) const;
  View broadcast(llvm::ArrayRef<int64_t> to) const;
  /// Fails if the elements would have to move.
  std::optional<View> reshape(llvm::ArrayRef<int64_t> to) const;

  bool operator==(const View &) const = default;
};

/// The axis of `to` that a reshape turns `axis` of `from` into, if it is kept.
std::optional<unsigned> findReshapedAxis(llvm::ArrayRef<int64_t> from,
                                         unsigned axis,
                                         llvm::ArrayRef<int64_t> to);

struct Dimension {
  int64_t extent, stride;
};

/// The same sequence of offsets, outermost first, in the fewest dimensions.
llvm::SmallVector<Dimension> collapse(llvm::ArrayRef<Dimension> dimensions);

/// How a window slides along one spatial axis of a view.
struct WindowAxis {
  /// The input's extent and stride.
  int64_t extent = 1, pitch = 0;
  /// The number of windows.
  int64_t count = 1;
  int64_t taps = 1, stride = 1, dilation = 1, padBefore = 0;

  /// The last index that a tap falls on.
  int64_t getReach() const {
    return (count - 1) * stride + (taps - 1) * dilation - padBefore;
  }
  bool isPadded() const { return padBefore > 0 || getReach() >= extent; }
};

/// Height, then width.
using WindowAxes = std::array<WindowAxis, 2>;

/// Reports an error on `op` if kernels cannot move `window` over `input`.
mlir::FailureOr<WindowAxes> getWindowAxes(mlir::Operation *op,
                                          const View &input, WindowAttr window);

} // namespace qfuse::cuda

#endif // QFUSE_LIB_CODEGEN_VIEW_H
