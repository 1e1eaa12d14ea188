// Norms, means, picks and plain functions, of which enough is known to compile
// them.

#include "Steps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "qfuse/Conversion/Kernels/Ops.h"
#include "qfuse/Dialect/Constants.h"
#include "llvm/ADT/StringSwitch.h"
#include <cmath>

using namespace mlir;
using namespace qfuse;
using namespace qfuse::kernel;

static RankedTensorType getStaticType(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type && type.hasStaticShape() ? type : RankedTensorType();
}

static Value reshape(ImplicitLocOpBuilder &builder, Value value,
                     ArrayRef<int64_t> shape) {
  auto type = cast<RankedTensorType>(value.getType());
  return type.getShape() == shape
             ? value
             : ReshapeOp::create(builder, type.clone(shape), value);
}

/// The op on scalars for a node that has one input and no attributes.
static StringRef getFunction(StringRef opType) {
  return llvm::StringSwitch<StringRef>(opType)
      .Case("Abs", math::AbsFOp::getOperationName())
      .Case("Erf", math::ErfOp::getOperationName())
      .Case("Exp", math::ExpOp::getOperationName())
      .Case("Neg", arith::NegFOp::getOperationName())
      .Case("Sqrt", math::SqrtOp::getOperationName())
      .Default("");
}

static Value lowerFunction(ImplicitLocOpBuilder &builder, OpaqueOp op) {
  StringRef name = getFunction(op.getOpType());
  Type type = op->getResult(0).getType();
  if (name.empty() || !llvm::equal(op->getOperandTypes(), op->getResultTypes()))
    return {};
  auto map = MapOp::create(builder, type, op->getOperands());
  Block *epilogue = builder.createBlock(&map.getEpilogue(), {},
                                        builder.getF32Type(), op.getLoc());
  Operation *function =
      builder.OpBuilder::create(op.getLoc(), builder.getStringAttr(name),
                                epilogue->getArguments(), builder.getF32Type());
  kernel::YieldOp::create(builder, function->getResults());
  return map.getResult(0);
}

/// A square or a cube.
static Value lowerPower(ImplicitLocOpBuilder &builder, Value x, Value power) {
  std::optional<std::vector<float>> exponents = readFloats(power);
  if (!exponents || exponents->size() != 1 ||
      !llvm::is_contained({2.0F, 3.0F}, exponents->front()))
    return {};
  Value square = MulOp::create(builder, x.getType(), x, x);
  return exponents->front() == 2
             ? square
             : MulOp::create(builder, x.getType(), square, x);
}

static Value lowerPRelu(ImplicitLocOpBuilder &builder, Value x, Value slope) {
  Type type = x.getType();
  FloatAttr zero = builder.getF32FloatAttr(0);
  Value above = ClampOp::create(builder, type, x, zero, nullptr);
  Value below = ClampOp::create(builder, type, x, nullptr, zero);
  return AddOp::create(builder, type, above,
                       MulOp::create(builder, type, below, slope));
}

/// A global pool, whose channels are the last axis that stays.
static Value lowerMean(ImplicitLocOpBuilder &builder, Value input,
                       ArrayRef<bool> isAveraged, RankedTensorType result) {
  RankedTensorType type = getStaticType(input);
  if (std::cmp_not_equal(isAveraged.size(), type.getRank()))
    return {};
  auto order = llvm::to_vector(llvm::seq(type.getRank()));
  std::ranges::sort(order, {}, [&](int64_t axis) {
    return std::pair(isAveraged[axis], axis);
  });
  size_t averaged = llvm::count(isAveraged, true);
  SmallVector<int64_t> shape = applyPermutation(type.getShape(), order);
  ArrayRef<int64_t> kept = ArrayRef(shape).drop_back(averaged);
  if (type.getNumElements() == 0 ||
      llvm::product_of(kept) != result.getNumElements())
    return {};
  if (!llvm::is_sorted(order))
    input = TransposeOp::create(builder, type.clone(shape), input, order);

  int64_t means = result.getNumElements(),
          channels = kept.empty() ? 1 : kept.back(),
          width = averaged > 1 ? shape.back() : 1;
  input = reshape(builder, input,
                  {means / channels, channels,
                   type.getNumElements() / means / width, width});
  Value pooled = GlobalAvgPoolOp::create(
      builder, type.clone({means / channels, channels, 1, 1}), input);
  return reshape(builder, pooled, result.getShape());
}

/// Mixes the two neighbours of each position along `axis`.
static Value interpolate(ImplicitLocOpBuilder &builder, Value input,
                         unsigned axis, ArrayRef<float> positions) {
  RankedTensorType type = getStaticType(input);
  SmallVector<int64_t> shape(type.getShape()), along(type.getRank(), 1);
  shape[axis] = along[axis] = positions.size();
  SmallVector<int64_t> below, above;
  SmallVector<float> fractions;
  for (float position : positions) {
    if (std::isnan(position) || position < 0 ||
        position > type.getDimSize(axis) - 1.0)
      return {};
    below.push_back(std::floor(position));
    above.push_back(std::ceil(position));
    fractions.push_back(position - below.back());
  }
  type = type.clone(shape);
  auto gather = [&](ArrayRef<int64_t> indices) -> Value {
    SmallVector<Attribute> lists(shape.size(),
                                 builder.getDenseI64ArrayAttr({}));
    lists[axis] = builder.getDenseI64ArrayAttr(indices);
    return GatherOp::create(builder, type, input, builder.getArrayAttr(lists));
  };
  Value low = gather(below), high = gather(above);
  Value weights =
      createConstant(builder, builder.getLoc(), type.clone(along), fractions);
  Value step = SubOp::create(builder, type, high, low);
  return AddOp::create(builder, type, low,
                       MulOp::create(builder, type, step, weights));
}

static Value lowerResize(ImplicitLocOpBuilder &builder, Value value,
                         ArrayAttr positions, RankedTensorType result) {
  if (std::cmp_not_equal(positions.size(), getStaticType(value).getRank()))
    return {};
  for (auto [axis, entry] : llvm::enumerate(positions))
    if (auto list = dyn_cast<DenseF32ArrayAttr>(entry);
        value && list && !list.empty())
      value = interpolate(builder, value, axis, list);
  return value && value.getType() == result ? value : Value();
}

static Value lowerNorm(ImplicitLocOpBuilder &builder, OpaqueOp op,
                       NormAttr norm) {
  Value input = op->getOperand(0);
  RankedTensorType type = getStaticType(input);
  if (op->getNumOperands() > 3 || type != op->getResult(0).getType() ||
      norm.getFirst() > norm.getLast() || norm.getLast() >= type.getRank())
    return {};
  if (auto codes = input.getDefiningOp<DequantizeOp>();
      codes && Grid::of(codes.getInput()).isPerTensor())
    input = codes.getInput();

  ArrayRef<int64_t> shape = type.getShape();
  unsigned axis = norm.getFirst();
  SmallVector<int64_t> merged(shape.take_front(axis));
  merged.push_back(
      llvm::product_of(shape.slice(axis, norm.getLast() + 1 - axis)));
  llvm::append_range(merged, shape.drop_front(norm.getLast() + 1));

  auto kernel = NormalizeOp::create(
      builder, type.clone(merged), reshape(builder, input, merged),
      builder.getAttr<NormAttr>(norm.getKind(), axis, axis, norm.getEpsilon()),
      ValueRange());
  Block *epilogue = builder.createBlock(&kernel.getEpilogue(), {},
                                        builder.getF32Type(), op.getLoc());
  kernel::YieldOp::create(builder, epilogue->getArguments());

  builder.setInsertionPoint(op);
  Value result = reshape(builder, kernel.getResult(0), shape);
  if (op->getNumOperands() > 1)
    result = MulOp::create(builder, type, result, op->getOperand(1));
  if (op->getNumOperands() > 2)
    result = AddOp::create(builder, type, result, op->getOperand(2));
  return result;
}

static Value lower(OpaqueOp op) {
  if (op->getNumOperands() == 0)
    return {};
  Value x = op->getOperand(0);
  RankedTensorType from = getStaticType(x),
                   to = getStaticType(op->getResult(0));
  if (!from || !to || !isa<FloatType>(from.getElementType()) ||
      from.getElementType() != to.getElementType())
    return {};
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  if (auto norm = op->getAttrOfType<NormAttr>(QFuseDialect::normAttrName))
    return lowerNorm(builder, op, norm);
  if (auto axes = op->getAttrOfType<DenseBoolArrayAttr>("averages"))
    return lowerMean(builder, x, axes, to);
  if (auto positions = op->getAttrOfType<ArrayAttr>("positions"))
    return lowerResize(builder, x, positions, to);
  if (from != to || !to.getElementType().isF32())
    return {};
  if (op.getOpType() == "Pow" && op->getNumOperands() == 2)
    return lowerPower(builder, x, op->getOperand(1));
  if (op.getOpType() == "PRelu" && op->getNumOperands() == 2)
    return lowerPRelu(builder, x, op->getOperand(1));
  return lowerFunction(builder, op);
}

/// DepthToSpace and SpaceToDepth are each a transpose of six axes.
static Value moveBlocks(ImplicitLocOpBuilder &builder, PickOp op, Value input,
                        RankedTensorType from, RankedTensorType to) {
  bool toDepth = op.getOpType() == "SpaceToDepth";
  auto mode = op->getAttrOfType<StringAttr>("mode");
  if (from.getRank() != 4 || to.getRank() != 4 || from.getNumElements() == 0 ||
      from.getNumElements() != to.getNumElements() || (!toDepth && !mode) ||
      (mode && mode != "CRD" && mode != "DCR"))
    return {};
  ArrayRef<int64_t> wide = (toDepth ? from : to).getShape(),
                    deep = (toDepth ? to : from).getShape();
  int64_t n = wide[0], c = wide[1], h = deep[2], w = deep[3], b = wide[2] / h;
  using Axes = SmallVector<int64_t>;
  bool isCrd = mode && mode == "CRD";
  auto [shape, order] =
      toDepth
          ? std::pair(Axes{n, c, h, b, w, b},
                      isCrd ? Axes{0, 1, 3, 5, 2, 4} : Axes{0, 3, 5, 1, 2, 4})
      : isCrd ? std::pair(Axes{n, c, b, b, h, w}, Axes{0, 1, 4, 2, 5, 3})
              : std::pair(Axes{n, b, b, c, h, w}, Axes{0, 3, 4, 1, 5, 2});
  if (llvm::product_of(shape) != from.getNumElements())
    return {};
  Value moved =
      TransposeOp::create(builder, to.clone(applyPermutation(shape, order)),
                          reshape(builder, input, shape), order);
  return reshape(builder, moved, to.getShape());
}

static Value lower(PickOp op) {
  SmallVector<OpOperand *> data = op.getDataOperands();
  RankedTensorType from = getStaticType(data.front()->get()),
                   to = getStaticType(op->getResult(0));
  if (data.size() != 1 || !from || !to)
    return {};
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  Value result = data.front()->get();
  if (op.getOpType() == "Reshape" &&
      from.getNumElements() == to.getNumElements())
    return ReshapeOp::create(builder, to, result);
  if (op.getOpType() == "GlobalMaxPool" && from.getRank() > 2 &&
      from.getNumElements() > 0)
    return qfuse::MaxPoolOp::create(
        builder, to, result,
        WindowAttr::get(op.getContext(), from.getShape().drop_front(2), {}, {},
                        {}, WindowMode::Floor));
  if (Grid grid = Grid::of(to);
      (!grid || grid.isPerTensor()) &&
      (op.getOpType() == "DepthToSpace" || op.getOpType() == "SpaceToDepth"))
    return moveBlocks(builder, op, result, from, to);

  SmallVector<int64_t> shape, keptAxes;
  SmallVector<Attribute> lists;
  for (auto [axis, extent] : llvm::enumerate(from.getShape())) {
    ArrayRef<int64_t> indices = op.getSourceIndices(axis);
    std::optional<unsigned> kept = op.getResultAxis(axis);
    if ((indices.empty() && !kept) || llvm::any_of(indices, [&](int64_t index) {
          return index < 0 || index >= extent;
        }))
      return {};
    if (kept)
      keptAxes.push_back(*kept);
    shape.push_back(indices.empty() ? extent : indices.size());
    lists.push_back(builder.getDenseI64ArrayAttr(indices));
  }
  if (!llvm::is_sorted(keptAxes) ||
      llvm::product_of(shape) != to.getNumElements())
    return {};
  if (Grid grid = Grid::of(to);
      grid && !grid.isPerTensor() && to.getShape() != ArrayRef(shape))
    return {};
  result = GatherOp::create(builder, to.clone(shape), result,
                            builder.getArrayAttr(lists));
  return reshape(builder, result, to.getShape());
}

LogicalResult kernel::lowerForeignNodes(Block &body) {
  for (Operation &op : llvm::make_early_inc_range(body)) {
    if (!isa<OpaqueOp, PickOp>(op))
      continue;
    Value result = op.getNumResults() != 1 ? Value()
                   : isa<PickOp>(op)       ? lower(cast<PickOp>(op))
                                           : lower(cast<OpaqueOp>(op));
    if (!result)
      return refuse(&op) << "no kernel computes "
                         << op.getAttrOfType<StringAttr>("op_type").getValue()
                         << (isa<PickOp>(op) ? " in this form" : "");
    op.getResult(0).replaceAllUsesWith(result);
    op.erase();
  }
  return success();
}
