// Attention and RotaryEmbedding, as products, a softmax and arithmetic.

#include "RaisedNode.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::raising;

/// `[batch, tokens, heads * channels]` as `[batch, heads, tokens, channels]`.
/// Null if the heads do not divide the last axis.
static Expr splitHeads(const Expr &x, int64_t heads) {
  if (x.getRank() == 4)
    return x;
  if (x.getRank() != 3 || heads < 1 || x.getExtent(2) % heads != 0)
    return {};
  return x
      .reshape({x.getExtent(0), x.getExtent(1), heads, x.getExtent(2) / heads})
      .transpose({0, 2, 1, 3});
}

/// Repeats each head of keys or values for the queries that share it.
static Expr shareHeads(const Expr &x, int64_t heads) {
  return x.take(1, llvm::map_to_vector(llvm::seq(heads), [&](int64_t head) {
                  return head * x.getExtent(1) / heads;
                }));
}

/// What the mask and `is_causal` add to `scores`; null if there is nothing.
static Expr getBias(RaisedNode &node, const Expr &scores) {
  Expr bias = node[3], none = scores.number(-INFINITY);
  if (bias && bias.getElement().isInteger(1))
    bias = bias.select(scores.number(0), none);
  if (!node.getInt("is_causal", 0))
    return bias;
  Expr isVisible = scores.iota(scores.getExtent(3), 1, 2) <=
                   scores.iota(scores.getExtent(2), 0, 2);
  return isVisible.select(bias ? bias : scores.number(0), none);
}

static Results raiseAttention(RaisedNode &node) {
  int64_t shared = node.getInt("kv_num_heads", 0);
  Expr queries = splitHeads(node[0], node.getInt("q_num_heads", 0)),
       keys = splitHeads(node[1], shared), values = splitHeads(node[2], shared);
  if (!queries || !keys || !values || !queries.isFloat() || node[6] ||
      !node[4] != !node[5] || queries.getExtent(1) % keys.getExtent(1) != 0)
    return node.refuse("on these inputs");
  if (node.outputs.size() > 3 && node.outputs[3])
    return node.refuse("with its scores as an output");
  // The versions of ONNX disagree on both.
  if (node.getFloat("softcap", 0) != 0 &&
      (node[3] || node.getInt("is_causal", 0)))
    return node.refuse("with both a cap and a mask");
  if (node[4] && node.getInt("is_causal", 0))
    return node.refuse("with both past keys and is_causal");
  if (node[4]) {
    keys = Expr::concat({node[4], keys}, 2);
    values = Expr::concat({node[5], values}, 2);
  }
  int64_t heads = queries.getExtent(1);
  Expr scores =
      queries.matmul(shareHeads(keys, heads).transpose({0, 1, 3, 2})) *
      node.getFloat("scale", 1 / std::sqrt(queries.getExtent(3)));
  if (double cap = node.getFloat("softcap", 0); cap != 0)
    scores = scores.build<TanhOp>(scores.getType(), (scores / cap).get()) * cap;
  if (Expr bias = getBias(node, scores))
    scores = scores + bias;
  Expr mixed = normalize(scores, NormAttr::get(node.op->getContext(),
                                               NormKind::SafeSoftmax, 3, 3, {}))
                   .matmul(shareHeads(values, heads));
  return {node[0].getRank() == 3 ? mixed.transpose({0, 2, 1, 3}) : mixed, keys,
          values};
}

static Results raiseRotaryEmbedding(RaisedNode &node) {
  Expr x = splitHeads(node[0], node.getInt("num_heads", 0));
  if (!x || !x.isFloat())
    return node.refuse("on these inputs");
  int64_t channels = x.getExtent(3),
          rotated = node.getInt("rotary_embedding_dim", 0);
  rotated = rotated == 0 ? channels : rotated;
  int64_t half = rotated / 2;
  if (rotated < 2 || rotated > channels || rotated % 2 != 0)
    return node.refuse("with this rotary_embedding_dim");
  auto getAngles = [&](const Expr &cache) {
    Expr rows = node[3] ? cache.take(0, node[3]) : cache;
    return rows.slice(rows.getRank() - 1, 0, half)
        .reshape({x.getExtent(0), 1, x.getExtent(2), half});
  };
  Expr cosine = getAngles(node[1]), sine = getAngles(node[2]);
  bool isInterleaved = node.getInt("interleaved", 0);
  int64_t step = isInterleaved ? 2 : 1;
  Expr first = x.slice(3, 0, half, step),
       second = x.slice(3, isInterleaved ? 1 : half, half, step);
  Expr result = Expr::concat(
      {cosine * first - sine * second, sine * first + cosine * second}, 3);
  if (isInterleaved)
    result =
        result.take(3, llvm::map_to_vector(llvm::seq(rotated), [&](int64_t i) {
                      return i % 2 * half + i / 2;
                    }));
  if (rotated < channels)
    result = Expr::concat({result, x.slice(3, rotated, channels - rotated)}, 3);
  return {node[0].getRank() == 3 ? result.transpose({0, 2, 1, 3}) : result};
}

void raising::addAttentionRules(Rules &rules) {
  rules["Attention"] = {raiseAttention, 3, 3};
  rules["RotaryEmbedding"] = {raiseRotaryEmbedding, 3, 3};
}
