// Einsum, as transposes, sums and one matrix product for each further input.

#include "RaisedNode.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::raising;

namespace {
/// A tensor with a letter for each axis.
struct Labelled {
  Expr tensor;
  std::string labels;

  bool has(char label) const { return llvm::is_contained(labels, label); }
  int64_t getExtent(char label) const {
    return tensor.getExtent(labels.find(label));
  }
  /// Sums over the axes that `kept` lacks.
  Labelled sumTo(StringRef kept) const;
  /// The axes in the order of `groups`, each of which becomes one axis.
  Expr arrange(ArrayRef<std::string> groups) const;
};
} // namespace

Labelled Labelled::sumTo(StringRef kept) const {
  Shape axes, shape;
  std::string rest;
  for (auto [axis, label] : llvm::enumerate(labels)) {
    if (!kept.contains(label)) {
      axes.push_back(axis);
      continue;
    }
    rest += label;
    shape.push_back(tensor.getExtent(axis));
  }
  return {tensor.reduce(ReduceKind::Sum, axes).reshape(shape), rest};
}

Expr Labelled::arrange(ArrayRef<std::string> groups) const {
  Shape order, shape;
  for (StringRef group : groups) {
    shape.push_back(1);
    for (char label : group) {
      order.push_back(labels.find(label));
      shape.back() *= getExtent(label);
    }
  }
  return tensor.transpose(order).reshape(shape);
}

/// The product of `a` and `b`, summed over the axes that `kept` lacks.
static Labelled contract(Labelled a, Labelled b, const std::string &kept) {
  a = a.sumTo(kept + b.labels);
  b = b.sumTo(kept + a.labels);
  std::string batch, rows, depth, columns;
  for (char label : a.labels)
    (!b.has(label)                     ? rows
     : llvm::is_contained(kept, label) ? batch
                                       : depth) += label;
  llvm::copy_if(b.labels, std::back_inserter(columns),
                [&](char label) { return !a.has(label); });
  Labelled product{a.arrange({batch, rows, depth})
                       .matmul(b.arrange({batch, depth, columns})),
                   batch + rows + columns};
  product.tensor = product.tensor.reshape(
      llvm::map_to_vector(product.labels, [&](char label) {
        return (a.has(label) ? a : b).getExtent(label);
      }));
  return product;
}

/// Gives the axes of an ellipsis digits as labels, counted from the right.
static std::string expandEllipsis(StringRef term, int64_t rank) {
  constexpr StringLiteral digits = "0123456789";
  if (!term.contains("..."))
    return term.str();
  auto [before, after] = term.split("...");
  int64_t count = std::max<int64_t>(rank - before.size() - after.size(), 0);
  return (before + digits.take_back(count) + after).str();
}

static Results raiseEinsum(RaisedNode &node) {
  std::string equation = node.getString("equation", "").str();
  llvm::erase(equation, ' ');
  auto [left, right] = StringRef(equation).split("->");
  SmallVector<Labelled> inputs;
  std::map<char, int64_t> extents;
  std::string all;
  SmallVector<StringRef> terms;
  left.split(terms, ',');
  for (auto [term, tensor] : llvm::zip(terms, node.inputs)) {
    Labelled input{tensor,
                   tensor ? expandEllipsis(term, tensor.getRank()) : ""};
    if (!tensor || !tensor.isFloat() ||
        std::ssize(input.labels) != tensor.getRank())
      return node.refuse("on these inputs");
    for (auto [label, extent] : llvm::zip(input.labels, tensor.getShape()))
      if (llvm::count(input.labels, label) > 1 ||
          extents.try_emplace(label, extent).first->second != extent)
        return node.refuse("with a diagonal, or with axes that broadcast");
    all += inputs.emplace_back(input).labels;
  }
  std::string output = expandEllipsis(right, node.getShape().size());
  if (!StringRef(equation).contains("->"))
    for (char label : llvm::make_first_range(extents))
      if (llvm::isDigit(label) || llvm::count(all, label) == 1)
        output += label;
  if (inputs.size() != node.inputs.size() ||
      !llvm::all_of(output, [&](char label) {
        return extents.contains(label) && llvm::count(output, label) == 1;
      }))
    return node.refuse("with this equation");

  Labelled result = inputs.front();
  for (size_t next = 1; next < inputs.size(); ++next) {
    std::string kept = output;
    for (const Labelled &later : ArrayRef(inputs).drop_front(next + 1))
      kept += later.labels;
    result = contract(result, inputs[next], kept);
  }
  return {result.sumTo(output).arrange(output)};
}

void raising::addEinsumRule(Rules &rules) { rules["Einsum"] = {raiseEinsum}; }
