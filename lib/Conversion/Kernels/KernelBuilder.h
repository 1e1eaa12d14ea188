// Turns the ops of one supergroup into one kernel.

#ifndef QFUSE_LIB_CONVERSION_KERNELS_KERNELBUILDER_H
#define QFUSE_LIB_CONVERSION_KERNELS_KERNELBUILDER_H

#include "qfuse/Kernel/IR/Ops.h"

namespace qfuse::kernel {

/// Builds the epilogue scalar by scalar, collecting extra inputs as it goes,
/// and then the kernel around it. `unit` is a supergroup, or an op that stands
/// alone.
class KernelBuilder {
public:
  explicit KernelBuilder(mlir::Operation *unit);

  /// Replaces the unit by a kernel.
  mlir::LogicalResult build();

private:
  // Layers.cpp
  mlir::LogicalResult addLayer(WeightedOpInterface layer);
  void scaleSum(WeightedOpInterface layer, mlir::Value sum,
                llvm::ArrayRef<double> scales);

  // Pools.cpp
  mlir::LogicalResult addMaxPool(qfuse::MaxPoolOp pool);
  mlir::LogicalResult addAveragePool(mlir::Operation *pool);

  mlir::LogicalResult add(mlir::Operation *op);
  mlir::LogicalResult addBatchNorm(BatchNormOp norm);
  mlir::LogicalResult addComputedBatchNorm(BatchNormOp norm);
  mlir::Value quantize(mlir::Value real, mlir::Value codes);
  mlir::Value dequantize(mlir::Value code, mlir::Value codes);

  /// Makes the kernel reduce `input`, and returns the epilogue's argument.
  /// `create` builds the op from its extra inputs and result types.
  using Create = std::function<KernelOpInterface(mlir::TypeRange results,
                                                 mlir::ValueRange extras)>;
  mlir::FailureOr<mlir::Value> reduce(mlir::Operation *op, mlir::Value input,
                                      Create create);

  /// What `value` is outside the unit; null if the unit computes it.
  mlir::Value getOuter(mlir::Value value) const;
  /// The codes from outside the unit that `value` dequantizes, or null.
  mlir::Value getOuterCodes(mlir::Value value) const;
  /// Whether `getOuterFloats` finds `value`.
  bool isFromOutside(mlir::Value value) const;
  /// The floats `value` outside the unit, which a map dequantizes if need be.
  mlir::Value getOuterFloats(mlir::Value value);

  /// The scalar that stands for the tensor `value` in the epilogue.
  mlir::Value getElement(mlir::Value value);
  /// Like `getElement`, for a `vector` from outside that is laid along `axis`
  /// of `tensor`.
  mlir::Value getChannelElement(mlir::Value vector, mlir::Value tensor,
                                unsigned axis = 1);
  /// Like `getElement`, for the scale of an FP8 quantize or dequantize.
  mlir::Value getFloat8Scale(mlir::Operation *cast);
  mlir::Value addExtraInput(mlir::Value tensor);
  /// The scalar for a constant tensor, which becomes an extra input unless it
  /// is a splat. `T` is float or int32_t.
  template <typename T>
  mlir::Value getConstant(llvm::ArrayRef<T> values,
                          llvm::ArrayRef<int64_t> shape);
  /// The shape that lays `count` values along `axis` of `tensor`.
  static llvm::SmallVector<int64_t> getShapeAlong(mlir::Value tensor,
                                                  unsigned axis, int64_t count);

  mlir::Operation *unit;
  /// Inserts before the unit.
  mlir::ImplicitLocOpBuilder outside;
  mlir::Region epilogue;
  /// Inserts at the end of the epilogue.
  mlir::ImplicitLocOpBuilder inside;
  llvm::SmallVector<mlir::Value> extras;
  llvm::DenseMap<mlir::Value, mlir::Value> elements;
  /// Ops whose work another op's scalars already do.
  llvm::DenseSet<mlir::Operation *> absorbed;
  Create createKernel;
};

} // namespace qfuse::kernel

#endif // QFUSE_LIB_CONVERSION_KERNELS_KERNELBUILDER_H
