// Kernels for reductions, norms and indexing.

#include "Kernel/Transforms/GenericBuilder.h"
#include "Steps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Dialect/Constants.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::kernel;
using enum MathKind;
using Values = GenericBuilder::Values;

static ArrayRef<int64_t> getShape(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getShape();
}

/// Gives `kernel` an epilogue that leaves its float reduction as it is.
static Value passOn(Operation *kernel) {
  ImplicitLocOpBuilder builder(kernel->getLoc(), kernel->getContext());
  Block *epilogue = builder.createBlock(&kernel->getRegion(0), {},
                                        builder.getF32Type(), kernel->getLoc());
  kernel::YieldOp::create(builder, epilogue->getArguments());
  return kernel->getResult(0);
}

static Value convert(GenericBuilder &builder, Value scalar, Type from,
                     Type to) {
  return MathOp::buildScalar(builder, Cast, scalar, from, to);
}

static Value lower(qfuse::NormalizeOp op) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  NormAttr norm = op.getNorm();
  ArrayRef<int64_t> shape = op.getType().getShape();
  unsigned axis = norm.getFirst();
  SmallVector<int64_t> merged(shape.take_front(axis));
  merged.push_back(
      llvm::product_of(shape.slice(axis, norm.getLast() + 1 - axis)));
  llvm::append_range(merged, shape.drop_front(norm.getLast() + 1));
  Value input = op.getInput();
  if (auto codes = input.getDefiningOp<DequantizeOp>();
      codes && Grid::of(codes.getInput()).isPerTensor() &&
      Grid::of(codes.getInput()).getStorage().bits == 8)
    input = codes.getInput();
  Value result = passOn(kernel::NormalizeOp::create(
      builder, op.getType().clone(merged), reshape(builder, input, merged),
      builder.getAttr<NormAttr>(norm.getKind(), axis, axis, norm.getEpsilon()),
      ValueRange()));
  return reshape(builder, result, shape);
}

/// A sum or mean of floats is a global pool, whose channels are the last axis
/// that stays.
static Value lowerToPool(ReduceOp op) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  Value input = op.getInput();
  RankedTensorType type = op.getInput().getType();
  auto order = llvm::to_vector(llvm::seq(type.getRank()));
  std::ranges::sort(order, {}, [&](int64_t axis) {
    return std::pair(llvm::is_contained(op.getAxes(), axis), axis);
  });
  SmallVector<int64_t> shape = applyPermutation(type.getShape(), order);
  ArrayRef<int64_t> kept = ArrayRef(shape).drop_back(op.getAxes().size());
  if (!llvm::is_sorted(order))
    input = TransposeOp::create(builder, type.clone(shape), input, order);

  int64_t results = op.getType().getNumElements(),
          channels = kept.empty() ? 1 : kept.back(),
          width = op.getAxes().size() > 1 ? shape.back() : 1,
          height = type.getNumElements() / results / width;
  input =
      reshape(builder, input, {results / channels, channels, height, width});
  Type pooled = type.clone({results / channels, channels, 1, 1});
  Value result = op.getKind() == ReduceKind::Mean
                     ? GlobalAvgPoolOp::create(builder, pooled, input)
                     : passOn(SumPoolOp::create(
                           builder, pooled, input,
                           WindowAttr::get(op.getContext(), {height, width}, {},
                                           {}, {}, WindowMode::Floor),
                           ValueRange()));
  return reshape(builder, result, op.getType().getShape());
}

/// Whether `a` is larger than `b`, with NaN as the largest. The result is 0
/// or 1.
static Value isLarger(GenericBuilder &builder, Value a, Value b, Type element) {
  Value larger = builder.apply(Less, {b, a}, element);
  if (!isa<FloatType>(element))
    return larger;
  Value onlyFirstIsNan =
      builder.apply(Less, {builder.apply(Equal, {a, a}, element),
                           builder.apply(Equal, {b, b}, element)});
  return builder.apply(Or, {larger, onlyFirstIsNan});
}

static Value lower(ReduceOp op) {
  ReduceKind kind = op.getKind();
  Type element = op.getInput().getType().getElementType();
  bool sums = kind == ReduceKind::Sum || kind == ReduceKind::Mean;
  if (sums && element.isF32() && op.getType().hasStaticShape())
    return lowerToPool(op);
  auto extents = llvm::map_to_vector(op.getAxes(), [&](int64_t axis) {
    return getShape(op.getInput())[axis];
  });
  return GenericBuilder::build(op, op.getType(), [&](GenericBuilder &builder) {
    Values index = builder.getIndex();
    Value first = builder.read(op.getInput(), index);
    auto readAt = [&](ValueRange inner) {
      for (auto [axis, at] : llvm::zip_equal(op.getAxes(), inner))
        index[axis] = at;
      return builder.read(op.getInput(), index);
    };
    auto number = [&](int64_t value) {
      return convert(builder, builder.getInt(value), builder.getI32Type(),
                     element);
    };
    if (op.givesIndex()) {
      bool isMax = kind == ReduceKind::ArgMax || kind == ReduceKind::LastArgMax,
           isLast = kind >= ReduceKind::LastArgMax;
      Value found = builder.loop(
          extents, {first, builder.getInt(0)},
          [&](ValueRange inner, ValueRange best) -> Values {
            // The first extreme stays unless it is beaten, and the last goes
            // unless it wins.
            Values next{readAt(inner), inner.front()}, old(best);
            Values &winner = isLast ? old : next, &other = isLast ? next : old;
            Value wins = isMax
                             ? isLarger(builder, winner[0], other[0], element)
                             : isLarger(builder, other[0], winner[0], element);
            return {builder.apply(Select, {wins, winner[0], other[0]}, element),
                    builder.apply(Select, {wins, winner[1], other[1]})};
          })[1];
      return convert(builder, found, builder.getI32Type(),
                     builder.getI64Type());
    }
    MathKind step = sums                          ? Add
                    : kind == ReduceKind::Product ? Mul
                    : kind == ReduceKind::Max     ? Max
                                                  : Min;
    Value total = builder.loop(
        extents, step == Max || step == Min ? first : number(step == Mul),
        [&](ValueRange inner, ValueRange sofar) -> Values {
          return {builder.apply(step, {sofar[0], readAt(inner)}, element)};
        })[0];
    return kind == ReduceKind::Mean
               ? builder.apply(Div, {total, number(llvm::product_of(extents))},
                               element)
               : total;
  });
}

static Value lower(CumSumOp op) {
  Type element = op.getType().getElementType();
  return GenericBuilder::build(op, op.getType(), [&](GenericBuilder &builder) {
    Values index = builder.getIndex();
    Value own = index[op.getAxis()],
          zero = convert(builder, builder.getInt(0), builder.getI32Type(),
                         element);
    return builder.loop(
        op.getType().getDimSize(op.getAxis()), zero,
        [&](ValueRange inner, ValueRange sum) -> Values {
          Value at = index[op.getAxis()] = inner[0];
          Value counts = builder.apply(op.getExclusive() ? Less : LessEqual,
                                       op.getReverse() ? Values{own, at}
                                                       : Values{at, own});
          Value more = builder.apply(
              Add, {sum[0], builder.read(op.getInput(), index)}, element);
          return {builder.apply(Select, {counts, more, sum[0]}, element)};
        })[0];
  });
}

/// Each element counts those that come before it, which gives its rank. Each
/// result then looks for its rank.
static Value lower(TopKOp op) {
  RankedTensorType type = op.getInput().getType();
  Type element = type.getElementType(),
       i32 = IntegerType::get(op.getContext(), 32);
  int64_t axis = op.getAxis(), extent = type.getDimSize(axis);
  Value ranks =
      GenericBuilder::build(op, type.clone(i32), [&](GenericBuilder &builder) {
        Values index = builder.getIndex();
        Value position = index[axis], own = builder.read(op.getInput(), index);
        return builder.loop(
            extent, builder.getInt(0),
            [&](ValueRange inner, ValueRange count) -> Values {
              index[axis] = inner[0];
              Value other = builder.read(op.getInput(), index);
              Value wins = isLarger(builder, other, own, element),
                    loses = isLarger(builder, own, other, element);
              if (op.getSmallest())
                std::swap(wins, loses);
              Value isEarlier = builder.apply(Less, {inner[0], position});
              Value isBefore = builder.apply(
                  Or, {wins, builder.apply(Less, {loses, isEarlier})});
              return {builder.apply(Add, {count[0], isBefore})};
            })[0];
      });
  return GenericBuilder::build(op, op.getType(), [&](GenericBuilder &builder) {
    Values index = builder.getIndex();
    Value wanted = index[axis];
    Value found = builder.loop(
        extent, builder.getInt(0),
        [&](ValueRange inner, ValueRange sofar) -> Values {
          index[axis] = inner[0];
          Value isIt =
              builder.apply(Equal, {builder.read(ranks, index), wanted});
          return {builder.apply(Select, {isIt, inner[0], sofar[0]})};
        })[0];
    return convert(builder, found, i32, builder.getI64Type());
  });
}

/// The constant `indices`, if they vary along no other axis of a result of
/// `rank` axes than `axis`. They are moved into `[0, extent)`.
static std::optional<std::vector<int64_t>>
readList(Value indices, int64_t axis, int64_t rank, int64_t extent) {
  ArrayRef<int64_t> shape = getShape(indices);
  int64_t own = axis - (rank - std::ssize(shape));
  if (llvm::product_of(shape) != (own < 0 ? 1 : shape[own]))
    return std::nullopt;
  std::optional<std::vector<int64_t>> list = readIntegers(indices);
  if (list)
    for (int64_t &index : *list)
      index = std::clamp<int64_t>(index < 0 ? index + extent : index, 0,
                                  extent - 1);
  return list;
}

static bool countsUp(ArrayRef<int64_t> list) {
  return llvm::equal(list, llvm::seq<int64_t>(list.size()));
}

/// An element of `indices` as an i32 in `[-1, extent]`, where both ends stand
/// for all that is beyond them.
static Value readIndex(GenericBuilder &builder, Value indices, ValueRange at,
                       int64_t extent) {
  for (auto [axis, own] : llvm::enumerate(at))
    if (auto list = readList(indices, axis, at.size(), INT32_MAX);
        list && list->size() > 1 && std::ssize(*list) <= extent &&
        countsUp(*list))
      return own;
  Type type = getElementTypeOrSelf(indices);
  auto number = [&](int64_t value) -> Value {
    return arith::ConstantOp::create(builder,
                                     builder.getIntegerAttr(type, value));
  };
  Value index = builder.read(indices, at);
  index =
      builder.apply(Select,
                    {builder.apply(Less, {index, number(0)}, type),
                     builder.apply(Add, {index, number(extent)}, type), index},
                    type);
  index = builder.apply(
      Min, {builder.apply(Max, {index, number(-1)}, type), number(extent)},
      type);
  return convert(builder, index, type, builder.getI32Type());
}

static Value lower(qfuse::GatherOp op) {
  OpBuilder outside(op);
  ArrayRef<int64_t> shape = getShape(op.getInput());
  SmallVector<Attribute> lists;
  for (auto [axis, indices] : llvm::enumerate(op.getIndices()))
    if (op.getType().getRank() == std::ssize(shape))
      if (auto list = readList(indices, axis, shape.size(), shape[axis]))
        lists.push_back(outside.getDenseI64ArrayAttr(
            std::ssize(*list) == shape[axis] && countsUp(*list)
                ? ArrayRef<int64_t>()
                : ArrayRef(*list)));
  if (lists.size() == shape.size())
    return kernel::GatherOp::create(outside, op.getLoc(), op.getType(),
                                    op.getInput(), outside.getArrayAttr(lists));

  return GenericBuilder::build(op, op.getType(), [&](GenericBuilder &builder) {
    Values source;
    for (auto [indices, extent] : llvm::zip_equal(op.getIndices(), shape)) {
      Value index = readIndex(builder, indices, builder.getIndex(), extent);
      source.push_back(
          isa<BlockArgument>(index)
              ? index
              : builder.apply(Min,
                              {builder.apply(Max, {index, builder.getInt(0)}),
                               builder.getInt(extent - 1)}));
    }
    return builder.read(op.getInput(), source);
  });
}

/// Each element of the result goes through all updates, so no two threads write
/// one place.
static Value lower(ScatterOp op) {
  Type element = op.getType().getElementType();
  return GenericBuilder::build(op, op.getType(), [&](GenericBuilder &builder) {
    Values index = builder.getIndex();
    return builder.loop(
        getShape(op.getUpdates()), builder.read(op.getInput(), index),
        [&](ValueRange at, ValueRange old) -> Values {
          Value isHit = builder.getInt(1),
                update = builder.read(op.getUpdates(), at);
          for (auto [indices, own, extent] :
               llvm::zip_equal(op.getIndices(), index, op.getType().getShape()))
            isHit = builder.apply(
                And,
                {isHit,
                 builder.apply(
                     Equal, {readIndex(builder, indices, at, extent), own})});
          if (op.getCombine())
            update = builder.apply(*op.getCombine(), {old[0], update}, element);
          return {builder.apply(Select, {isHit, update, old[0]}, element)};
        })[0];
  });
}

void kernel::lowerTensorOp(Operation *op) {
  Value result =
      TypeSwitch<Operation *, Value>(op)
          .Case<CumSumOp, qfuse::GatherOp, qfuse::NormalizeOp, ReduceOp,
                ScatterOp, TopKOp>([](auto own) { return lower(own); });
  op->getResult(0).replaceAllUsesWith(result);
  op->erase();
}
