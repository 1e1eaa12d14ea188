// FP8 values that are held as f32.

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "qfuse/Kernel/IR/Ops.h"

using namespace mlir;
using namespace qfuse;

Type kernel::getFloat8Type(Operation *layer, unsigned operand) {
  auto types = layer->getAttrOfType<ArrayAttr>(float8AttrName);
  auto type = types && operand < types.size()
                  ? dyn_cast<TypeAttr>(types[operand])
                  : nullptr;
  return type && isa<Float8E4M3FNType, Float8E5M2Type>(type.getValue())
             ? type.getValue()
             : nullptr;
}

Value kernel::RoundFloat8Op::expand(ImplicitLocOpBuilder &builder, Value value,
                                    Type format) {
  const llvm::fltSemantics &semantics =
      cast<FloatType>(format).getFloatSemantics();
  auto getFloat = [&](float number) -> Value {
    return arith::ConstantOp::create(builder, builder.getF32FloatAttr(number));
  };
  auto getInt = [&](int32_t number) -> Value {
    return arith::ConstantIntOp::create(builder, number, 32);
  };
  float largest = APFloat::getLargest(semantics).convertToFloat();
  Value size = arith::MinNumFOp::create(
      builder, math::AbsFOp::create(builder, value), getFloat(largest));

  // Adding a power of two that is so many binades larger leaves the sum just
  // the bits of the format. Subnormals have the step of the least binade.
  constexpr int32_t mantissaBits = 23, exponentMask = 0xFF << mantissaBits;
  int32_t dropped = mantissaBits + 1 - APFloat::semanticsPrecision(semantics);
  Value normal = arith::MaxNumFOp::create(
      builder, size,
      getFloat(APFloat::getSmallestNormalized(semantics).convertToFloat()));
  Value binade = arith::AndIOp::create(
      builder, arith::BitcastOp::create(builder, builder.getI32Type(), normal),
      getInt(exponentMask));
  Value pivot = arith::BitcastOp::create(
      builder, builder.getF32Type(),
      arith::AddIOp::create(builder, binade, getInt(dropped << mantissaBits)));
  Value rounded = arith::SubFOp::create(
      builder, arith::AddFOp::create(builder, size, pivot), pivot);
  return math::CopySignOp::create(builder, rounded, value);
}
