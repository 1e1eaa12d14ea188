// The scale and zero point of a tensor of codes.

#ifndef QFUSE_DIALECT_GRID_H
#define QFUSE_DIALECT_GRID_H

#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/IR/Value.h"
#include "qfuse/Numerics/Quantizer.h"

namespace qfuse {

/// The scale and zero point of a whole tensor, or of each index of an axis. A
/// `Grid` is a nullable, pointer-sized view of a `!quant.uniform` type. All
/// other code reads quantization parameters through this class.
class Grid {
public:
  Grid() = default;

  /// The grid of a tensor or element type; null if it does not hold codes.
  static Grid of(mlir::Type type);
  static Grid of(mlir::Value value) { return of(value.getType()); }

  /// Scales must be positive and finite, and all channels share one storage.
  static Grid perTensor(mlir::MLIRContext *context,
                        numerics::Quantizer quantizer);
  static Grid perAxis(mlir::MLIRContext *context,
                      llvm::ArrayRef<numerics::Quantizer> channels,
                      unsigned axis);

  explicit operator bool() const { return static_cast<bool>(type); }
  bool operator==(const Grid &other) const { return type == other.type; }

  mlir::quant::QuantizedType getType() const { return type; }
  numerics::Storage getStorage() const;

  std::optional<unsigned> getAxis() const;
  bool isPerTensor() const { return !getAxis(); }
  /// 1 for a per-tensor grid.
  size_t getNumChannels() const;
  /// A per-tensor grid answers the same for every index.
  numerics::Quantizer getChannel(size_t index = 0) const;
  llvm::SmallVector<numerics::Quantizer> getChannels() const;
  /// Whether `value` quantizes to the same code in every channel.
  bool hasOneCodeFor(float value) const;

  /// The type of codes on this grid in the shape of `tensor`.
  mlir::TensorType shapedLike(mlir::Value tensor) const;

private:
  explicit Grid(mlir::quant::QuantizedType type) : type(type) {}

  mlir::quant::QuantizedType type;
};

/// `type` with codes replaced by their storage: `iN` if signed, `uiN` if not.
mlir::TensorType getStorageType(mlir::TensorType type);

} // namespace qfuse

#endif // QFUSE_DIALECT_GRID_H
