// The result shape of a Resize or Upsample, and where it samples its input.

#include "InferMovement.h"
#include "llvm/ADT/STLExtras.h"

#include <cmath>

using namespace llvm;
using namespace qfuse;
using namespace qfuse::onnxio;

/// The factors of a Resize or Upsample, if they are constant.
static SmallVector<float> getScales(const Node &node) {
  if (const AttributeProto *scales = node.find("scales"))
    return {scales->floats().begin(), scales->floats().end()};
  SmallVector<float> scales;
  const Tensor *input = node.getConstant(node.opset < 11 ? 1 : 2);
  if (input && isFloat(input->type) && std::ssize(*input) <= maxRank)
    for (size_t i = 0; i < input->size(); ++i)
      scales.push_back(input->getFloat(i));
  return scales;
}

/// Runtimes multiply in different precisions, so both must agree.
static int64_t scaleExtent(int64_t extent, float scale) {
  double scaled = std::floor(static_cast<double>(extent) * scale);
  bool isSure = extent != dynamic && scaled >= 0 && scaled <= maxExtent &&
                scaled == std::floor(static_cast<float>(extent) * scale);
  return isSure ? static_cast<int64_t>(scaled) : dynamic;
}

/// Where a Resize from `extent` to `count` elements takes each; empty if that
/// is unknown. The arithmetic is in float, as ONNX Runtime's is.
static std::vector<float> getPositions(const Node &node, int64_t extent,
                                       int64_t count, float scale) {
  StringRef coordinates =
      node.getString("coordinate_transformation_mode",
                     node.opset < 11 ? "asymmetric" : "half_pixel");
  if (extent < 1 || count > maxIndices || !(scale > 0) ||
      !is_contained(
          {"align_corners", "asymmetric", "half_pixel", "pytorch_half_pixel"},
          coordinates))
    return {};
  std::vector<float> positions;
  for (int64_t index = 0; index < count; ++index) {
    auto x = static_cast<float>(index);
    if (coordinates == "asymmetric")
      x /= scale;
    else if (count == 1 && coordinates != "half_pixel")
      x = 0;
    else if (coordinates == "align_corners")
      x = x * (extent - 1) / (count - 1);
    else
      x = (x + 0.5F) / scale - 0.5F;
    positions.push_back(std::clamp<float>(x, 0, extent - 1));
  }
  return positions;
}

static void listNearest(const Node &node, unsigned axis,
                        ArrayRef<float> positions, float scale,
                        Inference &out) {
  StringRef rounding =
      node.opset >= 11 ? node.getString("nearest_mode", "round_prefer_floor")
      : scale < 1      ? "ceil"
                       : "floor";
  auto source = [&](int64_t index) -> int64_t {
    // What rounding has moved off a tie is still one, as in ONNX Runtime.
    constexpr double tie = 0.5 + 1e-6;
    double x = positions[index];
    return rounding == "floor"               ? std::floor(x)
           : rounding == "ceil"              ? std::ceil(x)
           : rounding == "round_prefer_ceil" ? std::floor(x + tie)
                                             : std::ceil(x - tie);
  };
  if (!positions.empty())
    listIndices(axis, positions.size(), source, out);
}

void onnxio::inferResize(const Node &node, Inference &out) {
  const Shape *input = pickFromInput(node, out, /*all=*/false);
  StringRef coordinates = node.getString("coordinate_transformation_mode", "");
  bool crops = coordinates == "tf_crop_and_resize";
  if (crops || node.getString("mode", "nearest") != "nearest")
    out.data.clear();
  if (!input)
    return;
  size_t rank = input->size();
  std::optional<Shape> axes = normalizeAxesOr(node.getInts("axes"), rank, rank);
  if (!axes)
    return;

  SmallVector<float> scales = crops ? SmallVector<float>() : getScales(node);
  Shape sizes;
  if (node.getString("keep_aspect_ratio_policy", "stretch") == "stretch")
    sizes = node.getExtents(3).value_or(Shape());
  // This mode shifts even an axis that keeps its extent.
  bool shifts = coordinates == "tf_half_pixel_for_nn";
  Shape &shape = copyAxes(*input, out);
  out.all = !shifts;
  for (auto [i, axis] : enumerate(*axes)) {
    int64_t factor = dynamic;
    if (scales.size() == axes->size()) {
      shape[axis] = scaleExtent(shape[axis], scales[i]);
      if (scales[i] == std::floor(scales[i]))
        factor = scaleExtent(1, scales[i]);
    } else {
      shape[axis] = sizes.size() == axes->size() ? sizes[i] : dynamic;
      factor = divide(shape[axis], (*input)[axis]);
    }
    if (factor != 1) {
      out.axes[axis] = -1;
      int64_t extent = (*input)[axis], count = shape[axis];
      float ratio = static_cast<float>(count) / extent,
            scale = scales.size() == axes->size() ? scales[i] : ratio;
      // Runtimes disagree on whether a scale that changes no extent does
      // anything.
      if (count != extent)
        listNearest(node, axis, getPositions(node, extent, count, scale), scale,
                    out);
    }
    out.all &= factor > 0;
  }
  if (shifts)
    out.axes.clear();
}
