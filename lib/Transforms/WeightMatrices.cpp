// Reading a product's weight as a matrix, and storing a rounded one.

#include "WeightMatrices.h"

#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Dialect/Names.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace qfuse;
using numerics::RoundedWeight;
using numerics::WeightFormat;
using numerics::WeightMatrix;

WeightMatrix qfuse::toMatrix(std::vector<float> floats, ArrayRef<int64_t> shape,
                             bool isTransposed) {
  return {static_cast<size_t>(shape[isTransposed]),
          static_cast<size_t>(shape[!isTransposed]),
          isTransposed ? permuteElements<float>(floats, shape, {1, 0})
                       : std::move(floats)};
}

WeightMatrix qfuse::readMatrix(MatMulOp layer) {
  return toMatrix(*readFloats(layer.getWeight()),
                  layer.getWeight().getType().getShape(),
                  layer.getTransposeWeight());
}

void qfuse::setMatrix(MatMulOp layer, const WeightMatrix &matrix) {
  OpBuilder builder(layer);
  int64_t depth = matrix.depth, width = matrix.width;
  layer.getWeightMutable().set(
      createFloats(builder, layer.getWeight().getType().clone({depth, width}),
                   matrix.values, getId(layer.getWeight())));
  layer.setTransposeWeight(false);
}

bool qfuse::holdsFiniteFloats(Value value) {
  Type element = getElementTypeOrSelf(value);
  if (!value.getDefiningOp<ConstantOp>() ||
      !(element.isF32() || element.isF16()))
    return false;
  std::optional floats = readFloats(value);
  return floats && !floats->empty() &&
         llvm::all_of(*floats, [](float x) { return std::isfinite(x); });
}

uint64_t qfuse::hashMatrix(const WeightMatrix &matrix) {
  return llvm::xxh3_64bits(
      ArrayRef(reinterpret_cast<const uint8_t *>(matrix.values.data()),
               matrix.values.size() * sizeof(float)));
}

WeightFormat qfuse::fitScales(WeightFormat format, Value weight) {
  format.hasHalfScales |= getElementTypeOrSelf(weight).isF16();
  return format;
}

RoundedWeight qfuse::getRounded(MatMulOp layer, const WeightMatrix &matrix,
                                WeightFormat format,
                                const FittedWeights &fitted) {
  format = fitScales(format, layer.getWeight());
  if (StringAttr id = getId(layer))
    if (auto found = fitted.layers.find(id.getValue());
        found != fitted.layers.end() &&
        found->second.rounded.format == format &&
        found->second.hash == hashMatrix(matrix))
      return found->second.rounded;
  return roundToNearest(matrix, format);
}

Value qfuse::createCodes(OpBuilder &builder, RankedTensorType type,
                         ArrayRef<int8_t> codes, StringAttr id) {
  // MLIR expects the unused bits of a byte to be clear.
  auto mask = llvm::maskTrailingOnes<uint8_t>(type.getElementTypeBitWidth());
  std::vector<char> bytes(codes.begin(), codes.end());
  for (char &byte : bytes)
    byte &= mask;
  auto constant =
      ConstantOp::create(builder, builder.getUnknownLoc(), type, bytes);
  setIds(constant, id);
  return constant;
}

Value qfuse::createFloats(OpBuilder &builder, RankedTensorType type,
                          ArrayRef<float> floats, StringAttr id) {
  ConstantOp constant =
      createConstant(builder, builder.getUnknownLoc(), type, floats);
  setIds(constant, id);
  return constant;
}

void qfuse::setBlocks(MatMulOp layer, const RoundedWeight &rounded,
                      int64_t depth) {
  OpBuilder builder(layer);
  Value old = layer.getWeight();
  int64_t width = rounded.codes.size() / depth,
          blocks = rounded.scales.size() / width;
  auto floats =
      RankedTensorType::get({depth, width}, getElementTypeOrSelf(old));
  RankedTensorType codes = floats.clone(builder.getIntegerType(
      rounded.format.kind == WeightFormat::Int4 ? 4 : 8));
  Value stored =
      createCodes(builder, codes, rounded.codes, deriveId(old, "_quantized"));
  Value scales = createFloats(builder, floats.clone({blocks, width}),
                              rounded.scales, deriveId(old, "_scale"));
  Value zeroPoints =
      rounded.zeroPoints.empty()
          ? Value()
          : createCodes(builder, codes.clone({blocks, width}),
                        rounded.zeroPoints, deriveId(old, "_zero_point"));
  auto weight = DequantizeBlocksOp::create(
      builder, builder.getUnknownLoc(), floats, stored, scales, zeroPoints,
      /*axis=*/0, rounded.format.blockSize ? rounded.format.blockSize : depth);
  setIds(weight, getId(old));
  layer.getWeightMutable().set(weight);
  layer.setTransposeWeight(false);
}
