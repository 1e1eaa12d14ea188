// Result shapes of the standard ops that only move elements, and which axes
// they leave alone.

#include "InferMovement.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringMap.h"

using namespace llvm;
using namespace qfuse;
using namespace qfuse::onnxio;

static int64_t add(int64_t a, int64_t b) {
  int64_t sum = 0;
  return a == dynamic || b == dynamic || AddOverflow(a, b, sum) ? dynamic : sum;
}

int64_t onnxio::divide(int64_t a, int64_t b) {
  return a >= 0 && b > 0 && a % b == 0 ? a / b : dynamic;
}

const Shape *onnxio::pickFromInput(const Node &node, Inference &out, bool all) {
  for (Facts &result : out.results)
    result.type = node[0].type;
  out.data = {0};
  out.all = all;
  return node[0].shape ? &*node[0].shape : nullptr;
}

Shape &onnxio::copyAxes(const Shape &input, Inference &out) {
  append_range(out.axes, seq<int64_t>(input.size()));
  return out.results[0].shape.emplace(input);
}

bool onnxio::listIndices(unsigned axis, int64_t count,
                         function_ref<int64_t(int64_t)> source,
                         Inference &out) {
  if (count < 1 || count > maxIndices)
    return false;
  out.indices.resize(out.axes.size());
  append_range(out.indices[axis], map_range(seq(count), source));
  return true;
}

/// `axes` counted from the front, if they exist and differ.
static std::optional<Shape> normalizeAxes(const std::optional<Shape> &axes,
                                          size_t rank) {
  if (!axes || std::cmp_greater(rank, maxRank))
    return std::nullopt;
  Shape normal;
  for (int64_t axis : *axes) {
    std::optional<unsigned> index = normalizeAxis(axis, rank);
    if (!index || is_contained(normal, *index))
      return std::nullopt;
    normal.push_back(*index);
  }
  return normal;
}

std::optional<Shape> onnxio::normalizeAxesOr(const std::optional<Shape> &axes,
                                             size_t rank, size_t count) {
  return normalizeAxes(
      axes && axes->empty() ? to_vector<4>(seq<int64_t>(count)) : axes, rank);
}

static void inferIdentity(const Node &node, Inference &out) {
  if (const Shape *input = pickFromInput(node, out, /*all=*/true))
    copyAxes(*input, out);
}

static void inferDropout(const Node &node, Inference &out) {
  inferIdentity(node, out);
  const Tensor *mode = node.getConstant(2);
  bool isInference =
      !node.has(2) || (mode && mode->type == TensorProto::BOOL &&
                       mode->size() == 1 && !mode->getInteger(0));
  if (!isInference || out.results.size() > 1)
    out.data.clear();
  if (out.results.size() > 1)
    out.results[1].type = node.opset < 10 ? 0 : TensorProto::BOOL;
}

//===----------------------------------------------------------------------===//
// The same elements in another shape
//===----------------------------------------------------------------------===//

/// An axis survives if one of equal extent has as many elements after it.
static void matchAxes(const Shape &from, const Shape &to, Inference &out) {
  out.axes.assign(from.size(), -1);
  for (auto [axis, extent] : enumerate(from)) {
    int64_t tail = multiply(ArrayRef(from).drop_front(axis));
    for (auto [other, otherExtent] : enumerate(to))
      if (tail > 0 && extent == otherExtent &&
          tail == multiply(ArrayRef(to).drop_front(other)))
        out.axes[axis] = other;
  }
}

static void inferReshape(const Node &node, Inference &out) {
  const Shape *input = pickFromInput(node, out, /*all=*/true);
  std::optional<Shape> shape = node.getExtents(1);
  if (!shape)
    return;
  // A copied extent is on both sides, so the rest is known without it.
  Shape from = input ? *input : Shape{dynamic}, to = *shape;
  int64_t *rest = nullptr;
  for (auto [axis, extent] : enumerate(*shape)) {
    if (extent == 0 && !node.getInt("allowzero", 0)) {
      bool exists = input && axis < input->size();
      extent = exists ? std::exchange(from[axis], 1) : dynamic;
      to[axis] = exists ? 1 : dynamic;
    } else if (extent == -1 && !rest) {
      rest = &extent;
      to[axis] = 1;
    }
  }
  if (rest)
    *rest = divide(multiply(from), multiply(to));
  if (input)
    matchAxes(*input, *shape, out);
  out.results[0].shape = shape;
}

static void inferFlatten(const Node &node, Inference &out) {
  const Shape *input = pickFromInput(node, out, /*all=*/true);
  Shape &shape = out.results[0].shape.emplace(2, dynamic);
  if (!input)
    return;
  int64_t axis = node.getInt("axis", 1);
  if (axis != std::ssize(*input) && !normalizeAxis(axis, input->size()))
    return;
  axis += axis < 0 ? input->size() : 0;
  shape = {multiply(ArrayRef(*input).take_front(axis)),
           multiply(ArrayRef(*input).drop_front(axis))};
  matchAxes(*input, shape, out);
}

static void inferSqueeze(const Node &node, Inference &out) {
  const Shape *input = pickFromInput(node, out, /*all=*/true);
  if (!input)
    return;
  std::optional<Shape> axes =
      normalizeAxes(node.getList("axes", 1, 13), input->size());
  // Runtimes disagree on a list of axes that is there but empty.
  if (!axes || (axes->empty() && (is_contained(*input, dynamic) ||
                                  node.has(1) || node.find("axes"))))
    return;
  Shape &shape = out.results[0].shape.emplace();
  for (auto [axis, extent] : enumerate(*input)) {
    bool isDropped = axes->empty() ? extent == 1 : is_contained(*axes, axis);
    out.axes.push_back(isDropped ? -1 : shape.size());
    if (!isDropped)
      shape.push_back(extent);
  }
}

static void inferUnsqueeze(const Node &node, Inference &out) {
  const Shape *input = pickFromInput(node, out, /*all=*/true);
  std::optional<Shape> axes = node.getList("axes", 1, 13);
  if (!input || !axes)
    return;
  size_t rank = input->size() + axes->size();
  axes = normalizeAxes(axes, rank);
  if (!axes)
    return;
  Shape &shape = out.results[0].shape.emplace(rank, 1);
  for (auto [axis, extent] : enumerate(shape)) {
    if (is_contained(*axes, axis))
      continue;
    extent = (*input)[out.axes.size()];
    out.axes.push_back(axis);
  }
}

std::optional<Shape> onnxio::getPermutation(const Node &node) {
  Shape permutation = node.getInts("perm");
  if (permutation.empty() && !node[0].shape)
    return std::nullopt;
  size_t rank = node[0].shape ? node[0].shape->size() : permutation.size();
  if (permutation.empty())
    return Shape(reverse(seq<int64_t>(rank)));
  if (permutation.size() != rank ||
      normalizeAxes(permutation, rank) != permutation)
    return std::nullopt;
  return permutation;
}

static void inferTranspose(const Node &node, Inference &out) {
  const Shape *input = pickFromInput(node, out, /*all=*/true);
  std::optional<Shape> permutation = getPermutation(node);
  if (!input || !permutation)
    return;
  Shape &shape = copyAxes(*input, out);
  for (auto [to, from] : enumerate(*permutation)) {
    shape[to] = (*input)[from];
    out.axes[from] = to;
  }
}

static void inferDepthAndSpace(const Node &node, Inference &out) {
  const Shape *input = pickFromInput(node, out, /*all=*/true);
  Shape shape = input ? *input : Shape(4, dynamic);
  if (shape.size() != 4)
    return;
  int64_t block = node.getInt("blocksize", dynamic);
  bool toSpace = node.getOpType() == "DepthToSpace";
  auto scale = [](int64_t &extent, int64_t factor, bool grows) {
    extent = grows ? multiply({extent, factor}) : divide(extent, factor);
  };
  scale(shape[1], multiply({block, block}), !toSpace);
  scale(shape[2], block, toSpace);
  scale(shape[3], block, toSpace);
  out.results[0].shape = shape;
  out.axes = {0, -1, -1, -1};
}

//===----------------------------------------------------------------------===//
// Fewer elements
//===----------------------------------------------------------------------===//

static SliceAxis cut(int64_t extent, int64_t start, int64_t end, int64_t step) {
  SliceAxis slice{.isWhole = false};
  // ONNX Runtime reads the largest integer as "to the end" in both directions.
  if (extent == dynamic || step == 0 || !isInt<48>(step) ||
      (step < 0 && (end >= INT32_MAX || extent == 0)))
    return slice;
  start += start < 0 ? extent : 0;
  end += end < 0 ? extent : 0;
  slice.step = step;
  slice.start = std::clamp<int64_t>(start, 0, step > 0 ? extent : extent - 1);
  end = step > 0 ? std::clamp<int64_t>(end, 0, extent)
                 : std::clamp<int64_t>(end, -1, extent - 1);
  slice.count = std::max<int64_t>(divideCeilSigned(end - slice.start, step), 0);
  slice.isWhole = step == 1 && slice.count == extent;
  return slice;
}

std::optional<SmallVector<SliceAxis>> onnxio::getSliceAxes(const Node &node) {
  if (!node[0].shape)
    return std::nullopt;
  const Shape &input = *node[0].shape;
  std::optional<Shape> starts = node.getList("starts", 1, 10),
                       ends = node.getList("ends", 2, 10),
                       steps = node.getList("steps", 4, 10);
  std::optional<Shape> axes =
      normalizeAxesOr(node.getList("axes", 3, 10), input.size(),
                      starts ? starts->size() : input.size());
  if (!axes)
    return std::nullopt;
  if (steps && steps->empty())
    steps->assign(axes->size(), 1);
  bool isKnown = all_of(ArrayRef{starts, ends, steps}, [&](const auto &list) {
    return list && list->size() == axes->size();
  });

  SmallVector<SliceAxis> slices;
  for (int64_t extent : input)
    slices.push_back({.count = extent});
  for (auto [i, axis] : enumerate(*axes))
    slices[axis] = isKnown
                       ? cut(input[axis], (*starts)[i], (*ends)[i], (*steps)[i])
                       : SliceAxis{.isWhole = false};
  return slices;
}

static void inferSlice(const Node &node, Inference &out) {
  const Shape *input = pickFromInput(node, out, /*all=*/false);
  if (!input)
    return;
  Shape &shape = out.results[0].shape.emplace(input->size(), dynamic);
  std::optional<SmallVector<SliceAxis>> slices = getSliceAxes(node);
  if (!slices)
    return;
  out.axes.assign(input->size(), -1);
  out.all = true;
  for (auto [axis, slice] : enumerate(*slices)) {
    shape[axis] = slice.count;
    out.all &= slice.isWhole;
    auto source = [&](int64_t i) { return slice.start + i * slice.step; };
    if (slice.isWhole || listIndices(axis, slice.count, source, out))
      out.axes[axis] = axis;
  }
}

static void inferGather(const Node &node, Inference &out) {
  const Shape *input = pickFromInput(node, out, /*all=*/false);
  if (!input || !node[1].shape)
    return;
  auto gathered = normalizeAxis(node.getInt("axis", 0), input->size());
  if (!gathered)
    return;
  Shape &shape = out.results[0].shape.emplace();
  for (auto [axis, extent] : enumerate(*input)) {
    out.axes.push_back(axis == *gathered ? -1 : shape.size());
    if (axis == *gathered)
      shape.append(*node[1].shape);
    else
      shape.push_back(extent);
  }

  const Tensor *indices = node.getConstant(1);
  int64_t extent = (*input)[*gathered];
  if (!indices || !isSignedInteger(indices->type) || extent == dynamic)
    return;
  auto source = [&](int64_t i) {
    int64_t index = indices->getInteger(i);
    return index < 0 ? index + extent : index;
  };
  if (listIndices(*gathered, std::ssize(*indices), source, out) &&
      indices->shape.size() == 1)
    out.axes[*gathered] = *gathered;
}

static void inferGatherElements(const Node &node, Inference &out) {
  pickFromInput(node, out, /*all=*/false);
  out.results[0].shape = node[1].shape;
}

static void inferGatherND(const Node &node, Inference &out) {
  const Shape *input = pickFromInput(node, out, /*all=*/false);
  if (!input || !node[1].shape || node[1].shape->empty())
    return;
  Shape shape = *node[1].shape;
  int64_t indexed = add(shape.pop_back_val(), node.getInt("batch_dims", 0));
  if (indexed < 0 || indexed > std::ssize(*input))
    return;
  append_range(shape, drop_begin(*input, indexed));
  out.results[0].shape = shape;
}

static void inferSplit(const Node &node, Inference &out) {
  const Shape *input = pickFromInput(node, out, /*all=*/true);
  auto axis = normalizeAxis(node.getInt("axis", 0), input ? input->size() : 0);
  if (!axis)
    return;
  int64_t count = out.results.size(), extent = (*input)[*axis];
  std::optional<Shape> sizes = node.getList("split", 1, 13);
  if (sizes && sizes->empty() && extent != dynamic) {
    int64_t size = node.opset < 18 ? divide(extent, count)
                                   : divideCeilSigned(extent, count);
    int64_t others = multiply({size, count - 1});
    if (others != dynamic && others <= extent) {
      sizes->assign(count, size);
      sizes->back() = extent - others;
    }
  }
  Shape shape = copyAxes(*input, out);
  out.axes[*axis] = -1;
  for (auto [i, result] : enumerate(out.results)) {
    shape[*axis] = sizes && std::ssize(*sizes) == count ? (*sizes)[i] : dynamic;
    result.shape = shape;
  }
}

//===----------------------------------------------------------------------===//
// More elements
//===----------------------------------------------------------------------===//

static void inferConcat(const Node &node, Inference &out) {
  Facts &result = out.results[0];
  out.all = true;
  for (unsigned i : seq<unsigned>(node.inputs.size())) {
    out.data.push_back(i);
    result.type = std::max(result.type, node[i].type);
    if (!result.shape)
      result.shape = node[i].shape;
  }
  size_t rank = result.shape ? result.shape->size() : 0;
  std::optional<unsigned> axis =
      normalizeAxis(node.getInt("axis", dynamic), rank);
  std::optional<Shape> shape = std::exchange(result.shape, std::nullopt);
  if (!axis)
    return;
  (*shape)[*axis] = 0;
  for (int64_t input : out.data) {
    Shape part = node[input].shape.value_or(Shape(rank, dynamic));
    if (part.size() != rank)
      return;
    part[*axis] = (*shape)[*axis] = add((*shape)[*axis], part[*axis]);
    for (auto [extent, other] : zip_equal(*shape, part)) {
      if (extent != other && extent != dynamic && other != dynamic)
        return;
      extent = std::max(extent, other);
    }
  }
  result.shape = shape;
}

static void inferExpand(const Node &node, Inference &out) {
  const Shape *input = pickFromInput(node, out, /*all=*/false);
  std::optional<Shape> wanted = node.getExtents(1);
  if (!input || !wanted)
    return;
  std::optional<Shape> shape = broadcast(*input, *wanted);
  if (!shape)
    return;
  out.all = !is_contained(*shape, 0);
  size_t offset = shape->size() - input->size();
  for (auto [axis, extent] : enumerate(*input))
    out.axes.push_back(extent != dynamic && extent == (*shape)[offset + axis]
                           ? offset + axis
                           : -1);
  out.results[0].shape = shape;
}

static void inferTile(const Node &node, Inference &out) {
  const Shape *input = pickFromInput(node, out, /*all=*/false);
  std::optional<Shape> repeats = node.getExtents(1);
  if (!input || !repeats || repeats->size() != input->size())
    return;
  Shape &shape = copyAxes(*input, out);
  for (auto [axis, count] : enumerate(*repeats)) {
    if (count == 1)
      continue;
    int64_t extent = shape[axis];
    shape[axis] = multiply({extent, count});
    out.axes[axis] = -1;
    if (listIndices(
            axis, shape[axis], [&](int64_t i) { return i % extent; }, out))
      out.axes[axis] = axis;
  }
  out.all = !is_contained(*repeats, 0);
}

std::optional<Shape> onnxio::getPads(const Node &node) {
  std::optional<Shape> pads = node.getList("pads", 1, 11);
  if (!pads || pads->size() % 2)
    return std::nullopt;
  size_t count = pads->size() / 2;
  if (!node[0].shape && node.has(3))
    return std::nullopt;
  size_t rank = node[0].shape ? node[0].shape->size() : count;
  std::optional<Shape> axes =
      normalizeAxesOr(node.getList("axes", 3, 11), rank, rank);
  if (!axes || axes->size() != count)
    return std::nullopt;
  Shape all(2 * rank, 0);
  for (auto [i, axis] : enumerate(*axes)) {
    all[axis] = (*pads)[i];
    all[rank + axis] = (*pads)[count + i];
  }
  return all;
}

/// A Pad brings in a constant, so it does not pick.
static void inferPad(const Node &node, Inference &out) {
  out.results[0] = {node[0].type, node[0].shape};
  if (!node[0].shape)
    return;
  std::optional<Shape> pads = getPads(node);
  size_t rank = node[0].shape->size();
  for (auto [axis, extent] : enumerate(*out.results[0].shape))
    extent =
        pads ? add(extent, add((*pads)[axis], (*pads)[rank + axis])) : dynamic;
}

InferenceRule onnxio::findMovementRule(StringRef opType) {
  static const StringMap<InferenceRule> rules = {
      {"Concat", inferConcat},
      {"DepthToSpace", inferDepthAndSpace},
      {"Dropout", inferDropout},
      {"Expand", inferExpand},
      {"Flatten", inferFlatten},
      {"Gather", inferGather},
      {"GatherElements", inferGatherElements},
      {"GatherND", inferGatherND},
      {"Identity", inferIdentity},
      {"Pad", inferPad},
      {"Reshape", inferReshape},
      {"Resize", inferResize},
      {"Slice", inferSlice},
      {"SpaceToDepth", inferDepthAndSpace},
      {"Split", inferSplit},
      {"Squeeze", inferSqueeze},
      {"Tile", inferTile},
      {"Transpose", inferTranspose},
      {"Unsqueeze", inferUnsqueeze},
      {"Upsample", inferResize},
  };
  return rules.lookup(opType);
}
