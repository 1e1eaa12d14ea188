// Describing convolutions and matrix products as implicit matrix products.

#include "Gemm.h"

#include "Filter.h"

#include <numeric>

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;

/// The widest copy that reads all channels on `axis` without leaving the view.
static int64_t getGranule(const View &bytes, unsigned axis) {
  return bytes.getAccessWidth(
      axis, std::max<int64_t>(llvm::PowerOf2Ceil(bytes.shape[axis]), 4));
}

bool Gemm::canRead(const View &input, unsigned axis) {
  return getGranule(input.asBytes(axis), axis) >= 4;
}

int64_t Gemm::getNumProducts() const {
  int64_t count = 1;
  for (Dimension dimension : products)
    count *= dimension.extent;
  return count;
}

static int32_t getZeroPoint(Type element) {
  Grid grid = Grid::of(element);
  return grid ? grid.getChannel().zeroPoint : 0;
}

static Gemm start(Operation *op, const View &input, unsigned axis) {
  Gemm gemm;
  gemm.input = input.asBytes(axis);
  gemm.inputElement = gemm.weightElement = input.element;
  if (!getFloat8Name(input.element).empty())
    gemm.weightElement = kernel::getFloat8Type(op, 1);
  gemm.zeroPoint = getZeroPoint(input.element);
  gemm.granule = getGranule(gemm.input, axis);
  gemm.tapBytes = llvm::alignTo(gemm.input.shape[axis], gemm.granule);
  // A weight of zero cancels any integer in the channel padding, but not a NaN.
  if (!gemm.isInteger() && gemm.tapBytes != gemm.input.shape[axis])
    gemm.liveBytes = gemm.input.shape[axis];
  return gemm;
}

/// Treats adjacent pixels of a narrow input as one, if every window starts on
/// such a pixel once the filter is widened with zeros. A first layer with
/// stride 2 then needs half as many copies. Returns the zero taps added on the
/// left.
static int64_t fusePixels(Gemm &gemm) {
  WindowAxis &width = gemm.windowAxes[1];
  if (!gemm.isInteger() || width.padBefore < 0 || width.dilation != 1 ||
      width.taps == 1 || width.pitch != gemm.tapBytes ||
      gemm.tapBytes != gemm.granule)
    return 0;
  int64_t factor =
      std::gcd(std::gcd(width.stride, width.extent), chunkBytes / gemm.granule);
  int64_t offsets =
      gemm.input.offset | gemm.batch.stride | gemm.windowAxes[0].pitch;
  if (offsets % (factor * gemm.granule) != 0)
    return 0;
  int64_t added = llvm::alignTo(width.padBefore, factor) - width.padBefore;
  width.taps = llvm::divideCeil(width.taps + added, factor);
  width.padBefore = (width.padBefore + added) / factor;
  width.extent /= factor;
  width.stride /= factor;
  width.pitch = gemm.tapBytes = gemm.granule *= factor;
  return added;
}

/// Joins the fewest groups that make whole sectors of input, or else whole
/// chunks, and whole tiles of columns. Within such a bundle the weights are
/// block diagonal. Returns their number.
static int64_t bundleGroups(Gemm &gemm, int64_t groups) {
  constexpr int64_t leastColumns = 16;
  int64_t outputs = gemm.columns / groups, bytes = gemm.input.shape[1] / groups;
  for (int64_t unit : {sectorBytes, chunkBytes}) {
    int64_t joined = std::lcm(unit / std::gcd(bytes, unit),
                              leastColumns / std::gcd(outputs, leastColumns));
    if (joined >= groups)
      break;
    int64_t readable =
        gemm.isInteger() ? gemm.input.padded[1] : gemm.input.shape[1];
    if (gemm.granule != chunkBytes ||
        static_cast<int64_t>(llvm::alignTo(groups, joined)) * bytes > readable)
      continue;
    gemm.tapBytes = joined * bytes;
    gemm.bundleColumns = joined * outputs;
    return joined;
  }
  return groups;
}

static LogicalResult checkSize(Operation *op, const Gemm &gemm) {
  if (gemm.getDepth() > (1 << 30) / gemm.columns)
    return kernel::refuse(op)
           << "its weights are too large for 32-bit addressing";
  return success();
}

/// Completes a convolution whose windows are set.
static FailureOr<Gemm> finish(Operation *op, Gemm gemm, const Filter &filter) {
  int64_t size =
      gemm.input.shape[1] / (filter.groups.extent * filter.inputs.extent);
  gemm.batch = {gemm.input.shape[0], gemm.input.strides[0]};
  gemm.columns = filter.groups.extent * filter.outputs.extent;
  ColumnLayout layout{bundleGroups(gemm, filter.groups.extent)};
  int64_t pixel = gemm.tapBytes / size;
  layout.offset = fusePixels(gemm) * pixel;
  layout.tapStrides = {gemm.windowAxes[1].taps * gemm.tapBytes / size, pixel};

  int64_t maskedTaps = 0;
  for (const WindowAxis &along : gemm.windowAxes)
    maskedTaps += along.isPadded() ? along.taps : 0;
  if (maskedTaps > Gemm::maxMaskedTaps)
    return kernel::refuse(op)
           << "its window's padded extents add up to " << maskedTaps
           << ", and the limit is " << Gemm::maxMaskedTaps;
  if (failed(checkSize(op, gemm)))
    return failure();
  setWeights(gemm, filter, layout);
  return gemm;
}

/// The weight is `[outputs, inputs, taps...]`, with the groups on its first
/// axis.
template <typename Op>
static Filter getFilter(Op op, const WindowAxes &windowAxes) {
  ArrayRef<int64_t> shape = op.getWeight().getType().getShape();
  int64_t groups = op.getGroups(),
          taps = windowAxes[0].taps * windowAxes[1].taps;
  return {.constant = op.getWeight(),
          .groups = {groups, shape[0] / groups * shape[1] * taps},
          .outputs = {shape[0] / groups, shape[1] * taps},
          .inputs = {shape[1], taps},
          .taps = {{{windowAxes[0].taps, windowAxes[1].taps},
                    {windowAxes[1].taps, 1}}}};
}

FailureOr<Gemm> Gemm::get(kernel::ConvOp op, const View &input) {
  Gemm gemm = start(op, input, 1);
  FailureOr<WindowAxes> windowAxes =
      getWindowAxes(op, gemm.input, op.getWindow());
  if (failed(windowAxes))
    return failure();
  gemm.windowAxes = *windowAxes;
  return finish(op, std::move(gemm), getFilter(op, *windowAxes));
}

/// Output `o` gets tap `r` of input `i` where `o = i * stride + r * dilation -
/// padBefore`. For one phase of `o`, those taps make an ordinary window. `taps`
/// becomes theirs, and the first of them is returned.
static int64_t keepPhase(WindowAxis &along, Dimension &taps, int64_t phase,
                         int64_t outputs) {
  int64_t common = std::gcd(along.stride, along.dilation);
  int64_t period = along.stride / common, last = along.taps - 1;
  auto getDistance = [&] {
    return last * along.dilation - along.padBefore - phase;
  };
  while (last >= 0 && getDistance() % along.stride != 0)
    --last;
  int64_t first = last * taps.stride;
  taps = {last < 0 ? 0 : last / period + 1, -period * taps.stride};
  along = {.extent = along.extent,
           .pitch = along.pitch,
           .count = llvm::divideCeilSigned(outputs - phase, along.stride),
           .taps = std::max<int64_t>(taps.extent, 1),
           .dilation = along.dilation / common,
           .padBefore = last < 0 ? 0 : getDistance() / along.stride};
  return first;
}

FailureOr<Gemm> Gemm::get(kernel::ConvTransposeOp op, const View &input,
                          ArrayRef<int64_t> phase) {
  Gemm gemm = start(op, input, 1);
  FailureOr<WindowAxes> windowAxes =
      getWindowAxes(op, gemm.input, op.getWindow());
  if (failed(windowAxes))
    return failure();
  gemm.windowAxes = *windowAxes;
  Filter filter = getFilter(op, *windowAxes);
  std::swap(filter.outputs, filter.inputs);
  Extents shape = getExtents(op.getResult(0).getType());
  for (auto [axis, own] : llvm::enumerate(phase)) {
    size_t index = axis + gemm.windowAxes.size() - phase.size();
    filter.offset += keepPhase(gemm.windowAxes[index], filter.taps[index], own,
                               shape[2 + axis]);
  }
  return finish(op, std::move(gemm), filter);
}

FailureOr<Gemm> Gemm::get(kernel::ConvOp op, Operands producer) {
  View codes = View::layOut(op.getInput().getType(), std::nullopt);
  FailureOr<WindowAxes> windowAxes = getWindowAxes(op, codes, op.getWindow());
  if (failed(windowAxes))
    return failure();
  Gemm gemm{.inputElement = codes.element,
            .batch = {codes.shape[0], 0},
            .windowAxes = *windowAxes,
            .granule = 4,
            .tapBytes = 4,
            .zeroPoint = getZeroPoint(codes.element),
            .producer = std::move(producer),
            .columns = op.getWeight().getType().getDimSize(0)};
  // The four lanes of a row then always hold adjacent taps.
  gemm.windowAxes[1].taps = llvm::alignTo(gemm.windowAxes[1].taps, 4);
  setWeights(
      gemm, getFilter(op, *windowAxes),
      {.tapStrides = {gemm.windowAxes[1].taps * gemm.tapBytes, gemm.tapBytes}});
  return gemm;
}

/// Makes B the view `weight`, and a product of each index of the leading axes.
static Gemm multiplyViews(kernel::MatMulOp op, const View &input, View weight) {
  Extents shape = getExtents(op.getResult(0).getType());
  if (input.getRank() == 1)
    shape.insert(shape.begin(), 1);
  unsigned rank = shape.size();
  int64_t depth = input.shape.back(),
          columns = std::exchange(shape.back(), depth);
  Gemm gemm = start(op, input.broadcast(shape), rank - 1);
  for (unsigned axis : llvm::seq(rank - 2))
    gemm.products.push_back({shape[axis], gemm.input.strides[axis]});
  gemm.batch = {shape[rank - 2], gemm.input.strides[rank - 2]};
  if (gemm.tapBytes != gemm.input.shape.back())
    gemm.liveBytes = gemm.input.shape.back();

  if (!op.getTransposeWeight()) {
    auto order = llvm::to_vector(llvm::seq<int64_t>(weight.getRank()));
    std::swap(order.end()[-1], order.end()[-2]);
    weight = weight.transpose(order);
  }
  shape[rank - 2] = gemm.columns = columns;
  gemm.factor = weight.broadcast(shape);
  gemm.weightElement = weight.element;
  if (int32_t zeroPoint = getZeroPoint(weight.element))
    gemm.weightZeroPoints.assign(columns, zeroPoint);
  return gemm;
}

FailureOr<Gemm> Gemm::get(kernel::MatMulOp op, const View &input,
                          std::optional<View> weight) {
  if (weight)
    return multiplyViews(op, input, *weight);
  unsigned axis = input.getRank() - 1;
  Gemm gemm = start(op, input, axis);
  SmallVector<Dimension> rows;
  for (unsigned outer : llvm::seq(axis))
    rows.push_back({input.shape[outer], gemm.input.strides[outer]});
  rows = collapse(rows);
  if (rows.size() > 3)
    return kernel::refuse(op) << "its input has more than 3 transposed axes";

  // The rows are the pixels of a 1x1 convolution.
  rows.insert(rows.begin(), 3 - rows.size(), Dimension{1, 0});
  gemm.batch = rows.front();
  for (auto [along, row] :
       llvm::zip_equal(gemm.windowAxes, llvm::drop_begin(rows)))
    along = {.extent = row.extent, .pitch = row.stride, .count = row.extent};

  ArrayRef<int64_t> shape = op.getWeight().getType().getShape();
  Filter filter{.constant = op.getWeight(),
                .outputs = {shape[0], shape[1]},
                .inputs = {shape[1], 1}};
  if (!op.getTransposeWeight())
    std::swap(filter.outputs, filter.inputs);
  gemm.columns = filter.outputs.extent;
  if (failed(checkSize(op, gemm)))
    return failure();
  // Without tensor cores, unpacking costs more than many rows gain by it.
  constexpr int64_t maxFloatRows = 32;
  if (auto blocks = op.getWeight().getDefiningOp<DequantizeBlocksOp>();
      blocks && (gemm.usesTensorCores() || (gemm.getRows() <= maxFloatRows &&
                                            gemm.granule == chunkBytes)))
    gemm.blockWeights.emplace(blocks, gemm.inputElement);
  else
    setWeights(gemm, filter, {});
  return gemm;
}
