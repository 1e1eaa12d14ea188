// Convolutions of an image that slices have spread over channels, as the Focus
// layer of YOLOv5 and YOLOX does.

#include "Utilities.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Kernel/IR/Ops.h"
#include "llvm/ADT/DenseSet.h"

namespace qfuse::kernel {
#define GEN_PASS_DEF_FOLDSLICESPASS
#include "qfuse/Kernel/Transforms/Passes.h.inc"
} // namespace qfuse::kernel

using namespace mlir;
using namespace qfuse;
using namespace qfuse::kernel;

/// Wider filters than AlexNet's gain nothing, and back ends may refuse them.
constexpr int64_t maxTaps = 11;

namespace {
/// Every `steps`-th row and column of `image`, from `starts` to the end.
struct Phase {
  Value image;
  std::array<int64_t, 2> starts{0, 0}, steps{1, 1};
};
} // namespace

static std::optional<Phase> findPhase(Value value) {
  Phase phase{value};
  while (auto gather = phase.image.getDefiningOp<kernel::GatherOp>()) {
    if (!gather.getIndicesAlong(0).empty() ||
        !gather.getIndicesAlong(1).empty())
      return std::nullopt;
    for (unsigned axis : {0, 1}) {
      ArrayRef<int64_t> indices = gather.getIndicesAlong(2 + axis);
      if (indices.empty())
        continue;
      int64_t extent = gather.getInput().getType().getDimSize(2 + axis),
              step = extent / std::ssize(indices);
      if (step * std::ssize(indices) != extent)
        return std::nullopt;
      for (auto [position, index] : llvm::enumerate(indices))
        if (std::cmp_not_equal(index, indices.front() + position * step))
          return std::nullopt;
      phase.starts[axis] = phase.starts[axis] * step + indices.front();
      phase.steps[axis] *= step;
    }
    phase.image = gather.getInput();
  }
  return phase;
}

/// The inputs of `concat`, if together they hold each pixel of one image once.
static SmallVector<Phase> findPhases(ConcatOp concat) {
  SmallVector<Phase> phases;
  DenseSet<std::pair<int64_t, int64_t>> starts;
  for (Value input : concat.getInputs()) {
    std::optional<Phase> phase = findPhase(input);
    if (!phase)
      return {};
    phases.push_back(*phase);
    if (phase->image != phases.front().image ||
        phase->steps != phases.front().steps ||
        std::cmp_not_equal(llvm::product_of(phase->steps),
                           concat.getInputs().size()) ||
        Grid::of(phase->image) != Grid::of(concat.getResult()) ||
        !starts.insert({phase->starts[0], phase->starts[1]}).second)
      return {};
  }
  return phases;
}

/// A filter whose taps are those of all phases, each where its pixel lies.
static Value mergeFilters(kernel::ConvOp conv, ArrayRef<int32_t> codes,
                          ArrayRef<Phase> phases) {
  RankedTensorType type = conv.getWeight().getType();
  auto [down, across] = phases.front().steps;
  int64_t channels = type.getDimSize(1) / std::ssize(phases),
          height = type.getDimSize(2) * down,
          width = type.getDimSize(3) * across;
  std::vector<int32_t> moved(codes.size());
  const int32_t *code = codes.begin();
  for (int64_t output : llvm::seq(type.getDimSize(0)))
    for (const Phase &phase : phases)
      for (int64_t plane :
           llvm::seq(output * channels, (output + 1) * channels))
        for (int64_t y = phase.starts[0]; y < height; y += down)
          for (int64_t x = phase.starts[1]; x < width; x += across)
            moved[(plane * height + y) * width + x] = *code++;
  OpBuilder builder(conv);
  return createConstant(
      builder, conv.getWeight().getLoc(),
      type.clone({type.getDimSize(0), channels, height, width}), moved);
}

static void fold(kernel::ConvOp conv) {
  WindowAttr window = conv.getWindow();
  auto concat = conv.getInput().getDefiningOp<ConcatOp>();
  if (!concat || !concat->hasOneUse() || concat.getAxis() != 1 ||
      conv.getGroups() != 1 || window.getRank() != 2)
    return;
  SmallVector<Phase> phases = findPhases(concat);
  if (phases.empty())
    return;

  std::array<int64_t, 2> taps{}, strides{};
  std::array<int64_t, 4> pads{};
  for (auto [axis, step] : llvm::enumerate(phases.front().steps)) {
    auto [before, after] =
        window.getPadding(axis, conv.getInput().getType().getDimSize(2 + axis));
    taps[axis] = window.getKernel()[axis] * step;
    strides[axis] = window.getStride(axis) * step;
    pads[axis] = before * step;
    pads[2 + axis] = after * step;
    if (window.getDilation(axis) != 1 || taps[axis] > maxTaps)
      return;
  }
  std::optional<std::vector<int32_t>> codes = readCodes(conv.getWeight());
  if (!codes)
    return;
  conv.getWeightMutable().assign(mergeFilters(conv, *codes, phases));
  conv.getInputMutable().assign(phases.front().image);
  conv.setWindowAttr(WindowAttr::get(conv.getContext(), taps, strides, {}, pads,
                                     WindowMode::Floor));
}

void kernel::foldSlices(Block &body) {
  for (kernel::ConvOp conv : body.getOps<kernel::ConvOp>())
    fold(conv);
}

namespace {
struct FoldSlices final
    : kernel::BlockPass<kernel::impl::FoldSlicesPassBase<FoldSlices>,
                        kernel::foldSlices> {};
} // namespace
