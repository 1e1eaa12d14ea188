// Between the weight of a matrix product and the matrices that are rounded.

#ifndef QFUSE_LIB_TRANSFORMS_WEIGHTMATRICES_H
#define QFUSE_LIB_TRANSFORMS_WEIGHTMATRICES_H

#include "qfuse/Calibration/FittedWeights.h"
#include "qfuse/Dialect/Ops.h"

namespace qfuse {

/// `floats` of `shape` with the summed axis first.
numerics::WeightMatrix toMatrix(std::vector<float> floats,
                                llvm::ArrayRef<int64_t> shape,
                                bool isTransposed);
/// The weight of `layer`, which must be a constant matrix of floats.
numerics::WeightMatrix readMatrix(MatMulOp layer);
/// Gives `layer` a float weight of its own.
void setMatrix(MatMulOp layer, const numerics::WeightMatrix &matrix);

/// Whether `value` is a constant of finite f32 or f16 values, and not empty.
bool holdsFiniteFloats(mlir::Value value);

uint64_t hashMatrix(const numerics::WeightMatrix &matrix);
/// `format`, with scales that the float type of `weight` holds.
numerics::WeightFormat fitScales(numerics::WeightFormat format,
                                 mlir::Value weight);

/// The codes that `fitted` has for this weight of `layer` in this format, or
/// else the nearest ones.
numerics::RoundedWeight getRounded(MatMulOp layer,
                                   const numerics::WeightMatrix &matrix,
                                   numerics::WeightFormat format,
                                   const FittedWeights &fitted);

/// A constant of integers or of the bits of 8-bit floats, called `id`.
mlir::Value createCodes(mlir::OpBuilder &builder, mlir::RankedTensorType type,
                        llvm::ArrayRef<int8_t> codes, mlir::StringAttr id);
/// A constant of floats, called `id`.
mlir::Value createFloats(mlir::OpBuilder &builder, mlir::RankedTensorType type,
                         llvm::ArrayRef<float> floats, mlir::StringAttr id);

/// Has `layer` read `rounded`, whose matrix has `depth` rows, as a
/// `dequantize_blocks` with the summed axis first.
void setBlocks(MatMulOp layer, const numerics::RoundedWeight &rounded,
               int64_t depth);

} // namespace qfuse

#endif // QFUSE_LIB_TRANSFORMS_WEIGHTMATRICES_H
