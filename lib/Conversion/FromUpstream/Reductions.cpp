// Convolutions, products, pools and reductions, named or generic. Which
// operands a loop indexes says what the loop is, so every layout is raised in
// the same way.

#include "LoopNest.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace qfuse;

namespace {
/// An axis of the input that is indexed by `position * stride + tap *
/// dilation`.
struct WindowAxis {
  int64_t position = -1, tap = -1, stride = 1, dilation = 1;
};

/// A linalg op with one result and a reduction, taken apart.
class Reduction {
public:
  explicit Reduction(linalg::LinalgOp op)
      : op(op), input(Access::of(op, op->getOpOperand(0))),
        output(Access::of(op, *op.getDpsInitOperand(0))),
        extents(op.getStaticLoopRanges()) {}

  /// Whether the op is one that `build` can raise.
  bool check();
  Value build(Raiser &raiser);

private:
  bool checkBody();
  bool findWindows();
  bool sortLoops();
  bool checkStart();
  WindowAttr getWindow() const;
  /// `leading`, and then one group for each axis of the window.
  SmallVector<Shape> withWindow(ArrayRef<Shape> leading,
                                int64_t WindowAxis::*loop) const;
  /// The type of the result, with one axis for each of `groups`.
  Type getResultType(ArrayRef<Shape> groups) const;
  Value buildProduct(Raiser &raiser);
  Value buildWindowed(Raiser &raiser);
  Value buildPlain(Raiser &raiser);

  linalg::LinalgOp op;
  /// An axis of a window counts as its position. Only a product has a weight.
  Access input, output, weight;
  Shape extents;
  bool isMax = false;
  SmallVector<WindowAxis> windows;
  /// The other loops: those of the input and the result; of all three; of the
  /// weight and the result; and those that are summed over.
  Shape rows, groups, columns, depth;
};
} // namespace

/// The body must be `out + x * w`, `out + x` or `max(out, x)`, in floats.
bool Reduction::checkBody() {
  Block &body = *op.getBlock();
  Value sofar = body.getArguments().back(), x = body.getArgument(0);
  Operation *step = body.getTerminator()->getOperand(0).getDefiningOp();
  if (!isa_and_present<arith::AddFOp, arith::MaximumFOp>(step) ||
      !llvm::is_contained(step->getOperands(), sofar) ||
      !llvm::all_of(body,
                    [](Operation &each) { return isMemoryEffectFree(&each); }))
    return false;
  isMax = isa<arith::MaximumFOp>(step);
  Value term = step->getOperand(step->getOperand(0) == sofar);
  if (term == x)
    return true;
  auto product = term.getDefiningOp<arith::MulFOp>();
  if (isMax || !product || op.getNumDpsInputs() != 2 ||
      !llvm::is_contained(product->getOperands(), x) ||
      !llvm::is_contained(product->getOperands(), body.getArgument(1)))
    return false;
  weight = Access::withoutBroadcast(op, op->getOpOperand(1));
  return weight.isPlain();
}

bool Reduction::findWindows() {
  SmallVector<AffineExpr> indices(input.map.getResults());
  for (auto [index, extent] :
       llvm::zip_equal(indices, getTensorType(input.tensor).getShape())) {
    if (index.getKind() != AffineExprKind::Add)
      continue;
    WindowAxis &axis = windows.emplace_back();
    auto sum = cast<AffineBinaryOpExpr>(index);
    for (AffineExpr term : {sum.getLHS(), sum.getRHS()}) {
      int64_t factor = 1;
      if (auto product = dyn_cast<AffineBinaryOpExpr>(term);
          product && product.getKind() == AffineExprKind::Mul &&
          isa<AffineConstantExpr>(product.getRHS())) {
        factor = cast<AffineConstantExpr>(product.getRHS()).getValue();
        term = product.getLHS();
      }
      auto loop = dyn_cast<AffineDimExpr>(term);
      if (!loop || factor < 1 || factor > INT32_MAX)
        return false;
      bool isPosition = output.uses(loop.getPosition());
      (isPosition ? axis.position : axis.tap) = loop.getPosition();
      (isPosition ? axis.stride : axis.dilation) = factor;
    }
    // The dialect has as many windows as fit.
    if (axis.position < 0 || axis.tap < 0 ||
        ShapedType::isDynamic(extents[axis.position]) ||
        (extent - (extents[axis.tap] - 1) * axis.dilation - 1) / axis.stride +
                1 !=
            extents[axis.position])
      return false;
    index = getAffineDimExpr(axis.position, op.getContext());
  }
  input.map = AffineMap::get(op.getNumLoops(), 0, indices, op.getContext());
  return input.isPlain();
}

bool Reduction::sortLoops() {
  SmallVector<utils::IteratorType> kinds = op.getIteratorTypesArray();
  for (unsigned loop : llvm::seq(op.getNumLoops())) {
    bool inInput = input.uses(loop), inOutput = output.uses(loop),
         inWeight = weight.tensor && weight.uses(loop);
    size_t asTap = llvm::count_if(
        windows, [&](WindowAxis own) { return own.tap == loop; });
    if (inOutput != (kinds[loop] == utils::IteratorType::parallel))
      return false;
    if (llvm::any_of(windows,
                     [&](WindowAxis own) { return own.position == loop; })) {
      if (inWeight)
        return false;
    } else if (asTap > 0) {
      if (asTap > 1 || inInput || inWeight != !!weight.tensor)
        return false;
    } else if (inOutput && (inInput || inWeight)) {
      (!inWeight ? rows : inInput ? groups : columns).push_back(loop);
    } else if (!inOutput && inInput && inWeight == !!weight.tensor) {
      depth.push_back(loop);
    } else {
      return false;
    }
  }
  if (!getTensorType(output.tensor).hasStaticShape()) {
    const Shape &leading = windows.empty() && !groups.empty() ? groups : rows;
    if (leading.empty() || leading.front() != output.map.getDimPosition(0))
      return false;
  }
  return weight.tensor || windows.empty() || depth.empty();
}

/// A sum may start from anything, but a maximum only from minus infinity.
bool Reduction::checkStart() {
  auto start = dyn_cast_if_present<FloatAttr>(getFill(output.tensor));
  return !isMax || (start && start.getValue().isNegInfinity());
}

bool Reduction::check() {
  return op->getNumResults() == 1 && output.isPlain() && checkBody() &&
         findWindows() && sortLoops() && checkStart();
}

WindowAttr Reduction::getWindow() const {
  Shape kernel, strides, dilations;
  for (WindowAxis axis : windows) {
    kernel.push_back(extents[axis.tap]);
    strides.push_back(axis.stride);
    dilations.push_back(axis.dilation);
  }
  return WindowAttr::get(input.map.getContext(), kernel, strides, dilations, {},
                         WindowMode::Floor);
}

SmallVector<Shape> Reduction::withWindow(ArrayRef<Shape> leading,
                                         int64_t WindowAxis::*loop) const {
  SmallVector<Shape> all(leading);
  for (const WindowAxis &axis : windows)
    all.push_back({axis.*loop});
  return all;
}

Type Reduction::getResultType(ArrayRef<Shape> axes) const {
  return getTensorType(output.tensor)
      .clone(llvm::map_to_vector(axes, [&](const Shape &loops) {
        auto own = llvm::map_to_vector(
            loops, [&](int64_t loop) { return extents[loop]; });
        return ShapedType::isDynamicShape(own) ? ShapedType::kDynamic
                                               : llvm::product_of(own);
      }));
}

static Shape join(ArrayRef<int64_t> first, ArrayRef<int64_t> second) {
  return llvm::to_vector(llvm::concat<const int64_t>(first, second));
}

/// Leading axes stay apart, so that a product on tokens needs no reshape.
Value Reduction::buildProduct(Raiser &raiser) {
  SmallVector<Shape> leading;
  for (int64_t loop : groups.empty() ? rows : groups)
    leading.push_back({loop});
  SmallVector<Shape> right = groups.empty() ? SmallVector<Shape>() : leading;
  if (!groups.empty() || rows.empty())
    leading.push_back(rows);
  SmallVector<Shape> left = leading, result = leading;
  left.push_back(depth);
  right.append({depth, columns});
  result.push_back(columns);
  Value product = raiser.create<MatMulOp>(
      getResultType(result), SmallVector<Value>{input.arrange(raiser, left),
                                                weight.arrange(raiser, right)});
  return output.restore(raiser, product, result);
}

Value Reduction::buildWindowed(Raiser &raiser) {
  WindowAttr window = getWindow();
  // The loops that a pool keeps are its batch and then its channels.
  Shape batch(weight.tensor ? ArrayRef(rows) : ArrayRef(rows).take_front()),
      kept(ArrayRef<int64_t>(rows).drop_front(batch.size()));
  Shape inputs = weight.tensor ? join(groups, depth) : kept,
        outputs = weight.tensor ? join(groups, columns) : kept;
  Value x =
      input.arrange(raiser, withWindow({batch, inputs}, &WindowAxis::position));
  SmallVector<Shape> axes = withWindow({batch, outputs}, &WindowAxis::position);
  Type type = getResultType(axes);
  Value result;
  if (weight.tensor) {
    uint64_t count = 1;
    for (int64_t loop : groups)
      count *= extents[loop];
    Value filter =
        weight.arrange(raiser, withWindow({outputs, depth}, &WindowAxis::tap));
    result = raiser.create<ConvOp>(type, x, filter, Value(), window, count);
  } else if (isMax) {
    result = raiser.create<MaxPoolOp>(type, x, window);
  } else {
    result = raiser.apply(
        MathKind::Mul, {raiser.create<AvgPoolOp>(type, x, window),
                        raiser.getFloat(llvm::product_of(window.getKernel()))});
  }
  return output.restore(raiser, result, axes);
}

Value Reduction::buildPlain(Raiser &raiser) {
  SmallVector<Shape> axes;
  Shape reduced;
  for (AffineExpr index : input.map.getResults())
    if (auto loop = dyn_cast<AffineDimExpr>(index)) {
      if (!output.uses(loop.getPosition()))
        reduced.push_back(axes.size());
      axes.push_back({loop.getPosition()});
    }
  return output.restore(raiser,
                        raiser.reduce(isMax ? ReduceKind::Max : ReduceKind::Sum,
                                      input.arrange(raiser, axes), reduced),
                        axes);
}

Value Reduction::build(Raiser &raiser) {
  Value result = !windows.empty() ? buildWindowed(raiser)
                 : weight.tensor  ? buildProduct(raiser)
                                  : buildPlain(raiser);
  auto start = dyn_cast_if_present<FloatAttr>(getFill(output.tensor));
  if (isMax || (start && start.getValue().isZero()))
    return result;
  if (start)
    return raiser.apply(MathKind::Add, {result, raiser.getConstant(start)});
  // Front ends start from the bias, which they broadcast.
  SmallVector<Shape> axes;
  for (AffineExpr index : output.map.getResults())
    if (auto loop = dyn_cast<AffineDimExpr>(index))
      axes.push_back({loop.getPosition()});
    else
      axes.emplace_back();
  Value bias = Access::withoutBroadcast(op, *op.getDpsInitOperand(0))
                   .arrange(raiser, axes);
  return raiser.apply(MathKind::Add, {result, bias});
}

LogicalResult qfuse::raiseReduction(linalg::LinalgOp op,
                                    PatternRewriter &rewriter) {
  if (op.getNumDpsInputs() == 0 || op.getNumDpsInputs() > 2)
    return failure();
  Reduction reduction(op);
  if (!reduction.check())
    return rewriter.notifyMatchFailure(
        op, "it is not a convolution, product, pool or sum of floats");
  Raiser raiser(rewriter, op);
  rewriter.replaceOp(op, reduction.build(raiser));
  return success();
}
