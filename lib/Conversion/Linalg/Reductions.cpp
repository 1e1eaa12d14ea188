// Convolutions, matrix products, pools and norms as loop nests.

#include "TensorBuilder.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cfloat>

using namespace mlir;
using namespace qfuse;
using Shape = TensorBuilder::Shape;
using Indices = TensorBuilder::Indices;
using Values = TensorBuilder::Values;

namespace {
class ReductionBuilder {
public:
  ReductionBuilder(TensorBuilder &builder, kernel::KernelOpInterface op,
                   ValueRange operands)
      : builder(builder), op(op), operands(operands), shape(op.getShape()),
        scalar(kernel::getScalarType(op.getReduced().getType())) {}

  template <typename Op>
  Value convolve(Op conv);
  Value multiply(kernel::MatMulOp matmul);
  Value pool(WindowAttr window, bool isMax);
  Value normalize(NormAttr norm);

private:
  template <typename FloatOp, typename IntegerOp = FloatOp>
  Value apply(Value lhs, Value rhs) {
    return lhs.getType().isF32() ? Value(FloatOp::create(builder, lhs, rhs))
                                 : Value(IntegerOp::create(builder, lhs, rhs));
  }
  Value widen(unsigned operand, bool centers);
  Value pad(Value input, WindowAttr window, bool isTransposed, Value fill);
  Value sumProducts(ArrayRef<int64_t> outer, ArrayRef<int64_t> inner,
                    ArrayRef<TensorBuilder::Access> factors);

  TensorBuilder &builder;
  kernel::KernelOpInterface op;
  ValueRange operands;
  Shape shape;
  Type scalar;
};
} // namespace

/// An operand as floats or i32, which with `centers` count from their zero
/// point.
Value ReductionBuilder::widen(unsigned operand, bool centers) {
  Type original = op->getOperand(operand).getType();
  Values inputs{operands[operand]};
  Shape extents = TensorBuilder::getShape(inputs[0]);
  if (getElementTypeOrSelf(original).isF32())
    return inputs[0];
  if (Grid grid = Grid::of(original); grid && centers) {
    auto zeroPoints = llvm::map_to_vector(
        grid.getChannels(),
        [](numerics::Quantizer own) -> int32_t { return own.zeroPoint; });
    Shape along(extents.size(), 1);
    if (grid.getAxis())
      along[*grid.getAxis()] = zeroPoints.size();
    inputs.push_back(arith::ConstantOp::create(
        builder,
        DenseIntElementsAttr::get(
            RankedTensorType::get(along, builder.getI32Type()), zeroPoints)));
  }
  return builder.map(
      extents, builder.getI32Type(), inputs, [&](ValueRange elements) {
        Value code = builder.widen(elements[0], original);
        return Values{elements.size() == 1
                          ? code
                          : apply<arith::SubIOp>(code, elements[1])};
      })[0];
}

/// Extends `input` as far as any window reaches. For a transposed convolution
/// it also puts the stride's gaps between the elements.
Value ReductionBuilder::pad(Value input, WindowAttr window, bool isTransposed,
                            Value fill) {
  Shape extents = TensorBuilder::getShape(input), offsets(2, 0), steps(2, 1);
  for (unsigned axis : llvm::seq(window.getRank())) {
    int64_t &extent = extents[2 + axis], span = window.getSpan(axis);
    int64_t before = window.getPadding(axis, extent).first,
            stride = window.getStride(axis), last = shape[2 + axis] - 1;
    offsets.push_back(isTransposed ? span - 1 : before);
    steps.push_back(isTransposed ? stride : 1);
    extent = std::max(offsets.back() + (extent - 1) * steps.back() + 1,
                      (isTransposed ? before + last : last * stride) + span);
  }
  return builder.spread(input, extents, offsets, steps, fill);
}

Value ReductionBuilder::sumProducts(ArrayRef<int64_t> outer,
                                    ArrayRef<int64_t> inner,
                                    ArrayRef<TensorBuilder::Access> factors) {
  return builder.reduce(
      outer, inner, builder.getScalar(scalar, 0), factors,
      [&](Value sum, ValueRange pair) {
        return apply<arith::AddFOp, arith::AddIOp>(
            sum, apply<arith::MulFOp, arith::MulIOp>(pair[0], pair[1]));
      });
}

template <typename Op>
Value ReductionBuilder::convolve(Op conv) {
  constexpr bool isTransposed = std::is_same_v<Op, kernel::ConvTransposeOp>;
  WindowAttr window = conv.getWindow();
  int64_t groups = conv.getGroups(), rank = window.getRank();
  int64_t inputs = conv.getInput().getType().getDimSize(1) / groups,
          outputs = shape[1] / groups;
  // The loops: sample, group, output, positions; then input, taps.
  Shape outer{shape[0], groups, outputs}, inner{inputs};
  llvm::append_range(outer, llvm::drop_begin(shape, 2));
  llvm::append_range(inner, window.getKernel());
  Indices loops = builder.getLoops(outer.size() + inner.size());
  AffineExpr group = loops[1], output = loops[2], input = loops[3 + rank];

  Indices x{loops[0], group * inputs + input};
  Indices w = isTransposed ? Indices{x[1], output}
                           : Indices{group * outputs + output, input};
  for (unsigned axis : llvm::seq(rank)) {
    AffineExpr position = loops[3 + axis], tap = loops[4 + rank + axis];
    int64_t dilation = window.getDilation(axis);
    x.push_back(isTransposed
                    ? position + window.getPadding(axis, 1).first +
                          tap * dilation
                    : position * window.getStride(axis) + tap * dilation);
    w.push_back(isTransposed ? window.getKernel()[axis] - 1 - tap : tap);
  }
  Value padded =
      pad(widen(0, true), window, isTransposed, builder.getScalar(scalar, 0));
  return builder.reshape(
      sumProducts(outer, inner, {{padded, x}, {widen(1, true), w}}), shape);
}

Value ReductionBuilder::multiply(kernel::MatMulOp matmul) {
  // The loops: batch, row, column, depth. A vector has no row or column.
  Indices x = builder.getLoops(shape.size() + 1), last{x.pop_back_val()};
  AffineExpr k = last.front();
  if (matmul.getWeight().getType().getRank() > 1)
    last.insert(matmul.getTransposeWeight() ? last.begin() : last.end(),
                x.pop_back_val());
  bool hasRows = matmul.getInput().getType().getRank() > 1;
  Indices w(x.begin(), x.end() - hasRows);
  x.push_back(k);
  w.append(last);
  return sumProducts(shape, matmul.getInput().getType().getShape().back(),
                     {builder.broadcast(widen(0, true), x),
                      builder.broadcast(widen(1, true), w)});
}

Value ReductionBuilder::pool(WindowAttr window, bool isMax) {
  unsigned rank = window.getRank();
  Indices loops = builder.getLoops(2 + 2 * rank), x{loops[0], loops[1]};
  for (unsigned axis : llvm::seq(rank))
    x.push_back(loops[2 + axis] * window.getStride(axis) +
                loops[2 + rank + axis] * window.getDilation(axis));
  double lowest = scalar.isF32()
                      ? -INFINITY
                      : kernel::getStorage(op.getReduced().getType()).getMin();
  Value neutral = builder.getScalar(scalar, isMax ? lowest : 0);
  return builder.reduce(
      shape, window.getKernel(), neutral,
      {{pad(widen(0, false), window, false, neutral), x}},
      [&](Value sofar, ValueRange next) {
        return isMax ? apply<arith::MaxNumFOp, arith::MaxSIOp>(sofar, next[0])
                     : apply<arith::AddFOp, arith::AddIOp>(sofar, next[0]);
      });
}

Value ReductionBuilder::normalize(NormAttr norm) {
  Type real = builder.getF32Type();
  auto map = [&](ValueRange inputs, function_ref<Value(ValueRange)> body) {
    return builder.map(shape, real, inputs, [&](ValueRange elements) {
      return Values{body(elements)};
    })[0];
  };
  Shape outer = shape;
  int64_t length = std::exchange(outer[norm.getFirst()], 1);
  Indices along = builder.getLoops(shape.size());
  along[norm.getFirst()] = builder.getAffineDimExpr(shape.size());
  auto reduce = [&](Value input, double initial,
                    function_ref<Value(Value, Value)> body) {
    return builder.reduce(
        outer, length, builder.getScalar(real, initial), {{input, along}},
        [&](Value sofar, ValueRange next) { return body(sofar, next[0]); });
  };
  auto add = [&](Value lhs, Value rhs) {
    return apply<arith::AddFOp>(lhs, rhs);
  };
  auto mean = [&](Value sum) {
    return apply<arith::DivFOp>(sum, builder.getScalar(real, length));
  };

  Value x = widen(0, true);
  if (Grid grid = Grid::of(op.getReduced()))
    x = map(x, [&](ValueRange steps) {
      return apply<arith::MulFOp>(
          arith::SIToFPOp::create(builder, real, steps[0]),
          builder.getScalar(real, grid.getChannel().scale));
    });
  if (norm.isSoftmax()) {
    bool isSafe = norm.getKind() == NormKind::SafeSoftmax;
    Value largest =
        reduce(x, isSafe ? -FLT_MAX : -INFINITY, [&](Value lhs, Value rhs) {
          return apply<arith::MaxNumFOp>(lhs, rhs);
        });
    Value powers = map({x, largest}, [&](ValueRange pair) -> Value {
      return math::ExpOp::create(builder,
                                 apply<arith::SubFOp>(pair[0], pair[1]));
    });
    return map({powers, reduce(powers, 0, add)}, [&](ValueRange pair) {
      // Only a row of minus infinities has a sum below 1.
      return apply<arith::DivFOp>(
          pair[0],
          isSafe ? apply<arith::MaximumFOp>(pair[1], builder.getScalar(real, 1))
                 : pair[1]);
    });
  }
  Value centred = norm.getKind() == NormKind::RMS
                      ? x
                      : map({x, reduce(x, 0, add)}, [&](ValueRange pair) {
                          return apply<arith::SubFOp>(pair[0], mean(pair[1]));
                        });
  Value squares = reduce(centred, 0, [&](Value sum, Value next) {
    return add(sum, apply<arith::MulFOp>(next, next));
  });
  return map({centred, squares}, [&](ValueRange pair) {
    Value epsilon = builder.getScalar(real, norm.getEpsilonValue());
    return apply<arith::DivFOp>(
        pair[0], math::SqrtOp::create(builder, add(mean(pair[1]), epsilon)));
  });
}

Value qfuse::buildReduction(TensorBuilder &builder,
                            kernel::KernelOpInterface op, ValueRange operands) {
  ReductionBuilder reduction(builder, op, operands);
  return TypeSwitch<Operation *, Value>(op)
      .Case<kernel::ConvOp, kernel::ConvTransposeOp>(
          [&](auto conv) { return reduction.convolve(conv); })
      .Case([&](kernel::MatMulOp matmul) { return reduction.multiply(matmul); })
      .Case<kernel::MaxPoolOp, kernel::SumPoolOp>([&](auto pool) {
        return reduction.pool(pool.getWindow(), isa<kernel::MaxPoolOp>(op));
      })
      .Case([&](kernel::NormalizeOp norm) {
        return reduction.normalize(norm.getNorm());
      });
}
