// Arithmetic, comparisons, activations and casts.

#include "RaisedNode.h"
#include "qfuse/Dialect/Constants.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::raising;
using enum MathKind;

static Expr exp(const Expr &x) { return x.apply(Exp); }
static Expr relu(const Expr &x) { return x.apply(Max, 0); }

/// `log(1 + exp(x))`, which must not overflow.
static Expr softplus(const Expr &x) {
  return relu(x) + (1 + exp(-x.apply(Abs))).apply(Log);
}

template <typename Op>
static Expr activate(const Expr &x) {
  return x.build<Op>(x.getType(), x.get());
}

static Results raisePow(RaisedNode &node) {
  Expr x = node[0], y = node[1];
  if (x.isFloat())
    return {x.apply(Pow, Term(y.cast(x.getElement())))};
  if (y.isFloat())
    return node.refuse("of integers to a power of floats");
  // By squaring. Any higher power overflows, unless the base is 0, 1 or -1.
  Expr result = x.number(1), square = x;
  for (int bit = 0; bit < 6; ++bit, square = square * square)
    result = isEqual(y & (1 << bit), 0).select(result, result * square);
  Expr isUnit = isEqual(x.apply(Abs), 1);
  return {(isEqual(x, 0) & (0 < y))
              .apply(Or, Term((y < 0) & isUnit.apply(Not)))
              .select(0, result)};
}

static Results raiseClip(RaisedNode &node) {
  Expr x = node[0];
  if (node.attributes.contains("min") || node.attributes.contains("max"))
    return {x.clamp(node.getFloat("min", -INFINITY),
                    node.getFloat("max", INFINITY))};
  x = node[1] ? x.apply(Max, Term(node[1])) : x;
  return {node[2] ? x.apply(Min, Term(node[2])) : x};
}

/// A scale or zero point of the first input, ready to broadcast.
static Expr spread(RaisedNode &node, const Expr &parameter) {
  if (parameter.size() == 1)
    return parameter.reshape({});
  int64_t block = node.getInt("block_size", 0), rank = node[0].getRank();
  if (rank == 0 || (block != 0 && parameter.getRank() != rank))
    return parameter;
  int64_t axis = node.getAxis(1);
  if (block <= 0)
    return parameter.along(axis, rank);
  return parameter.take(
      axis, llvm::map_to_vector(llvm::seq(node[0].getExtent(axis)),
                                [&](int64_t i) { return i / block; }));
}

static Expr quantize(const Expr &x, const Expr &scale, const Expr &zeroPoint,
                     IntegerType storage) {
  Expr steps = (x / scale.cast(x.getElement())).apply(Round);
  numerics::Storage codes{storage.getWidth(), !storage.isUnsigned()};
  return (zeroPoint ? steps + zeroPoint.cast(x.getElement()) : steps)
      .clamp(codes.getMin(), codes.getMax())
      .cast(storage);
}

static Results raiseQuantize(RaisedNode &node) {
  auto storage = dyn_cast<IntegerType>(node.outputs[0].getElementType());
  if (!storage || storage.getWidth() > 16 || !node[0].isFloat())
    return node.refuse("for these types");
  return {quantize(node[0], spread(node, node[1]),
                   node[2] ? spread(node, node[2]) : Expr(), storage)};
}

static Results raiseDequantize(RaisedNode &node) {
  Type real = node.outputs[0].getElementType();
  Expr steps = node[0].cast(real);
  if (node[2])
    steps = steps - spread(node, node[2]).cast(real);
  return {steps * spread(node, node[1]).cast(real)};
}

static Results raiseDynamicQuantize(RaisedNode &node) {
  Expr x = node[0];
  Shape all = node.toAxes({});
  Expr low = x.reduce(ReduceKind::Min, all).apply(Min, 0);
  Expr scale = (relu(x.reduce(ReduceKind::Max, all)) - low) / 255;
  scale = isEqual(scale, 0).select(1, scale);
  auto storage =
      IntegerType::get(node.op->getContext(), 8, IntegerType::Unsigned);
  Expr zeroPoint = quantize(-low, scale, {}, storage);
  return {quantize(x, scale, zeroPoint, storage), scale, zeroPoint};
}

/// The sums are taken in float. They may then be rounded, so only a cast to
/// float may read them, as it does in a dynamically quantized layer.
static Results raiseIntegerProduct(RaisedNode &node) {
  auto cast = node.op->hasOneUse() ? dyn_cast<MathOp>(*node.op->user_begin())
                                   : MathOp();
  if (!cast || cast.getKind() != Cast ||
      !cast.getType().getElementType().isF32())
    return node.refuse("with a result that stays integer");
  if (node[1].getRank() != 2 || (node[2] && node[2].size() != 1))
    return node.refuse("for these shapes");
  auto getSteps = [&](size_t input) {
    Type real = node.scalar.getElement();
    return node[input + 2] ? node[input].cast(real) - node[input + 2].cast(real)
                           : node[input].cast(real);
  };
  return {
      getSteps(0).matmul(getSteps(1)).cast(node.outputs[0].getElementType())};
}

static Results raiseDropout(RaisedNode &node) {
  if (llvm::is_contained(node.getInts("training_mode", 2), 1))
    return node.refuse("in training");
  return {node[0], node.scalar.cast(IntegerType::get(node.op->getContext(), 1))
                       .apply(Not)
                       .broadcast(node.getShape())};
}

static void addFormulas(Rules &rules) {
  using Formula = Expr (*)(const Expr &, RaisedNode &);
  using X = const Expr &;
  using N = RaisedNode &;
  const std::pair<StringRef, Formula> formulas[] = {
      {"CastLike",
       [](X x, N n) { return x.cast(n.outputs[0].getElementType()); }},
      {"Celu",
       [](X x, N n) {
         double alpha = n.getFloat("alpha", 1);
         return relu(x) + (alpha * (exp(x / alpha) - 1)).apply(Min, 0);
       }},
      {"Elu",
       [](X x, N n) {
         return (x < 0).select(n.getFloat("alpha", 1) * (exp(x) - 1), x);
       }},
      {"IsInf",
       [](X x, N n) {
         return isEqual(x, n.getInt("detect_positive", 1) ? INFINITY : NAN)
             .apply(Or,
                    Term(isEqual(x, n.getInt("detect_negative", 1) ? -INFINITY
                                                                   : NAN)));
       }},
      {"Mish", [](X x, N) { return x * activate<TanhOp>(softplus(x)); }},
      {"Relu", [](X x, N) { return relu(x); }},
      {"Selu",
       [](X x, N n) {
         return n.getFloat("gamma", 1.05070102) *
                (0 < x).select(x,
                               n.getFloat("alpha", 1.67326319) * (exp(x) - 1));
       }},
      {"Shrink",
       [](X x, N n) {
         double bias = n.getFloat("bias", 0), limit = n.getFloat("lambd", 0.5);
         Expr real = x.cast(n.scalar.getElement());
         return (real < -limit)
             .select(real + bias, (limit < real).select(real - bias, 0))
             .cast(x.getElement());
       }},
      {"Sign", [](X x, N) { return (0 < x).select(1, (x < 0).select(-1, x)); }},
      {"Softplus", [](X x, N) { return softplus(x); }},
      {"Softsign", [](X x, N) { return x / (1 + x.apply(Abs)); }},
      {"Swish",
       [](X x, N n) {
         return x * activate<SigmoidOp>(n.getFloat("alpha", 1) * x);
       }},
      {"ThresholdedRelu",
       [](X x, N n) { return (n.getFloat("alpha", 1) < x).select(x, 0); }},
  };
  for (auto [name, formula] : formulas)
    rules[name] = {
        [formula](N node) -> Results { return {formula(node[0], node)}; }};
}

/// Joins all inputs by `kind`, from the left.
static Expr joinAll(const RaisedNode &node, MathKind kind) {
  Expr result = node[0];
  for (const Expr &input : llvm::drop_begin(node.inputs))
    result = input ? result.apply(kind, Term(input)) : result;
  return result;
}

void raising::addElementwiseRules(Rules &rules) {
  using N = RaisedNode &;
  addFormulas(rules);

  rules["BitShift"] = {[](N n) -> Results {
                         return {
                             joinAll(n, n.getString("direction", "") == "LEFT"
                                            ? ShiftLeft
                                            : ShiftRight)};
                       },
                       2};
  rules["Clip"] = {raiseClip};
  rules["DequantizeLinear"] = {raiseDequantize, 2};
  rules["Dropout"] = {raiseDropout};
  rules["DynamicQuantizeLinear"] = {raiseDynamicQuantize};
  rules["MatMulInteger"] = {raiseIntegerProduct, 2, 2};
  rules["Mean"] = {
      [](N n) -> Results { return {joinAll(n, Add) / n.inputs.size()}; }};
  rules["Mod"] = {[](N n) -> Results {
                    return {joinAll(n, n.getInt("fmod", 0) ? Rem : Mod)};
                  },
                  2};
  rules["Pow"] = {raisePow, 2};
  rules["PRelu"] = {
      [](N n) -> Results { return {(n[0] < 0).select(n[0] * n[1], n[0])}; }, 2};
  rules["QuantizeLinear"] = {raiseQuantize, 2};
  rules["Sum"] = {[](N n) -> Results { return {joinAll(n, Add)}; }};
}

Rule raising::getMathRule(MathKind kind) {
  auto raise = [kind](RaisedNode &node) -> Results {
    if (kind == Cast)
      return {node[0].cast(node.outputs[0].getElementType())};
    if (kind == Select)
      return {node[0].select(node[1], node[2])};
    return {MathOp::getArity(kind) == 1 ? node[0].apply(kind)
                                        : joinAll(node, kind)};
  };
  return {raise, kind == Select ? 3U : 1U};
}
