// Resize and GridSample, as weighted sums of gathers along one axis at a time.

#include "RaisedNode.h"

#include <cmath>

using namespace mlir;
using namespace qfuse;
using namespace qfuse::raising;
using enum MathKind;

Expr raising::interpolate(const Expr &x, int64_t axis,
                          ArrayRef<float> positions) {
  Shape below, above;
  std::vector<float> fractions;
  for (float position : positions) {
    position = std::fmin(std::fmax(position, 0), x.getExtent(axis) - 1);
    below.push_back(std::floor(position));
    above.push_back(std::ceil(position));
    fractions.push_back(position - below.back());
  }
  Expr low = x.take(axis, below), high = x.take(axis, above);
  return low + (high - low) * x.floats(fractions, std::ssize(fractions))
                                  .along(axis, x.getRank());
}

/// Keys' cubic kernel, for distances up to 1 and from 1 to 2.
template <typename Number>
static Number weighNear(const Number &d, double a) {
  return ((a + 2) * d - (a + 3)) * d * d + 1;
}
template <typename Number>
static Number weighFar(const Number &d, double a) {
  return ((a * d - 5 * a) * d + 8 * a) * d - 4 * a;
}

/// A cubic filter, or one that `stretch` widens against aliasing.
static Expr filter(RaisedNode &node, const Expr &x, int64_t axis,
                   ArrayRef<float> positions, double stretch) {
  constexpr double maxReach = 64;
  bool isCubic = node.getString("mode", "") == "cubic";
  double a = node.getFloat("cubic_coeff_a", -0.75),
         reach = std::ceil((isCubic ? 2 : 1) * stretch);
  if (reach > maxReach) {
    node.refuse("with a filter of over 128 taps");
    return x;
  }
  SmallVector<std::pair<Shape, std::vector<float>>, 0> taps(2 * reach);
  for (float position : positions) {
    int64_t index = std::floor(position) - reach;
    double total = 0;
    for (auto &[indices, weights] : taps) {
      double d = std::abs(++index - position) / stretch;
      double weight = !isCubic ? std::max(1 - d, 0.0)
                      : d <= 1 ? weighNear(d, a)
                      : d < 2  ? weighFar(d, a)
                               : 0;
      indices.push_back(std::clamp<int64_t>(index, 0, x.getExtent(axis) - 1));
      total += weights.emplace_back(indices.back() != index &&
                                            node.getInt("exclude_outside", 0)
                                        ? 0
                                        : weight);
    }
    for (auto &tap : taps)
      tap.second.back() /= total;
  }
  Expr sum;
  for (const auto &[indices, weights] : taps) {
    Expr term = x.take(axis, indices) *
                x.floats(weights, std::ssize(weights)).along(axis, x.getRank());
    sum = sum ? sum + term : term;
  }
  return sum;
}

/// Where each of `count` results lies among `extent` elements. The arithmetic
/// is in float, as ONNX Runtime's is. `low` and `high` bound a crop.
static std::vector<float> getPositions(RaisedNode &node, int64_t extent,
                                       int64_t count, float scale, float low,
                                       float high) {
  StringRef mode =
      node.getString("coordinate_transformation_mode",
                     node.opset < 11 ? "asymmetric" : "half_pixel");
  std::vector<float> positions;
  for (int64_t index = 0; index < count; ++index) {
    float x = index, last = extent - 1, centred = (x + 0.5F) / scale;
    if (mode == "asymmetric")
      x /= scale;
    else if (mode == "align_corners")
      x = count == 1 ? 0 : x * last / (count - 1);
    else if (mode == "half_pixel" || mode == "pytorch_half_pixel")
      x = count == 1 && mode != "half_pixel" ? 0 : centred - 0.5F;
    else if (mode == "half_pixel_symmetric")
      x = extent / 2.F * (1 - count / (scale * extent)) + centred - 0.5F;
    else if (mode == "tf_half_pixel_for_nn")
      x = centred;
    else if (mode == "tf_crop_and_resize")
      x = count == 1 ? (low + high) * last / 2
                     : low * last + x * (high - low) * last / (count - 1);
    else
      node.refuse("with the coordinates '" + mode + "'");
    positions.push_back(std::fmin(std::fmax(x, -0x1p30F), 0x1p30F));
  }
  // Runtimes disagree on whether a scale that changes no extent does anything,
  // and on the last corner of an extent that is rounded.
  if ((count == extent && scale != 1) ||
      (mode == "align_corners" && scale != static_cast<float>(count) / extent))
    node.refuse("with a scale on whose meaning runtimes disagree");
  return positions;
}

static Shape findNearest(const RaisedNode &node, ArrayRef<float> positions,
                         float scale, int64_t extent) {
  StringRef rounding =
      node.opset >= 11 ? node.getString("nearest_mode", "round_prefer_floor")
      : scale < 1      ? "ceil"
                       : "floor";
  return llvm::map_to_vector(positions, [&](double x) {
    // What rounding has moved off a tie is still one, as in ONNX Runtime.
    constexpr double tie = 0.5 + 1e-6;
    x = rounding == "floor"               ? std::floor(x)
        : rounding == "ceil"              ? std::ceil(x)
        : rounding == "round_prefer_ceil" ? std::floor(x + tie)
                                          : std::ceil(x - tie);
    return std::clamp<int64_t>(x, 0, extent - 1);
  });
}

static Results raiseResize(RaisedNode &node) {
  Expr x = node[0], isInside;
  StringRef mode = node.getString("mode", "nearest");
  bool crops = node.getString("coordinate_transformation_mode", "") ==
               "tf_crop_and_resize";
  Shape axes = node.toAxes(node.getInts("axes")), shape = node.getShape();
  std::vector<float> scales = node.getFloats("scales", node.opset < 11 ? 1 : 2),
                     box = crops ? node.getFloats("roi", 1)
                                 : std::vector<float>(2 * axes.size());
  if (std::ssize(shape) != x.getRank() || box.size() != 2 * axes.size() ||
      !llvm::is_contained({"cubic", "linear", "nearest"}, mode) ||
      (mode != "nearest" && !x.isFloat()))
    return node.refuse("in the mode '" + mode + "' on these inputs");
  for (auto [i, axis] : llvm::enumerate(axes)) {
    int64_t extent = x.getExtent(axis);
    float scale = scales.size() == axes.size()
                      ? scales[i]
                      : static_cast<float>(shape[axis]) / extent;
    std::vector<float> positions = getPositions(
        node, extent, shape[axis], scale, box[i], box[axes.size() + i]);
    double stretch = node.getInt("antialias", 0) && scale < 1 ? 1 / scale : 1;
    if (llvm::equal(positions, llvm::seq(extent)))
      continue;
    if (mode == "nearest")
      x = x.take(axis, findNearest(node, positions, scale, extent));
    else
      x = mode == "linear" && stretch == 1
              ? interpolate(x, axis, positions)
              : filter(node, x, axis, positions, stretch);
    Expr at = node.scalar.floats(positions, shape[axis])
                  .along(axis, x.getRank()),
         fits = (0 <= at) & (at <= extent - 1);
    isInside = isInside ? isInside & fits : fits;
  }
  return {crops && isInside
              ? isInside.select(x, node.getFloat("extrapolation_value", 0))
              : x};
}

namespace {
/// One element along an axis that a sample reads, and its share.
struct Tap {
  Expr index, weight;
};
} // namespace

/// Mirrors `x` at `low` and `high` until it lies between them.
static Expr reflect(const Expr &x, double low, double high) {
  double span = high - low;
  return span == 0 ? x * 0 + low
                   : high - ((x - low).apply(Mod, 2 * span) - span).apply(Abs);
}

/// `x` runs from -1 to 1 across an axis of `extent` elements.
static SmallVector<Tap> getTaps(const RaisedNode &node, Expr x,
                                int64_t extent) {
  bool isAligned = node.getInt("align_corners", 0);
  StringRef mode = node.getString("mode", "linear"),
            padding = node.getString("padding_mode", "zeros");
  x = isAligned ? (x + 1) / 2 * (extent - 1) : ((x + 1) * extent - 1) / 2;
  Expr floor = x.apply(Floor), fraction = x - floor;
  SmallVector<Tap> taps;
  if (mode == "nearest")
    taps = {{x.apply(Round), x.number(1)}};
  else if (mode.ends_with("linear"))
    taps = {{floor, 1 - fraction}, {floor + 1, fraction}};
  else
    taps = {{floor - 1, weighFar(1 + fraction, -0.75)},
            {floor, weighNear(fraction, -0.75)},
            {floor + 1, weighNear(1 - fraction, -0.75)},
            {floor + 2, weighFar(2 - fraction, -0.75)}};
  double margin = isAligned ? 0 : 0.5;
  for (auto &[index, weight] : taps) {
    if (padding == "reflection")
      index = reflect(index, -margin, extent - 1 + margin).apply(Round);
    if (padding == "zeros")
      weight = ((0 <= index) & (index < extent)).select(weight, 0);
    index = index.clamp(0, extent - 1)
                .cast(IntegerType::get(node.op->getContext(), 32));
  }
  return taps;
}

static Results raiseGridSample(RaisedNode &node) {
  Expr x = node[0], grid = node[1].cast(x.getElement());
  int64_t rank = x.getRank();
  if (grid.getRank() != rank || grid.getExtent(rank - 1) != rank - 2 ||
      rank > 5 || !x.isFloat())
    return node.refuse("on these inputs");
  Shape shape = grid.getShape();
  shape.pop_back();
  shape.insert(shape.begin() + 1, 1);
  // The grid's coordinates start with the last axis.
  auto taps =
      llvm::map_to_vector(llvm::seq<int64_t>(2, rank), [&](int64_t axis) {
        return getTaps(node,
                       grid.slice(rank - 1, rank - 1 - axis, 1).reshape(shape),
                       x.getExtent(axis));
      });
  SmallVector<Expr> indices = x.getIdentity();
  std::function<Expr(int64_t)> sample = [&](int64_t axis) {
    if (axis == rank)
      return x.gather(indices);
    Expr sum;
    for (const Tap &tap : taps[axis - 2]) {
      indices[axis] = tap.index;
      Expr term = sample(axis + 1) * tap.weight;
      sum = sum ? sum + term : term;
    }
    return sum;
  };
  return {sample(2)};
}

void raising::addSamplingRules(Rules &rules) {
  rules["GridSample"] = {raiseGridSample, 2, 3};
  rules["Resize"] = rules["Upsample"] = {raiseResize, 1, 1};
}
