// Reductions, norms, and ops that order elements.

#include "RaisedNode.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::raising;
using enum ReduceKind;

static Expr sqrt(const Expr &x) { return x.apply(MathKind::Sqrt); }
static Expr log(const Expr &x) { return x.apply(MathKind::Log); }
static Expr abs(const Expr &x) { return x.apply(MathKind::Abs); }
static Shape getAxesFrom(int64_t first, const Expr &x) {
  return llvm::to_vector(llvm::seq(first, x.getRank()));
}

static Expr logSumExp(const Expr &x, ArrayRef<int64_t> axes) {
  Expr largest = x.reduce(Max, axes);
  largest = (abs(largest) < INFINITY).select(largest, 0);
  return log((x - largest).apply(MathKind::Exp).reduce(Sum, axes)) + largest;
}

static Shape getReducedAxes(RaisedNode &node) {
  Shape axes = node.getInts("axes", 1);
  if (!axes.empty() || !node.getInt("noop_with_empty_axes", 0))
    axes = node.toAxes(axes);
  llvm::sort(axes);
  axes.erase(llvm::unique(axes), axes.end());
  return axes;
}

Expr raising::normalize(const Expr &x, NormAttr norm, const Expr &gain,
                        const Expr &bias) {
  Expr result = x.build<NormalizeOp>(x.getType(), x.get(), norm);
  result = gain ? result * gain.cast(x.getElement()) : result;
  return bias ? result + bias.cast(x.getElement()) : result;
}

static NormAttr getLayerNorm(const RaisedNode &node, int64_t first,
                             int64_t last) {
  Builder builder(node.op);
  return builder.getAttr<NormAttr>(
      NormKind::Layer, first, last,
      builder.getF32FloatAttr(node.getFloat("epsilon", 1e-5)));
}

static Results raiseLayerNorm(RaisedNode &node) {
  Expr x = node[0];
  Shape axes = getAxesFrom(node.getAxis(-1), x);
  Expr wide = x.cast(node.scalar.getElement()), mean = wide.reduce(Mean, axes),
       centred = wide - mean;
  return {normalize(x, getLayerNorm(node, axes.front(), axes.back()), node[1],
                    node[2]),
          mean,
          1 / sqrt((centred * centred).reduce(Mean, axes) +
                   node.getFloat("epsilon", 1e-5))};
}

/// Instance normalization has a group for each channel. Before opset 21, group
/// normalization has a gain for each group.
static Results raiseGroupNorm(RaisedNode &node) {
  Expr x = node[0];
  int64_t batch = x.getExtent(0), channels = x.getExtent(1),
          groups = node.getInt("num_groups", channels);
  if (groups < 1 || channels % groups != 0)
    return node.refuse("with groups of different sizes");
  Expr normal = normalize(x.reshape({batch, groups, x.size() / batch / groups}),
                          getLayerNorm(node, 2, 2));
  if (node[1].size() == channels)
    normal = normal.reshape(x.getShape());
  return {normal * node[1].along(1, normal.getRank()) +
          node[2].along(1, normal.getRank())};
}

/// Before opset 13, these ops flatten the axes from their own to the last.
static Shape getRowAxes(RaisedNode &node) {
  return node.opset < 13 ? getAxesFrom(node.getAxis(1), node[0])
                         : Shape{node.getAxis(-1)};
}

static Results raiseHardmax(RaisedNode &node) {
  Shape axes = getRowAxes(node), shape = node[0].getShape();
  ArrayRef<int64_t> all = shape;
  int64_t length = llvm::product_of(all.slice(axes.front(), axes.size()));
  Expr rows =
      node[0].reshape({llvm::product_of(all.take_front(axes.front())), length,
                       llvm::product_of(all.drop_front(axes.back() + 1))});
  Expr best = rows.reduce(ArgMax, 1);
  return {isEqual(best, rows.iota(length, 1, 3).cast(best.getElement()))
              .cast(rows.getElement())};
}

static Results raiseTopK(RaisedNode &node) {
  Expr x = node[0];
  int64_t axis = node.getAxis(-1);
  auto type = RankedTensorType::get(
      node.getShape(), IntegerType::get(node.op->getContext(), 64));
  SmallVector<Expr> indices = x.getIdentity();
  indices[axis] =
      x.build<TopKOp>(type, x.get(), axis, !node.getInt("largest", 1));
  return {x.gather(indices), indices[axis]};
}

static Results raiseCumSum(RaisedNode &node) {
  Expr x = node[0];
  Shape axis = node.toAxes(node.getInts("axis", 1));
  return {x.build<CumSumOp>(x.getType(), x.get(), axis.front(),
                            node.getInt("exclusive", 0) != 0,
                            node.getInt("reverse", 0) != 0)};
}

static Results raiseLpNormalization(RaisedNode &node) {
  Expr x = node[0];
  int64_t axis = node.getAxis(-1);
  Expr norm = node.getInt("p", 2) == 1 ? abs(x).reduce(Sum, axis)
                                       : sqrt((x * x).reduce(Sum, axis));
  return {isEqual(norm, 0).select(0, x / norm)};
}

static Results raiseLrn(RaisedNode &node) {
  constexpr int64_t maxSize = 64;
  Expr x = node[0], sum = x.number(0),
       channel = x.iota(x.getExtent(1), 1, x.getRank());
  int64_t size = node.getInt("size", 0);
  if (size < 1 || size > maxSize)
    return node.refuse("over more than 64 channels");
  for (int64_t shift = -(size - 1) / 2; shift <= size / 2; ++shift) {
    Expr other = x.slice(1, shift, x.getExtent(1));
    sum = sum + ((-shift <= channel) & (channel < x.getExtent(1) - shift))
                    .select(other * other, 0);
  }
  Expr base =
      node.getFloat("bias", 1) + node.getFloat("alpha", 1e-4) / size * sum;
  return {x / base.apply(MathKind::Pow, node.getFloat("beta", 0.75))};
}

static void addReduceRules(Rules &rules) {
  using X = const Expr &;
  using Axes = ArrayRef<int64_t>;
  const std::pair<StringRef, Expr (*)(X, Axes)> formulas[] = {
      {"ReduceL1", [](X x, Axes axes) { return abs(x).reduce(Sum, axes); }},
      {"ReduceL2",
       [](X x, Axes axes) { return sqrt((x * x).reduce(Sum, axes)); }},
      {"ReduceLogSum", [](X x, Axes axes) { return log(x.reduce(Sum, axes)); }},
      {"ReduceLogSumExp", logSumExp},
      {"ReduceMax", [](X x, Axes axes) { return x.reduce(Max, axes); }},
      {"ReduceMean", [](X x, Axes axes) { return x.reduce(Mean, axes); }},
      {"ReduceMin", [](X x, Axes axes) { return x.reduce(Min, axes); }},
      {"ReduceProd", [](X x, Axes axes) { return x.reduce(Product, axes); }},
      {"ReduceSum", [](X x, Axes axes) { return x.reduce(Sum, axes); }},
      {"ReduceSumSquare",
       [](X x, Axes axes) { return (x * x).reduce(Sum, axes); }},
  };
  for (auto [name, formula] : formulas)
    rules[name] = {[formula](RaisedNode &node) -> Results {
      return {formula(node[0], getReducedAxes(node))};
    }};
  for (auto [name, first, last] : {std::tuple("ArgMax", ArgMax, LastArgMax),
                                   std::tuple("ArgMin", ArgMin, LastArgMin)})
    rules[name] = {[first, last](RaisedNode &node) -> Results {
                     return {node[0].reduce(
                         node.getInt("select_last_index", 0) ? last : first,
                         node.getAxis(0))};
                   },
                   1, 1};
}

void raising::addReductionRules(Rules &rules) {
  using N = RaisedNode &;
  addReduceRules(rules);
  rules["CumSum"] = {raiseCumSum, 2, 1};
  rules["GlobalMaxPool"] = {
      [](N n) -> Results {
        Expr x = n[0];
        if (!x.isFloat() && !Grid::of(x.get()))
          return {x.reduce(Max, getAxesFrom(2, x))};
        auto window = WindowAttr::get(n.op->getContext(),
                                      x.getType().getShape().drop_front(2), {},
                                      {}, {}, WindowMode::Floor);
        return {x.build<MaxPoolOp>(x.getType().clone(n.getShape()), x.get(),
                                   window)};
      },
      1, 3, true};
  rules["GroupNormalization"] =
      rules["InstanceNormalization"] = {raiseGroupNorm, 3, 2};
  rules["Hardmax"] = {raiseHardmax, 1, 1};
  rules["LayerNormalization"] = {raiseLayerNorm, 2, 1};
  rules["LogSoftmax"] = {
      [](N n) -> Results {
        Shape axes = getRowAxes(n);
        Expr x = n[0] - n[0].reduce(Max, axes);
        return {x - log(x.apply(MathKind::Exp).reduce(Sum, axes))};
      },
      1, 1};
  rules["LpNormalization"] = {raiseLpNormalization, 1, 1};
  rules["LRN"] = {raiseLrn, 1, 2};
  rules["MeanVarianceNormalization"] = {
      [](N n) -> Results {
        Shape axes = n.toAxes(n.attributes.contains("axes") ? n.getInts("axes")
                                                            : Shape{0, 2, 3});
        llvm::sort(axes);
        Expr centred = n[0] - n[0].reduce(Mean, axes);
        return {centred /
                (sqrt((centred * centred).reduce(Mean, axes)) + 1e-9)};
      },
      1, 1};
  rules["RMSNormalization"] = {
      [](N n) -> Results {
        Builder builder(n.op);
        auto norm = builder.getAttr<NormAttr>(
            NormKind::RMS, n.getAxis(-1), n[0].getRank() - 1,
            builder.getF32FloatAttr(n.getFloat("epsilon", 1e-5)));
        return {normalize(n[0], norm).cast(n[1].getElement()) * n[1]};
      },
      2, 1};
  rules["Softmax"] = {
      [](N n) -> Results {
        Shape axes = getRowAxes(n);
        return {
            normalize(n[0], NormAttr::get(n.op->getContext(), NormKind::Softmax,
                                          axes.front(), axes.back(), {}))};
      },
      1, 1};
  rules["TopK"] = {raiseTopK, 1, 1};
}
