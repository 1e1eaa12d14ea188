// No kernel loads 4-bit integers or 8-bit floats, so none of them may be left.

#include "LowPrecision.h"

#include "Expression.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Dialect/LowPrecision.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::raising;

/// Rounds f32 values to those of `type`, ties to even, and saturates.
static Expr roundToFloat8(const Expr &x, FloatType type) {
  const llvm::fltSemantics &format = type.getFloatSemantics();
  int precision = APFloat::semanticsPrecision(format);
  double largest = APFloat::getLargest(format).convertToDouble(),
         leastNormal = APFloat::getSmallestNormalized(format).convertToDouble(),
         leastStep = APFloat::getSmallest(format).convertToDouble();
  Expr within = x.clamp(-largest, largest);
  // Veltkamp's splitting keeps the leading bits of a float. Its product is
  // written as a sum, so that fusing a multiply and an add cannot change it.
  int dropped = std::numeric_limits<float>::digits - precision;
  Expr spread = within * std::ldexp(1.0, dropped) + within;
  Expr normal = spread - (spread - within);
  Expr subnormal =
      (within * (1 / leastStep)).apply(MathKind::Round) * leastStep;
  return (within.apply(MathKind::Abs) < leastNormal).select(subnormal, normal);
}

/// Null unless `op` reads a quantize of static shape.
static Value expandPair(ImplicitLocOpBuilder &builder, DequantizeFloat8Op op) {
  auto quantize = op.getInput().getDefiningOp<QuantizeFloat8Op>();
  if (!quantize || !quantize.getInput().getType().hasStaticShape() ||
      quantize.getInput().getType().getShape() != op.getType().getShape())
    return {};
  auto getScale = [&](auto cast) {
    Expr scale = Expr(builder, cast.getScale()).cast(builder.getF32Type());
    return cast.getAxis() ? scale.along(*cast.getAxis(), op.getType().getRank())
                          : scale;
  };
  Expr input = Expr(builder, quantize.getInput()).cast(builder.getF32Type());
  Expr codes =
      roundToFloat8(input / getScale(quantize),
                    cast<FloatType>(quantize.getType().getElementType()));
  return (codes * getScale(op)).cast(op.getType().getElementType()).get();
}

void raising::expandLowPrecision(Block &body, UnraisedNodes &unraised) {
  for (Operation &op : llvm::make_early_inc_range(body)) {
    if (!isLowPrecisionDequantize(&op))
      continue;
    ImplicitLocOpBuilder builder(op.getLoc(), &op);
    auto type = cast<TensorType>(op.getResult(0).getType());
    Value floats;
    if (std::optional weight =
            type.hasStaticShape() ? readLowPrecision(&op) : std::nullopt)
      floats = createConstant(builder, op.getLoc(), type, *weight);
    else if (auto pair = dyn_cast<DequantizeFloat8Op>(op);
             pair && type.hasStaticShape())
      floats = expandPair(builder, pair);
    if (!floats) {
      unraised[&op] = "no kernel dequantizes blocks or FP8, unless they are "
                      "constant or come straight from a quantizer of static "
                      "shape";
      continue;
    }
    op.getResult(0).replaceAllUsesWith(floats);
    op.erase();
  }
}
