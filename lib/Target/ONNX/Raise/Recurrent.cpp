// LSTM, GRU and RNN, unrolled over time.

#include "RaisedNode.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::raising;

/// Each step is a few launches.
constexpr int64_t maxSteps = 1024;

template <typename Op>
static Expr activate(const Expr &x) {
  return x.build<Op>(x.getType(), x.get());
}

static Expr project(const Expr &x, const Expr &weight) {
  return x.build<MatMulOp>(
      x.getType().clone({x.getExtent(0), weight.getExtent(1)}),
      SmallVector<Value>{x.get(), weight.get()});
}

namespace {
/// One direction. The states are `[batch, hidden]`.
struct Cell {
  const RaisedNode &node;
  int64_t hidden;
  /// The recurrent weight and bias, and the peepholes, of all gates.
  Expr weight, bias, peepholes;
  Expr h, c;
  /// The last gate of `weight`. Each step would fold its own copy of it.
  Expr lastWeight = weight.slice(1, weight.getExtent(1) - hidden, hidden);

  Expr getGate(const Expr &all, int64_t gate) const {
    return all.slice(1, gate * hidden, hidden);
  }
  Expr limit(const Expr &x) const {
    double clip = node.getFloat("clip", 0);
    return clip > 0 ? x.clamp(-clip, clip) : x;
  }
  Expr sigmoid(const Expr &x) const { return activate<SigmoidOp>(limit(x)); }
  Expr tanh(const Expr &x) const { return activate<TanhOp>(limit(x)); }

  // `x` is the input's share of all gates, in ONNX's order.
  void stepRnn(const Expr &x) { h = tanh(x + project(h, weight) + bias); }
  void stepLstm(const Expr &x) {
    Expr gates = x + project(h, weight) + bias;
    auto open = [&](int64_t gate) {
      Expr own = getGate(gates, gate);
      return sigmoid(peepholes ? own + getGate(peepholes, gate) * c : own);
    };
    Expr input = open(0),
         forget = node.getInt("input_forget", 0) ? 1 - input : open(2);
    c = forget * c + input * tanh(getGate(gates, 3));
    h = open(1) * activate<TanhOp>(c);
  }
  void stepGru(const Expr &x) {
    Expr own = project(h, weight) + bias;
    Expr update = sigmoid(getGate(x, 0) + getGate(own, 0)),
         reset = sigmoid(getGate(x, 1) + getGate(own, 1));
    Expr kept = node.getInt("linear_before_reset", 0)
                    ? reset * getGate(own, 2)
                    : project(reset * h, lastWeight) + getGate(bias, 2);
    h = (1 - update) * tanh(getGate(x, 2) + kept) + update * h;
  }
};
} // namespace

static Results unroll(RaisedNode &node, int64_t gates,
                      void (Cell::*step)(const Expr &)) {
  bool isBatchFirst = node.getInt("layout", 0);
  auto toTimeFirst = [&](const Expr &x) {
    return isBatchFirst ? x.transpose({1, 0, 2}) : x;
  };
  if (llvm::any_of(ArrayRef{0, 1, 2, 5, 6},
                   [&](int input) {
                     return node[input] && node[input].getRank() != 3;
                   }) ||
      llvm::any_of(ArrayRef{3, 7}, [&](int input) {
        return node[input] && node[input].getRank() != 2;
      }))
    return node.refuse("on these inputs");
  Expr x = toTimeFirst(node[0]);
  int64_t steps = x.getExtent(0), batch = x.getExtent(1),
          directions = node[1].getExtent(0), hidden = node[2].getExtent(2),
          width = gates * hidden;
  if (steps > maxSteps)
    return node.refuse("over more than 1,024 steps");
  if (node.attributes.contains("activations"))
    return node.refuse("with activations of its own");

  SmallVector<Expr> sequences, lastH, lastC;
  for (int64_t direction : llvm::seq(directions)) {
    auto getPart = [&](const Expr &all) {
      return all.slice(0, direction, 1)
          .reshape(all.getType().getShape().drop_front());
    };
    auto getState = [&](size_t input) {
      return node[input] ? getPart(toTimeFirst(node[input]))
                         : x.number(0).broadcast({batch, hidden});
    };
    Expr biases = node[3] ? node[3].slice(0, direction, 1)
                          : x.number(0).broadcast({1, 2 * width});
    Cell cell{node,
              hidden,
              getPart(node[2]).transpose({1, 0}),
              biases.slice(1, width, width),
              node[7] ? node[7].slice(0, direction, 1) : Expr(),
              getState(5),
              getState(6)};
    Expr shares = project(x.reshape({steps * batch, x.getExtent(2)}),
                          getPart(node[1]).transpose({1, 0})) +
                  biases.slice(1, 0, width);
    bool isReversed =
        direction == 1 || node.getString("direction", "") == "reverse";
    SmallVector<Expr> outputs(steps);
    for (int64_t count : llvm::seq(steps)) {
      int64_t time = isReversed ? steps - 1 - count : count;
      Expr h = cell.h, c = cell.c;
      (cell.*step)(shares.slice(0, time * batch, batch));
      Expr output = cell.h;
      // A sequence that has ended, or not yet begun, keeps its state.
      if (node[4]) {
        Expr isRunning = time < node[4].along(0, 2);
        output = isRunning.select(cell.h, 0);
        cell.h = isRunning.select(cell.h, h);
        cell.c = isRunning.select(cell.c, c);
      }
      outputs[time] = output.reshape({1, 1, batch, hidden});
    }
    sequences.push_back(Expr::concat(outputs, 0));
    lastH.push_back(cell.h.reshape({1, batch, hidden}));
    lastC.push_back(cell.c.reshape({1, batch, hidden}));
  }
  Expr y = Expr::concat(sequences, 1);
  return {isBatchFirst ? y.transpose({2, 0, 1, 3}) : y,
          toTimeFirst(Expr::concat(lastH, 0)),
          toTimeFirst(Expr::concat(lastC, 0))};
}

void raising::addRecurrentRules(Rules &rules) {
  rules["GRU"] = {
      [](RaisedNode &node) { return unroll(node, 3, &Cell::stepGru); }, 3};
  rules["LSTM"] = {
      [](RaisedNode &node) { return unroll(node, 4, &Cell::stepLstm); }, 3};
  rules["RNN"] = {
      [](RaisedNode &node) { return unroll(node, 1, &Cell::stepRnn); }, 3};
}
