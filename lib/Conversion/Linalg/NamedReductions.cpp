// Convolutions, matrix products and pools as linalg's named ops.
//
// Those multiply signed integers and know no zero point of a channel. So
// unsigned codes have their top bit flipped, a weight's zero point is
// subtracted at compile time, and the input's becomes a constant for each
// channel of the result.

#include "TensorBuilder.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Dialect/Constants.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace qfuse;
using Shape = TensorBuilder::Shape;
using Values = TensorBuilder::Values;

/// The zero point of an activation once its codes are signed.
static int64_t getSignedZeroPoint(Value codes) {
  Grid grid = Grid::of(codes);
  return grid ? grid.getChannel().zeroPoint -
                    (grid.getStorage().isSigned ? 0 : 128)
              : 0;
}

/// The codes of a constant less their zero points, if those all fit int8.
static std::optional<std::vector<int8_t>> readCentred(Value weight) {
  std::optional<std::vector<int32_t>> codes = readCodes(weight);
  if (!codes)
    return std::nullopt;
  Grid grid = Grid::of(weight);
  std::vector<int8_t> centred(codes->size());
  bool fits = true;
  forEachRun(TensorBuilder::getShape(weight), grid.getAxis(),
             [&](size_t begin, size_t end, size_t channel) {
               int64_t zeroPoint = grid.getChannel(channel).zeroPoint;
               for (size_t i = begin; i < end; ++i) {
                 fits &= llvm::isInt<8>((*codes)[i] - zeroPoint);
                 centred[i] = static_cast<int8_t>((*codes)[i] - zeroPoint);
               }
             });
  return fits ? std::optional(std::move(centred)) : std::nullopt;
}

/// Whether the weight of a layer needs no arithmetic at run time.
static bool isReady(Value input, Value weight) {
  Grid grid = Grid::of(weight);
  if (!grid || readCentred(weight))
    return true;
  return grid.getStorage().bits == 8 && grid.getStorage().isSigned &&
         getSignedZeroPoint(input) == 0 &&
         llvm::all_of(grid.getChannels(), [](numerics::Quantizer own) {
           return own.zeroPoint == 0;
         });
}

static bool isBatched(kernel::MatMulOp op) {
  ArrayRef<int64_t> lhs = op.getInput().getType().getShape(),
                    rhs = op.getWeight().getType().getShape();
  Grid grid = Grid::of(op.getWeight());
  return lhs.size() > 2 && lhs.size() == rhs.size() &&
         lhs.drop_back(2) == rhs.drop_back(2) &&
         (!grid || (grid.isPerTensor() && grid.getStorage().bits == 8));
}

bool qfuse::hasNamedForm(kernel::KernelOpInterface op) {
  return TypeSwitch<Operation *, bool>(op)
      .Case([](kernel::ConvOp conv) {
        unsigned rank = conv.getWindow().getRank();
        return (conv.getGroups() == 1 ? rank <= 3 : rank == 2) &&
               isReady(conv.getInput(), conv.getWeight());
      })
      .Case([](kernel::MatMulOp product) {
        return isBatched(product) ||
               (product.getInput().getType().getRank() >= 2 &&
                product.getWeight().getType().getRank() == 2 &&
                isReady(product.getInput(), product.getWeight()));
      })
      .Case<kernel::MaxPoolOp, kernel::SumPoolOp>(
          [](auto pool) { return pool.getWindow().getRank() == 2; })
      .Default(false);
}

/// The product of `extents`, which is dynamic if the first is.
static int64_t join(ArrayRef<int64_t> extents) {
  return ShapedType::isDynamicShape(extents) ? ShapedType::kDynamic
                                             : llvm::product_of(extents);
}

namespace {
class NamedBuilder {
public:
  NamedBuilder(TensorBuilder &builder, kernel::KernelOpInterface op,
               Value input, Value weight)
      : builder(builder), op(op), input(input), weight(weight),
        scalar(kernel::getScalarType(op.getReduced().getType())) {}

  Value convolve(kernel::ConvOp conv);
  Value multiply(kernel::MatMulOp product);
  Value multiplyBatches(kernel::MatMulOp product);
  Value pool(WindowAttr window, bool isMax);

private:
  Value makeSigned(Value tensor, Value original);
  Value padForWindows(Value tensor, WindowAttr window, double fill);
  /// The weight, read in `shape` and then put in `order`.
  Value arrangeWeight(ArrayRef<int64_t> shape, ArrayRef<int64_t> order);
  /// Takes from `sums` what the input's zero point has added. Axis `axis` of
  /// the weight runs along their last.
  Value correct(Value sums, unsigned axis);
  Shape getResultShape() {
    return applyPermutation(op.getShape(),
                            getChannelsLastOrder(op.getShape().size()));
  }

  template <typename Op, typename... Attributes>
  Value create(ValueRange inputs, ArrayRef<int64_t> shape, Value initial,
               Attributes... attributes) {
    Value output = builder.getFilled(shape, initial);
    return Op::create(builder, output.getType(), inputs, output, attributes...)
        .getResult(0);
  }
  template <typename Op>
  Value slide(ValueRange inputs, ArrayRef<int64_t> shape, Value initial,
              WindowAttr window) {
    Shape strides, dilations;
    for (unsigned axis : llvm::seq(window.getRank())) {
      strides.push_back(window.getStride(axis));
      dilations.push_back(window.getDilation(axis));
    }
    return create<Op>(inputs, shape, initial,
                      Attribute(builder.getI64TensorAttr(strides)),
                      Attribute(builder.getI64TensorAttr(dilations)));
  }

  TensorBuilder &builder;
  kernel::KernelOpInterface op;
  Value input, weight;
  Type scalar;
};
} // namespace

Value NamedBuilder::makeSigned(Value tensor, Value original) {
  if (!Grid::of(original) || Grid::of(original).getStorage().isSigned)
    return tensor;
  Type byte = builder.getI8Type();
  return builder.map(TensorBuilder::getShape(tensor), byte, tensor,
                     [&](ValueRange code) {
                       return Values{arith::XOrIOp::create(
                           builder, code[0], builder.getScalar(byte, -128))};
                     })[0];
}

Value NamedBuilder::padForWindows(Value tensor, WindowAttr window,
                                  double fill) {
  Shape shape = TensorBuilder::getShape(tensor), before(shape.size()),
        after(shape.size());
  for (unsigned axis : llvm::seq(window.getRank())) {
    int64_t extent = shape[1 + axis],
            reach = (op.getShape()[2 + axis] - 1) * window.getStride(axis) +
                    window.getSpan(axis);
    before[1 + axis] = window.getPadding(axis, extent).first;
    after[1 + axis] = std::max<int64_t>(reach - extent - before[1 + axis], 0);
  }
  return builder.pad(tensor, before, after,
                     builder.getScalar(getElementTypeOrSelf(tensor), fill));
}

template <typename Element>
static Value createArranged(TensorBuilder &builder, Type element,
                            const std::vector<Element> &values,
                            ArrayRef<int64_t> shape, ArrayRef<int64_t> order) {
  Shape arranged = applyPermutation(shape, order);
  std::vector<Element> moved = permuteElements(ArrayRef(values), shape, order);
  return arith::ConstantOp::create(
      builder, DenseElementsAttr::get(RankedTensorType::get(arranged, element),
                                      ArrayRef(moved)));
}

Value NamedBuilder::arrangeWeight(ArrayRef<int64_t> shape,
                                  ArrayRef<int64_t> order) {
  if (std::optional codes = readCentred(op->getOperand(1)))
    return createArranged(builder, builder.getI8Type(), *codes, shape, order);
  if (std::optional floats = readFloats(op->getOperand(1)))
    return createArranged(builder, scalar, *floats, shape, order);
  return builder.transpose(builder.reshape(weight, shape), order);
}

Value NamedBuilder::correct(Value sums, unsigned axis) {
  int64_t zeroPoint = getSignedZeroPoint(op.getReduced());
  if (zeroPoint == 0)
    return sums;
  Shape shape = TensorBuilder::getShape(op->getOperand(1));
  std::vector<int8_t> codes = *readCentred(op->getOperand(1));
  SmallVector<int32_t> offsets(shape[axis]);
  forEachRun(shape, axis, [&](size_t begin, size_t end, size_t channel) {
    for (size_t i = begin; i < end; ++i)
      offsets[channel] += zeroPoint * codes[i];
  });
  Value vector =
      arith::ConstantOp::create(builder, builder.getI32TensorAttr(offsets));
  return builder.map(TensorBuilder::getShape(sums), scalar,
                     ValueRange{sums, vector}, [&](ValueRange pair) {
                       return Values{
                           arith::SubIOp::create(builder, pair[0], pair[1])};
                     })[0];
}

Value NamedBuilder::convolve(kernel::ConvOp conv) {
  WindowAttr window = conv.getWindow();
  Value x = padForWindows(makeSigned(input, conv.getInput()), window,
                          getSignedZeroPoint(conv.getInput()));
  Value zero = builder.getScalar(scalar, 0), sums;
  Shape shape = getResultShape(),
        filter = TensorBuilder::getShape(conv.getWeight());
  int64_t groups = conv.getGroups();
  if (groups == 1) {
    auto order = llvm::to_vector(llvm::seq<int64_t>(2, filter.size()));
    order.append({1, 0});
    Values inputs{x, arrangeWeight(filter, order)};
    sums = window.getRank() == 1
               ? slide<linalg::Conv1DNwcWcfOp>(inputs, shape, zero, window)
           : window.getRank() == 2
               ? slide<linalg::Conv2DNhwcHwcfOp>(inputs, shape, zero, window)
               : slide<linalg::Conv3DNdhwcDhwcfOp>(inputs, shape, zero, window);
  } else if (filter[0] == groups && filter[1] == 1) {
    sums = slide<linalg::DepthwiseConv2DNhwcHwcOp>(
        {x, arrangeWeight({groups, filter[2], filter[3]}, {1, 2, 0})}, shape,
        zero, window);
  } else {
    auto cut = [&](Shape whole) {
      whole.back() /= groups;
      whole.insert(whole.end() - 1, groups);
      return whole;
    };
    Values inputs{builder.reshape(x, cut(TensorBuilder::getShape(x))),
                  arrangeWeight({groups, filter[0] / groups, filter[1],
                                 filter[2], filter[3]},
                                {0, 1, 3, 4, 2})};
    sums = builder.reshape(
        slide<linalg::Conv2DNhwgcGfhwcOp>(inputs, cut(shape), zero, window),
        shape);
  }
  return correct(sums, 0);
}

Value NamedBuilder::multiply(kernel::MatMulOp product) {
  ArrayRef<int64_t> shape = op.getShape();
  int64_t rows = join(shape.drop_back());
  bool isTransposed = product.getTransposeWeight();
  Values inputs{
      builder.reshape(makeSigned(input, product.getInput()),
                      {rows, product.getInput().getType().getShape().back()}),
      arrangeWeight(product.getWeight().getType().getShape(),
                    {isTransposed, !isTransposed})};
  llvm::SaveAndRestore batched(builder.batched, inputs[0]);
  Value sums = create<linalg::MatmulOp>(inputs, {rows, shape.back()},
                                        builder.getScalar(scalar, 0));
  return builder.reshape(correct(sums, !isTransposed), shape);
}

Value NamedBuilder::multiplyBatches(kernel::MatMulOp product) {
  auto flatten = [](ArrayRef<int64_t> shape) {
    return Shape{join(shape.drop_back(2)), shape.end()[-2], shape.back()};
  };
  Values inputs;
  for (auto [tensor, original] :
       llvm::zip_equal(Values{input, weight}, op->getOperands().take_front(2)))
    inputs.push_back(builder.reshape(makeSigned(tensor, original),
                                     flatten(TensorBuilder::getShape(tensor))));
  llvm::SaveAndRestore batched(builder.batched, inputs[0]);
  if (product.getTransposeWeight())
    inputs[1] = builder.transpose(inputs[1], {0, 2, 1});
  Value zero = builder.getScalar(scalar, 0);
  int64_t left = getSignedZeroPoint(product.getInput()),
          right = getSignedZeroPoint(product.getWeight());
  Shape shape = flatten(op.getShape());
  if (left == 0 && right == 0)
    return builder.reshape(create<linalg::BatchMatmulOp>(inputs, shape, zero),
                           op.getShape());
  inputs.append(
      {builder.getScalar(scalar, left), builder.getScalar(scalar, right)});
  return builder.reshape(
      create<linalg::QuantizedBatchMatmulOp>(inputs, shape, zero),
      op.getShape());
}

/// A maximum of codes stays a byte, for its reader to widen.
Value NamedBuilder::pool(WindowAttr window, bool isMax) {
  Type original = op.getReduced().getType(),
       element = getElementTypeOrSelf(input);
  Value taps = tensor::EmptyOp::create(builder, window.getKernel(), element);
  if (!isMax) {
    Value wide =
        element == scalar
            ? input
            : builder.map(TensorBuilder::getShape(input), scalar, input,
                          [&](ValueRange code) {
                            return Values{builder.widen(code[0], original)};
                          })[0];
    return slide<linalg::PoolingNhwcSumOp>(
        {padForWindows(wide, window, 0), taps}, getResultShape(),
        builder.getScalar(scalar, 0), window);
  }
  double lowest =
      scalar.isF32() ? -INFINITY : kernel::getStorage(original).getMin();
  Values inputs{padForWindows(input, window, lowest), taps};
  Value start = builder.getScalar(element, lowest);
  return scalar.isF32() || kernel::getStorage(original).isSigned
             ? slide<linalg::PoolingNhwcMaxOp>(inputs, getResultShape(), start,
                                               window)
             : slide<linalg::PoolingNhwcMaxUnsignedOp>(inputs, getResultShape(),
                                                       start, window);
}

Value qfuse::buildNamedReduction(TensorBuilder &builder,
                                 kernel::KernelOpInterface op, Value input,
                                 Value weight) {
  assert(hasNamedForm(op));
  NamedBuilder named(builder, op, input, weight);
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](kernel::ConvOp conv) { return named.convolve(conv); })
      .Case([&](kernel::MatMulOp product) {
        return isBatched(product) ? named.multiplyBatches(product)
                                  : named.multiply(product);
      })
      .Case<kernel::MaxPoolOp, kernel::SumPoolOp>([&](auto pool) {
        return named.pool(pool.getWindow(), isa<kernel::MaxPoolOp>(op));
      });
}
