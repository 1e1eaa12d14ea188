// Pools as maxima and sums of codes.

#include "KernelBuilder.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::kernel;

static constexpr StringLiteral computedInput =
    "its supergroup computes its input";

LogicalResult KernelBuilder::addMaxPool(qfuse::MaxPoolOp pool) {
  // Dequantizing keeps the order, so it can wait for the winner.
  Value codes = getOuterCodes(pool.getInput());
  if (codes && Grid::of(codes).getAxis().value_or(0) > 1)
    codes = {};
  Value input = codes ? codes : getOuterFloats(pool.getInput());
  if (!input)
    return refuse(pool) << computedInput;
  FailureOr<Value> largest =
      reduce(pool, input,
             [=, this](TypeRange results,
                       ValueRange extras) mutable -> KernelOpInterface {
               return kernel::MaxPoolOp::create(outside, results, input,
                                                pool.getWindow(), extras);
             });
  if (failed(largest))
    return failure();
  Value element = codes ? dequantize(*largest, codes) : *largest;
  elements[pool] = element;
  return success();
}

/// The most entries of a table of how many taps each window has.
constexpr int64_t maxCountedWindows = 1 << 24;

/// Whether some windows reach past the input, and so differ in their taps.
static bool overhangs(WindowAttr window, unsigned axis, int64_t extent) {
  int64_t before = window.getPadding(axis, extent).first;
  return before > 0 ||
         (window.getCount(axis, extent) - 1) * window.getStride(axis) +
                 (window.getKernel()[axis] - 1) * window.getDilation(axis) >=
             extent;
}

/// The shape of that table. One entry serves an axis on which all are alike.
static SmallVector<int64_t> getTableShape(WindowAttr window,
                                          ArrayRef<int64_t> extents) {
  SmallVector<int64_t> shape;
  for (auto [axis, extent] : llvm::enumerate(extents))
    shape.push_back(
        overhangs(window, axis, extent) ? window.getCount(axis, extent) : 1);
  return shape;
}

/// How many taps of each window, in row-major order, lie inside an input of the
/// given spatial extents, or with `countPads` inside it and its padding.
static SmallVector<int32_t>
countTaps(WindowAttr window, ArrayRef<int64_t> extents, bool countPads) {
  SmallVector<int32_t> counts{1};
  SmallVector<int64_t> shape = getTableShape(window, extents);
  for (auto [axis, extent] : llvm::enumerate(extents)) {
    auto [before, after] = window.getPadding(axis, extent);
    int64_t begin = countPads ? -before : 0;
    int64_t end = countPads ? extent + after : extent;
    SmallVector<int32_t> longer;
    for (int32_t count : counts) {
      for (int64_t i = 0; i < shape[axis]; ++i) {
        int64_t start = i * window.getStride(axis) - before;
        auto countBelow = [&, axis = axis](int64_t limit) {
          return std::clamp<int64_t>(
              llvm::divideCeilSigned(limit - start, window.getDilation(axis)),
              0, window.getKernel()[axis]);
        };
        longer.push_back(count * (countBelow(end) - countBelow(begin)));
      }
    }
    counts = std::move(longer);
  }
  return counts;
}

LogicalResult KernelBuilder::addAveragePool(Operation *pool) {
  Value codes = getOuterCodes(pool->getOperand(0));
  if (codes && !Grid::of(codes).isPerTensor())
    codes = {};
  Value input = codes ? codes : getOuterFloats(pool->getOperand(0));
  if (!input)
    return refuse(pool) << computedInput;

  ArrayRef<int64_t> extents =
      cast<ShapedType>(input.getType()).getShape().drop_front(2);
  auto windowed = dyn_cast<AvgPoolOp>(pool);
  WindowAttr window = windowed ? windowed.getWindow()
                               : WindowAttr::get(pool->getContext(), extents,
                                                 {}, {}, {}, WindowMode::Floor);
  double taps = 1;
  for (int64_t extent : window.getKernel())
    taps *= extent;
  if (taps * (codes ? UINT8_MAX : 1) > INT32_MAX)
    return refuse(pool) << "the sum of its window could overflow 32 bits";
  SmallVector<int64_t> windows = getTableShape(window, extents);
  if (llvm::product_of(windows) > maxCountedWindows)
    return refuse(pool) << "it is padded, and has more than "
                        << maxCountedWindows << " windows in a channel";

  FailureOr<Value> sum = reduce(
      pool, input,
      [=, this](TypeRange results, ValueRange extras) -> KernelOpInterface {
        return SumPoolOp::create(outside, results, input, window, extras);
      });
  if (failed(sum))
    return failure();

  Value real = *sum;
  if (codes) {
    numerics::Quantizer quantizer = Grid::of(codes).getChannel();
    SmallVector<int32_t> terms = countTaps(window, extents, false);
    for (int32_t &term : terms)
      term *= -quantizer.zeroPoint;
    real = inside.createOrFold<arith::AddIOp>(
        real, getConstant<int32_t>(terms, windows));
    real = arith::SIToFPOp::create(inside, inside.getF32Type(), real);
    real = arith::MulFOp::create(inside, real,
                                 getConstant<float>(quantizer.scale, {}));
  }
  auto divisors = llvm::to_vector_of<float>(
      countTaps(window, extents, windowed && windowed.getCountPads()));
  Value mean = arith::DivFOp::create(inside, real,
                                     getConstant<float>(divisors, windows));
  elements[pool->getResult(0)] = mean;
  return success();
}
