// Windows of three axes, for a back end that slides only two.

#include "GenericBuilder.h"
#include "Utilities.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace qfuse::kernel {
#define GEN_PASS_DEF_SPLITVOLUMESPASS
#include "qfuse/Kernel/Transforms/Passes.h.inc"
} // namespace qfuse::kernel

using namespace mlir;
using namespace qfuse;
using namespace qfuse::kernel;
using enum MathKind;
using Values = GenericBuilder::Values;

namespace {
/// Where a tap of a window falls. `index` is moved into the input.
struct Tap {
  Value index, isInside;
};
} // namespace

static Tap locate(GenericBuilder &builder, WindowAttr window, unsigned axis,
                  int64_t extent, Value position, Value tap) {
  Value index = builder.apply(
      Add,
      {builder.apply(Mul, {position, builder.getInt(window.getStride(axis))}),
       builder.apply(Mul, {tap, builder.getInt(window.getDilation(axis))})});
  index = builder.apply(
      Sub, {index, builder.getInt(window.getPadding(axis, extent).first)});
  Value inside =
      builder.apply(Min, {builder.apply(Max, {index, builder.getInt(0)}),
                          builder.getInt(extent - 1)});
  return {inside, builder.apply(Equal, {index, inside})};
}

static Value getNumber(GenericBuilder &builder, Type tensor, float real,
                       int64_t whole) {
  return getScalarType(tensor).isF32()
             ? arith::ConstantOp::create(builder, builder.getF32FloatAttr(real))
             : builder.getInt(whole);
}

/// A generic kernel reduces, and a map takes over the epilogue.
template <typename Op>
static void splitPool(Op op, MathKind step) {
  RankedTensorType type = op.getInput().getType();
  Type scalar = getScalarType(type);
  auto shape = cast<KernelOpInterface>(*op).getShape();
  Values extras{GenericBuilder::build(
      op, RankedTensorType::get(shape, scalar), [&](GenericBuilder &builder) {
        Value neutral =
            step == Max
                ? getNumber(builder, type, -INFINITY,
                            scalar.isF32() ? 0 : getStorage(type).getMin())
                : getNumber(builder, type, 0, 0);
        return builder.loop(
            op.getWindow().getKernel(), neutral,
            [&](ValueRange taps, ValueRange sofar) -> Values {
              Values index = builder.getIndex();
              Value counts = builder.getInt(1);
              for (auto [axis, own] : llvm::enumerate(taps)) {
                Tap tap =
                    locate(builder, op.getWindow(), axis,
                           type.getDimSize(2 + axis), index[2 + axis], own);
                index[2 + axis] = tap.index;
                counts = builder.apply(And, {counts, tap.isInside});
              }
              Value element = builder.apply(
                  Select, {counts, builder.read(op.getInput(), index), neutral},
                  scalar);
              return {builder.apply(step, {sofar[0], element}, scalar)};
            })[0];
      })};
  llvm::append_range(extras, op.getExtraInputs());
  OpBuilder builder(op);
  auto map = MapOp::create(builder, op.getLoc(), op->getResultTypes(), extras);
  map.getEpilogue().takeBody(op.getEpilogue());
  op->replaceAllUsesWith(map);
  op.erase();
}

/// `[n, c, d, h, w]` as `[n * d, c, h, w]`, for an extra input of results with
/// the given batch and depth.
static Value joinDepth(ImplicitLocOpBuilder &builder, Value extra,
                       int64_t batch, int64_t depth) {
  auto type = cast<RankedTensorType>(extra.getType());
  SmallVector<int64_t> shape(5 - type.getRank(), 1);
  llvm::append_range(shape, type.getShape());
  if (shape[0] * shape[2] == 1)
    return reshape(builder, extra, {1, shape[1], shape[3], shape[4]});
  extra = reshape(builder, extra, shape);
  SmallVector<Attribute> lists(5, builder.getDenseI64ArrayAttr({}));
  for (auto [axis, extent] : {std::pair(0, batch), std::pair(2, depth)})
    if (std::exchange(shape[axis], extent) != extent)
      lists[axis] = builder.getDenseI64ArrayAttr(std::vector<int64_t>(extent));
  extra = kernel::GatherOp::create(builder, type.clone(shape), extra,
                                   builder.getArrayAttr(lists));
  std::swap(shape[1], shape[2]);
  extra = TransposeOp::create(builder, type.clone(shape), extra,
                              ArrayRef<int64_t>{0, 2, 1, 3, 4});
  return reshape(builder, extra, {batch * depth, shape[2], shape[3], shape[4]});
}

/// Each plane of the result is a 2-D convolution, whose channels are those of
/// the input for each tap in depth.
static void splitConvolution(kernel::ConvOp op) {
  WindowAttr window = op.getWindow();
  RankedTensorType type = op.getInput().getType();
  ArrayRef<int64_t> in = type.getShape(),
                    out = cast<KernelOpInterface>(*op).getShape(),
                    filter = op.getWeight().getType().getShape();
  int64_t taps = filter[2], depth = out[2];
  Value planes = GenericBuilder::build(
      op, type.clone({in[0] * depth, in[1] * taps, in[3], in[4]}),
      [&](GenericBuilder &builder) {
        Values at = builder.getIndex();
        auto divide = [&](Value index, int64_t by) {
          return std::pair<Value, Value>(
              arith::DivUIOp::create(builder, index, builder.getInt(by)),
              arith::RemUIOp::create(builder, index, builder.getInt(by)));
        };
        auto [sample, plane] = divide(at[0], depth);
        auto [channel, own] = divide(at[1], taps);
        Tap tap = locate(builder, window, 0, in[2], plane, own);
        Grid grid = Grid::of(type);
        return builder.apply(
            Select,
            {tap.isInside,
             builder.read(op.getInput(),
                          {sample, channel, tap.index, at[2], at[3]}),
             getNumber(builder, type, 0,
                       grid ? grid.getChannel().zeroPoint : 0)},
            getScalarType(type));
      });

  ImplicitLocOpBuilder builder(op.getLoc(), op);
  auto [top, bottom] = window.getPadding(1, in[3]);
  auto [left, right] = window.getPadding(2, in[4]);
  auto flat = kernel::ConvOp::create(
      builder,
      llvm::map_to_vector(op->getResultTypes(),
                          [&](Type result) -> Type {
                            return cast<ShapedType>(result).clone(
                                {out[0] * depth, out[1], out[3], out[4]});
                          }),
      planes,
      reshape(builder, op.getWeight(),
              {filter[0], filter[1] * taps, filter[3], filter[4]}),
      WindowAttr::get(op.getContext(), filter.take_back(2),
                      {window.getStride(1), window.getStride(2)},
                      {window.getDilation(1), window.getDilation(2)},
                      {top, left, bottom, right}, WindowMode::Floor),
      op.getGroups(),
      llvm::map_to_vector(op.getExtraInputs(), [&](Value extra) {
        return joinDepth(builder, extra, out[0], depth);
      }));
  flat.getEpilogue().takeBody(op.getEpilogue());
  for (auto [old, result] :
       llvm::zip_equal(op->getResults(), flat->getResults()))
    old.replaceAllUsesWith(TransposeOp::create(
        builder, old.getType(),
        reshape(builder, result, {out[0], depth, out[1], out[3], out[4]}),
        ArrayRef<int64_t>{0, 2, 1, 3, 4}));
  op.erase();
}

void kernel::splitVolumes(Block &body) {
  bool isChanged = false;
  for (Operation &op : llvm::make_early_inc_range(body)) {
    auto kernel = dyn_cast<KernelOpInterface>(op);
    if (!kernel || kernel.getShape().size() != 5 ||
        !llvm::all_of(op.getResults(), hasOneScale) ||
        !llvm::all_of(kernel.getExtraInputs(), hasOneScale))
      continue;
    isChanged = true;
    if (auto conv = dyn_cast<kernel::ConvOp>(op))
      splitConvolution(conv);
    else if (auto pool = dyn_cast<kernel::MaxPoolOp>(op))
      splitPool(pool, Max);
    else if (auto sum = dyn_cast<SumPoolOp>(op))
      splitPool(sum, Add);
  }
  if (!isChanged)
    return;
  foldConstants(body);
  eraseDeadOps(body);
  mergeMaps(body);
}

namespace {
struct SplitVolumes final
    : kernel::BlockPass<kernel::impl::SplitVolumesPassBase<SplitVolumes>,
                        kernel::splitVolumes> {};
} // namespace
