// Ops that move, pick or place elements, and those that make tensors of
// nothing.

#include "RaisedNode.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::raising;

/// The result's extents are known, so only where each axis starts matters.
static Results raiseSlice(RaisedNode &node) {
  Expr x = node[0];
  Shape starts = node.getInts("starts", 1), axes = node.getInts("axes", 3),
        steps = node.getInts("steps", 4), shape = node.getShape();
  axes = node.toAxes(axes);
  steps.resize(starts.size(), 1);
  if (!node.fault.empty() || std::ssize(shape) != x.getRank())
    return {};
  for (auto [start, axis, step] : llvm::zip(starts, axes, steps)) {
    int64_t extent = x.getExtent(axis);
    x = x.slice(
        axis,
        std::clamp<int64_t>(start < 0 ? start + extent : start, 0, extent - 1),
        shape[axis], step);
  }
  return {x};
}

static Results raiseSplit(RaisedNode &node) {
  int64_t axis = node.getAxis(0), begin = 0;
  Results parts;
  for (RankedTensorType part : node.outputs) {
    if (!part || part.getRank() <= axis)
      return {};
    parts.push_back(node[0].slice(axis, begin, part.getDimSize(axis)));
    begin += part.getDimSize(axis);
  }
  return parts;
}

static Results raiseTile(RaisedNode &node) {
  Expr x = node[0];
  Shape shape = node.getShape();
  for (auto [axis, extent] : llvm::zip(llvm::seq(x.getRank()), shape))
    x = x.take(axis, llvm::map_to_vector(llvm::seq(extent), [&](int64_t i) {
                 return i % x.getExtent(axis);
               }));
  return {x};
}

/// Integers and run-time values, which `qfuse.pad` does not take, and crops.
static Results raisePad(RaisedNode &node) {
  Expr x = node[0], isInside;
  Shape pads = node.getInts("pads", 1),
        axes = node.toAxes(node.getInts("axes", 3)), shape = node.getShape();
  StringRef mode = node.getString("mode", "constant");
  if (pads.size() != 2 * axes.size() || std::ssize(shape) != x.getRank() ||
      !symbolizePadMode(mode))
    return {};
  if (mode != "constant" &&
      llvm::any_of(pads, [](int64_t pad) { return pad < 0; }))
    return node.refuse("that both crops and repeats");
  for (auto [axis, before] : llvm::zip(axes, pads)) {
    int64_t extent = x.getExtent(axis),
            period = std::max<int64_t>(2 * (extent - 1), 1);
    Shape list;
    for (int64_t index : llvm::seq(-before, shape[axis] - before))
      list.push_back(mode == "wrap" ? llvm::mod(index, extent)
                     : mode == "reflect"
                         ? std::min(llvm::mod(index, period),
                                    period - llvm::mod(index, period))
                         : std::clamp<int64_t>(index, 0, extent - 1));
    x = x.take(axis, list);
    Expr index = x.iota(shape[axis], axis, x.getRank()),
         fits = (before <= index) & (index < before + extent);
    isInside = isInside ? isInside & fits : fits;
  }
  if (mode != "constant")
    return {x};
  return {isInside.select(x, node[2] ? Term(node[2].reshape({}))
                                     : Term(node.getFloat("value", 0)))};
}

/// Each is a transpose of six axes.
static Results moveBlocks(RaisedNode &node, bool toDepth) {
  Shape wide = node[0].getShape(), deep = node.getShape();
  if (!toDepth)
    std::swap(wide, deep);
  StringRef mode = node.getString("mode", "DCR");
  if (wide.size() != 4 || deep.size() != 4 || (mode != "CRD" && mode != "DCR"))
    return {};
  int64_t n = wide[0], c = wide[1], h = deep[2], w = deep[3], b = wide[2] / h;
  auto [shape, order] =
      toDepth ? std::pair(Shape{n, c, h, b, w, b},
                          mode == "CRD" ? Shape{0, 1, 3, 5, 2, 4}
                                        : Shape{0, 3, 5, 1, 2, 4})
      : mode == "CRD"
          ? std::pair(Shape{n, c, b, b, h, w}, Shape{0, 1, 4, 2, 5, 3})
          : std::pair(Shape{n, b, b, c, h, w}, Shape{0, 3, 4, 1, 5, 2});
  return {node[0].reshape(shape).transpose(order)};
}

/// The indices of GatherElements and ScatterElements, for each axis.
static SmallVector<Expr> indexElements(RaisedNode &node) {
  if (node[1].getRank() != node[0].getRank())
    return {};
  SmallVector<Expr> indices = node[1].getIdentity();
  indices[node.getAxis(0)] = node[1];
  return indices;
}

/// Those of GatherND and ScatterND. They broadcast to the shape of the tuples,
/// followed by the axes that the tuples leave out.
static SmallVector<Expr> indexByTuples(RaisedNode &node) {
  Expr x = node[0], tuples = node[1];
  int64_t batch = node.getInt("batch_dims", 0), outer = tuples.getRank() - 1;
  if (batch < 0 || batch > outer ||
      batch + tuples.getExtent(outer) > x.getRank())
    return {};
  int64_t length = tuples.getExtent(outer),
          rank = outer + x.getRank() - batch - length;
  Shape shape(tuples.getType().getShape().drop_back());
  shape.resize(rank, 1);
  return llvm::map_to_vector(llvm::seq(x.getRank()), [&](int64_t axis) {
    if (batch <= axis && axis < batch + length)
      return tuples.slice(outer, axis - batch, 1).reshape(shape);
    return x.iota(x.getExtent(axis),
                  axis < batch ? axis : rank - (x.getRank() - axis), rank);
  });
}

static Results scatter(RaisedNode &node, ArrayRef<Expr> indices) {
  Expr x = node[0];
  StringRef name = node.getString("reduction", "none");
  std::optional<MathKind> combine = symbolizeMathKind(name);
  if (!combine && name != "none")
    return node.refuse("with the reduction '" + name + "'");
  return {x.build<ScatterOp>(
      x.getType(), x.get(), node[2].get(),
      llvm::map_to_vector(indices, std::mem_fn(&Expr::get)),
      combine ? MathKindAttr::get(node.op->getContext(), *combine)
              : MathKindAttr())};
}

/// Column minus row, on the last two axes of `x`.
static Expr getDiagonals(const Expr &x) {
  return x.iota(x.getExtent(x.getRank() - 1), 1, 2) -
         x.iota(x.getExtent(x.getRank() - 2), 0, 2);
}

static Results raiseTrilu(RaisedNode &node) {
  Expr x = node[0], k = node[1] ? node[1].reshape({}) : x.indices(0, {});
  Expr diagonal = getDiagonals(x).cast(k.getElement());
  return {
      (node.getInt("upper", 1) ? k <= diagonal : diagonal <= k).select(x, 0)};
}

static Results raiseOneHot(RaisedNode &node) {
  Shape shape = node.getShape();
  if (shape.empty())
    return {};
  int64_t axis = node.toAxis(node.getInt("axis", -1), shape.size()),
          depth = std::exchange(shape[axis], 1);
  Expr index = node[0]
                   .cast(IntegerType::get(node.op->getContext(), 64))
                   .reshape(shape),
       values = node[2].along(0, 1);
  if (node.opset >= 11)
    index = (index < 0).select(index + depth, index);
  return {
      isEqual(index,
              index.iota(depth, axis, shape.size()).cast(index.getElement()))
          .select(values.slice(0, 1, 1), values.slice(0, 0, 1))};
}

static Results raiseReverseSequence(RaisedNode &node) {
  Expr x = node[0];
  int64_t time = node.toAxis(node.getInt("time_axis", 0), 2);
  SmallVector<Expr> indices = x.getIdentity();
  Expr lengths = node[1].along(1 - time, x.getRank()),
       step = indices[time].cast(lengths.getElement());
  indices[time] = (step < lengths).select(lengths - 1 - step, step);
  return {x.gather(indices)};
}

/// The attribute "value" as a tensor of the result's elements, or else a zero.
static Expr getValue(RaisedNode &node) {
  Type element = node.outputs[0].getElementType();
  auto value = node.attributes.getAs<DenseElementsAttr>("value");
  return value ? node.scalar.build<ConstantOp>(value.getType().clone(element),
                                               value)
               : node.scalar.cast(element);
}

void raising::addIndexingRules(Rules &rules) {
  using N = RaisedNode &;
  for (StringRef name :
       {"Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"})
    rules[name] = {[](N n) -> Results { return {n[0]}; }, 1, 0, true};
  rules["Concat"] = {[](N n) -> Results {
                       auto parts = llvm::filter_to_vector<4>(
                           n.inputs, [](const Expr &part) { return !!part; });
                       int64_t axis =
                           n.toAxis(n.getInt("axis", 0), n.getShape().size());
                       return parts.empty() || parts[0].getRank() <= axis
                                  ? Results()
                                  : Results{Expr::concat(parts, axis)};
                     },
                     0};
  rules["ConstantOfShape"] = {
      [](N n) -> Results {
        return {getValue(n).reshape({}).broadcast(n.getShape())};
      },
      0};
  rules["DepthToSpace"] = {[](N n) { return moveBlocks(n, false); }, 1, 4,
                           true};
  rules["Expand"] = {
      [](N n) -> Results { return {n[0].broadcast(n.getShape())}; }, 1, 0,
      true};
  rules["EyeLike"] = {[](N n) -> Results {
                        return {isEqual(getDiagonals(n[0]), n.getInt("k", 0))
                                    .cast(n.outputs[0].getElementType())};
                      },
                      1, 2};
  rules["Gather"] = {
      [](N n) -> Results { return {n[0].take(n.getAxis(0), n[1])}; }, 2, 1,
      true};
  rules["GatherElements"] = {
      [](N n) -> Results { return {n[0].gather(indexElements(n))}; }, 2, 1,
      true};
  rules["GatherND"] = {
      [](N n) -> Results { return {n[0].gather(indexByTuples(n))}; }, 2, 1,
      true};
  rules["OneHot"] = {raiseOneHot, 3};
  rules["Pad"] = {raisePad, 1, 1};
  rules["Range"] = {[](N n) -> Results {
                      return {n[0] +
                              n[0].iota(n.outputs[0].getNumElements(), 0, 1)
                                      .cast(n[0].getElement()) *
                                  n[2]};
                    },
                    3};
  rules["ReverseSequence"] = {raiseReverseSequence, 2, 2};
  rules["Scatter"] = rules["ScatterElements"] = {
      [](N n) { return scatter(n, indexElements(n)); }, 3, 1};
  rules["ScatterND"] = {[](N n) { return scatter(n, indexByTuples(n)); }, 3, 1};
  rules["Slice"] = {raiseSlice, 1, 1, true};
  rules["SpaceToDepth"] = {[](N n) { return moveBlocks(n, true); }, 1, 4, true};
  rules["Split"] = {raiseSplit, 1, 1, true};
  rules["Tile"] = {raiseTile, 1, 0, true};
  rules["Transpose"] = {[](N n) -> Results {
                          Shape order = n.toAxes(n.getInts("perm"));
                          if (!n.attributes.contains("perm"))
                            std::ranges::reverse(order);
                          return std::ssize(order) == n[0].getRank()
                                     ? Results{n[0].transpose(order)}
                                     : Results();
                        },
                        1, 0, true};
  rules["Trilu"] = {raiseTrilu, 1, 2};
}
