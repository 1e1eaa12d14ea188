// A node as a rule sees it, and the families of rules.

#ifndef QFUSE_LIB_TARGET_ONNX_RAISE_RAISEDNODE_H
#define QFUSE_LIB_TARGET_ONNX_RAISE_RAISEDNODE_H

#include "Expression.h"
#include "llvm/ADT/StringMap.h"

namespace qfuse::raising {

class RaisedNode {
public:
  mlir::Operation *op;
  /// An expression without elements of its own, from which rules make
  /// constants.
  Expr scalar;
  mlir::DictionaryAttr attributes;
  int64_t opset;
  /// The inputs and outputs by their positions in ONNX. One that is left out is
  /// null.
  llvm::SmallVector<Expr> inputs;
  llvm::SmallVector<mlir::RankedTensorType> outputs;
  /// What keeps the node from being raised, as the end of a sentence.
  std::string fault;

  Expr operator[](size_t input) const {
    return input < inputs.size() ? inputs[input] : Expr();
  }
  Shape getShape() const { return Shape(outputs.front().getShape()); }
  /// Keeps the first fault. Returns no results.
  llvm::SmallVector<Expr> refuse(const llvm::Twine &cause);

  int64_t getInt(llvm::StringRef name, int64_t otherwise) const;
  double getFloat(llvm::StringRef name, double otherwise) const;
  llvm::StringRef getString(llvm::StringRef name,
                            llvm::StringRef otherwise) const;

  // These set a fault where they fail, and then return something harmless.

  /// The attribute `name`, or else the constant `input`; empty if there is
  /// neither.
  Shape getInts(llvm::StringRef name, size_t input = SIZE_MAX);
  std::vector<float> getFloats(llvm::StringRef name, size_t input);
  /// `axis` of `rank`, counted from the front.
  int64_t toAxis(int64_t axis, int64_t rank);
  /// The attribute "axis", for the first input.
  int64_t getAxis(int64_t otherwise) {
    return toAxis(getInt("axis", otherwise), inputs[0].getRank());
  }
  /// `axes` of the first input, counted from the front. All of them if it is
  /// empty.
  Shape toAxes(Shape axes);
};

/// The results of the node, which are reshaped to its outputs.
using Results = llvm::SmallVector<Expr>;

struct Rule {
  std::function<Results(RaisedNode &)> raise;
  /// How many inputs must be there, and how many axes the first must have.
  size_t inputs = 1;
  int64_t rank = 0;
  /// Whether the node only moves the elements of its first input, so that codes
  /// can keep their grid. Other rules see plain integers.
  bool moves = false;
};
using Rules = llvm::StringMap<Rule>;

/// For a node that `findMathKind` knows.
Rule getMathRule(MathKind kind);

void addAttentionRules(Rules &rules);
void addEinsumRule(Rules &rules);
void addElementwiseRules(Rules &rules);
void addIndexingRules(Rules &rules);
void addRecurrentRules(Rules &rules);
void addReductionRules(Rules &rules);
void addSamplingRules(Rules &rules);

/// Mixes the two neighbours of each position along `axis`.
Expr interpolate(const Expr &x, int64_t axis, llvm::ArrayRef<float> positions);
/// `x` normalized, times `gain` plus `bias` where those are not null.
Expr normalize(const Expr &x, NormAttr norm, const Expr &gain = {},
               const Expr &bias = {});

} // namespace qfuse::raising

#endif // QFUSE_LIB_TARGET_ONNX_RAISE_RAISEDNODE_H
