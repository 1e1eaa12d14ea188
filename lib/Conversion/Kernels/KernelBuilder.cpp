// The pointwise part of a kernel, and its assembly.

#include "KernelBuilder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Dialect/Constants.h"
#include "llvm/ADT/TypeSwitch.h"

#include <bit>

using namespace mlir;
using namespace qfuse;
using namespace qfuse::kernel;
using numerics::Quantizer;

static ArrayRef<int64_t> getShape(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getShape();
}

KernelBuilder::KernelBuilder(Operation *unit)
    : unit(unit), outside(unit->getLoc(), unit),
      inside(unit->getLoc(), unit->getContext()) {
  inside.createBlock(&epilogue);
}

Value KernelBuilder::getOuter(Value value) const {
  auto group = dyn_cast<SupergroupOp>(unit);
  if (!group)
    return value;
  auto argument = dyn_cast<BlockArgument>(value);
  return argument ? group.getOperand(argument.getArgNumber()) : Value();
}

Value KernelBuilder::getOuterCodes(Value value) const {
  auto dequantize = value.getDefiningOp<DequantizeOp>();
  if (!dequantize || dequantize->getParentOp() != unit)
    return {};
  return getOuter(dequantize.getInput());
}

bool KernelBuilder::isFromOutside(Value value) const {
  return isConstant(value) || getOuter(value) || getOuterCodes(value);
}

Value KernelBuilder::getOuterFloats(Value value) {
  if (Value outer = getOuter(value);
      outer && outer.getDefiningOp<ConstantOp>() &&
      cast<ShapedType>(outer.getType()).getElementType().isF32())
    return outer;
  if (std::optional<std::vector<float>> floats = readFloats(value))
    return createConstant(outside, value.getLoc(), value.getType(), *floats);
  Value codes = getOuterCodes(value);
  if (!codes)
    return getOuter(value);
  KernelBuilder builder(DequantizeOp::create(outside, value.getType(), codes));
  return succeeded(builder.build()) ? unit->getPrevNode()->getResult(0)
                                    : Value();
}

Value KernelBuilder::addExtraInput(Value tensor) {
  extras.push_back(tensor);
  return epilogue.addArgument(getScalarType(tensor.getType()), tensor.getLoc());
}

template <typename T>
Value KernelBuilder::getConstant(ArrayRef<T> values, ArrayRef<int64_t> shape) {
  Type scalar = std::is_same_v<T, float> ? Type(inside.getF32Type())
                                         : Type(inside.getI32Type());
  auto isFirst = [&](T value) {
    return std::bit_cast<int32_t>(value) == std::bit_cast<int32_t>(values[0]);
  };
  if (llvm::all_of(values, isFirst)) {
    if constexpr (std::is_same_v<T, float>)
      return arith::ConstantOp::create(inside,
                                       inside.getF32FloatAttr(values[0]));
    else
      return arith::ConstantIntOp::create(inside, values[0], 32);
  }
  ArrayRef bytes(reinterpret_cast<const char *>(values.data()),
                 values.size() * sizeof(T));
  return addExtraInput(
      ConstantOp::create(outside, RankedTensorType::get(shape, scalar), bytes));
}

template Value KernelBuilder::getConstant(ArrayRef<float>, ArrayRef<int64_t>);
template Value KernelBuilder::getConstant(ArrayRef<int32_t>, ArrayRef<int64_t>);

SmallVector<int64_t> KernelBuilder::getShapeAlong(Value tensor, unsigned axis,
                                                  int64_t count) {
  SmallVector<int64_t> shape(getShape(tensor).drop_front(axis).size(), 1);
  if (!shape.empty())
    shape.front() = count;
  return shape;
}

Value KernelBuilder::getElement(Value value) {
  if (Value element = elements.lookup(value))
    return element;
  Value element;
  if (auto floats = readFloats(value))
    element = getConstant<float>(*floats, getShape(value));
  else if (auto codes = readCodes(value))
    element = getConstant<int32_t>(*codes, getShape(value));
  else if (auto whole = readIntegers(getOuter(value));
           whole && llvm::all_equal(*whole))
    element = arith::ConstantOp::create(
        inside,
        inside.getIntegerAttr(
            getScalarType(value.getType()),
            APInt(getScalarType(value.getType()).getIntOrFloatBitWidth(),
                  whole->front(), true, true)));
  else
    element = addExtraInput(getOuter(value));
  return elements[value] = element;
}

Value KernelBuilder::getFloat8Scale(Operation *cast) {
  auto axis = cast->getAttrOfType<IntegerAttr>("axis");
  return axis ? getChannelElement(cast->getOperand(1), cast->getResult(0),
                                  axis.getInt())
              : getElement(cast->getOperand(1));
}

Value KernelBuilder::getChannelElement(Value vector, Value tensor,
                                       unsigned axis) {
  auto type = cast<RankedTensorType>(vector.getType());
  auto shape = getShapeAlong(tensor, axis, type.getNumElements());
  if (auto floats = readFloats(vector))
    return getConstant<float>(*floats, shape);
  Value floats = getOuterFloats(vector);
  return addExtraInput(ReshapeOp::create(outside, type.clone(shape), floats));
}

/// One field of each channel's quantizer.
template <typename T, typename Field>
static SmallVector<T> collect(Grid grid, Field Quantizer::*field) {
  return llvm::map_to_vector(grid.getChannels(), [&](const Quantizer &channel) {
    return static_cast<T>(channel.*field);
  });
}

Value KernelBuilder::quantize(Value real, Value codes) {
  Grid grid = Grid::of(codes);
  auto shape =
      getShapeAlong(codes, grid.getAxis().value_or(0), grid.getNumChannels());
  SmallVector<float> scales = collect<float>(grid, &Quantizer::scale);
  Value steps;
  // A layer's sum already rounds differently from ONNX's, so behind one a
  // product may stand in for the much slower division.
  auto group = dyn_cast<SupergroupOp>(unit);
  auto isInvertible = [](float scale) { return std::isnormal(1 / scale); };
  if (group && group.getLayer() && llvm::all_of(scales, isInvertible)) {
    for (float &scale : scales)
      scale = 1 / scale;
    steps =
        arith::MulFOp::create(inside, real, getConstant<float>(scales, shape));
  } else {
    steps =
        arith::DivFOp::create(inside, real, getConstant<float>(scales, shape));
  }
  Value zeroPoint = getConstant<int32_t>(
      collect<int32_t>(grid, &Quantizer::zeroPoint), shape);
  return RoundOp::create(inside, steps, zeroPoint, grid.getStorage().getMin(),
                         grid.getStorage().getMax());
}

Value KernelBuilder::dequantize(Value code, Value codes) {
  Grid grid = Grid::of(codes);
  auto shape =
      getShapeAlong(codes, grid.getAxis().value_or(0), grid.getNumChannels());
  Value steps = inside.createOrFold<arith::SubIOp>(
      code, getConstant<int32_t>(collect<int32_t>(grid, &Quantizer::zeroPoint),
                                 shape));
  steps = arith::SIToFPOp::create(inside, inside.getF32Type(), steps);
  return arith::MulFOp::create(
      inside, steps,
      getConstant<float>(collect<float>(grid, &Quantizer::scale), shape));
}

LogicalResult KernelBuilder::addComputedBatchNorm(BatchNormOp norm) {
  if (!llvm::all_of(norm->getOperands().drop_front(),
                    [&](Value vector) { return isFromOutside(vector); }))
    return refuse(norm) << "its supergroup computes its statistics";
  auto along = [&](Value vector) { return getChannelElement(vector, norm); };
  Value input = getElement(norm.getInput());
  Value centred = arith::SubFOp::create(inside, input, along(norm.getMean()));
  Value epsilon = getConstant<float>(norm.getEpsilon().convertToFloat(), {});
  Value deviation = math::SqrtOp::create(
      inside,
      arith::AddFOp::create(inside, along(norm.getVariance()), epsilon));
  Value factor =
      arith::DivFOp::create(inside, along(norm.getGamma()), deviation);
  Value result =
      math::FmaOp::create(inside, centred, factor, along(norm.getBeta()));
  elements[norm] = result;
  return success();
}

LogicalResult KernelBuilder::addBatchNorm(BatchNormOp norm) {
  auto gamma = readFloats(norm.getGamma()), beta = readFloats(norm.getBeta());
  auto mean = readFloats(norm.getMean());
  auto variance = readFloats(norm.getVariance());
  if (!gamma || !beta || !mean || !variance)
    return addComputedBatchNorm(norm);
  SmallVector<float> factors, offsets;
  for (auto [g, b, m, v] : llvm::zip_equal(*gamma, *beta, *mean, *variance)) {
    double factor = g / std::sqrt(v + norm.getEpsilon().convertToDouble());
    factors.push_back(factor);
    offsets.push_back(b - m * factor);
  }
  auto shape = getShapeAlong(norm.getInput(), 1, factors.size());
  Value input = getElement(norm.getInput());
  Value factor = getConstant<float>(factors, shape);
  Value offset = getConstant<float>(offsets, shape);
  elements[norm] = math::FmaOp::create(inside, input, factor, offset);
  return success();
}

/// Limits `code` to the bounds of `clamp`, which runs on codes.
static Value clampCode(ImplicitLocOpBuilder &builder, Value code,
                       ClampOp clamp) {
  Quantizer quantizer = Grid::of(clamp.getResult()).getChannel();
  auto getBound = [&](float bound) -> Value {
    return arith::ConstantIntOp::create(builder, quantizer.quantize(bound), 32);
  };
  if (clamp.getMin())
    code =
        arith::MaxSIOp::create(builder, code, getBound(clamp.getBounds().low));
  if (clamp.getMax())
    code =
        arith::MinSIOp::create(builder, code, getBound(clamp.getBounds().high));
  return code;
}

LogicalResult KernelBuilder::add(Operation *op) {
  auto define = [&](Value element) {
    elements[op->getResult(0)] = element;
    return success();
  };
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case([&](WeightedOpInterface layer) { return addLayer(layer); })
      .Case([&](qfuse::MaxPoolOp pool) { return addMaxPool(pool); })
      .Case<AvgPoolOp, GlobalAvgPoolOp>(
          [&](Operation *pool) { return addAveragePool(pool); })
      .Case([&](BatchNormOp norm) { return addBatchNorm(norm); })
      .Case([&](QuantizeOp cast) {
        return define(quantize(getElement(cast.getInput()), cast));
      })
      .Case([&](DequantizeOp cast) {
        return define(dequantize(getElement(cast.getInput()), cast.getInput()));
      })
      .Case([&](QuantizeFloat8Op cast) {
        Value steps = arith::DivFOp::create(
            inside, getElement(cast->getOperand(0)), getFloat8Scale(cast));
        return define(
            RoundFloat8Op::create(inside, steps, getFloat8Type(op, 0)));
      })
      .Case([&](DequantizeFloat8Op cast) {
        return define(arith::MulFOp::create(
            inside, getElement(cast->getOperand(0)), getFloat8Scale(cast)));
      })
      .Case([&](ReinterpretOp cast) {
        return define(getElement(cast.getInput()));
      })
      .Case([&](PointwiseOpInterface pointwise) {
        auto operands = llvm::map_to_vector(
            op->getOperands(), [&](Value value) { return getElement(value); });
        auto clamp = dyn_cast<ClampOp>(op);
        return define(clamp && Grid::of(clamp.getResult())
                          ? clampCode(inside, operands.front(), clamp)
                          : pointwise.buildElement(inside, operands));
      })
      .Default([](Operation *op) -> LogicalResult {
        return refuse(op) << "no kernel computes "
                          << op->getName().stripDialect()
                          << (isa<SupergroupOp>(op->getParentOp())
                                  ? " inside a supergroup"
                                  : "");
      });
}

FailureOr<Value> KernelBuilder::reduce(Operation *op, Value input,
                                       Create create) {
  if (createKernel)
    return refuse(op) << "its supergroup already holds a layer or a pool";
  if (getShape(op->getResult(0)) != getShape(unit->getResult(0)))
    return refuse(op) << "its supergroup broadcasts its result";
  createKernel = std::move(create);
  return Value(epilogue.insertArgument(0U, getScalarType(input.getType()),
                                       op->getLoc()));
}

/// Whether only reductions read the result of `op`. They take the codes behind
/// a dequantize, which then needs no scalars.
static bool onlyFeedsReductions(Operation *op) {
  return isa<DequantizeOp>(op) &&
         llvm::all_of(op->getUses(), [](OpOperand &use) {
           return use.getOperandNumber() < 2 &&
                  isa<WeightedOpInterface, qfuse::MaxPoolOp, AvgPoolOp,
                      GlobalAvgPoolOp>(use.getOwner());
         });
}

LogicalResult KernelBuilder::build() {
  if (failed(verifyCompatibleShapes(unit->getResultTypes())))
    return refuse(unit) << "the results of its supergroup differ in shape";

  ValueRange results = unit->getResults();
  if (auto group = dyn_cast<SupergroupOp>(unit)) {
    results = group.getBody()->getTerminator()->getOperands();
    for (Operation &op : group.getBody()->without_terminator()) {
      if (absorbed.contains(&op) || onlyFeedsReductions(&op) ||
          (op.getNumResults() == 1 && isConstant(op.getResult(0))))
        continue;
      inside.setLoc(op.getLoc());
      if (failed(add(&op)))
        return failure();
    }
  } else if (failed(add(unit))) {
    return failure();
  }
  kernel::YieldOp::create(inside,
                          llvm::map_to_vector(results, [&](Value value) {
                            return getElement(value);
                          }));
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(epilogue.front())))
    if (isOpTriviallyDead(&op))
      op.erase();

  KernelOpInterface kernel =
      createKernel ? createKernel(unit->getResultTypes(), extras)
                   : MapOp::create(outside, unit->getResultTypes(), extras);
  kernel.getEpilogue().takeBody(epilogue);
  unit->replaceAllUsesWith(kernel->getResults());
  unit->erase();
  return success();
}
