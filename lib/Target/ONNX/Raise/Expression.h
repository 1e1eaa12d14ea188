// Tensors under construction, so that ONNX's formulas read as formulas.

#ifndef QFUSE_LIB_TARGET_ONNX_RAISE_EXPRESSION_H
#define QFUSE_LIB_TARGET_ONNX_RAISE_EXPRESSION_H

#include "qfuse/Dialect/Ops.h"

namespace qfuse::raising {

using Shape = llvm::SmallVector<int64_t>;
class Term;

/// A tensor of static shape, or null. Operands that do not fit together cause
/// no assertion. They give ops that fail to verify.
class Expr {
public:
  Expr() = default;
  Expr(mlir::ImplicitLocOpBuilder &builder, mlir::Value value)
      : builder(&builder), value(value) {}

  explicit operator bool() const { return !!value; }
  mlir::Value get() const { return value; }
  mlir::RankedTensorType getType() const {
    return llvm::cast<mlir::RankedTensorType>(value.getType());
  }
  mlir::Type getElement() const { return getType().getElementType(); }
  Shape getShape() const { return Shape(getType().getShape()); }
  int64_t getRank() const { return getType().getRank(); }
  int64_t getExtent(int64_t axis) const { return getType().getDimSize(axis); }
  int64_t size() const { return getType().getNumElements(); }
  bool isFloat() const { return llvm::isa<mlir::FloatType>(getElement()); }

  /// Builds an op whose result has the given type.
  template <typename Op, typename... Arguments>
  Expr build(mlir::Type type, const Arguments &...arguments) const {
    return {*builder, Op::create(*builder, type, arguments...)};
  }
  /// Constants: a scalar or floats of this tensor's element type, and indices.
  Expr number(double scalar) const;
  Expr floats(llvm::ArrayRef<float> elements,
              llvm::ArrayRef<int64_t> shape) const;
  Expr indices(llvm::ArrayRef<int64_t> elements,
               llvm::ArrayRef<int64_t> shape) const;
  /// 0 to `extent - 1` along `axis` of `rank` axes.
  Expr iota(int64_t extent, int64_t axis, int64_t rank) const;

  Expr apply(MathKind kind, llvm::ArrayRef<Term> others = {}) const;
  Expr apply(MathKind kind, const Term &other) const;
  Expr cast(mlir::Type element) const;
  /// `yes` where this holds, else `no`. At least one must be a tensor.
  Expr select(const Term &yes, const Term &no) const;
  Expr clamp(const Term &low, const Term &high) const;
  /// The axes stay, with an extent of one.
  Expr reduce(ReduceKind kind, llvm::ArrayRef<int64_t> axes) const;

  Expr reshape(llvm::ArrayRef<int64_t> shape) const;
  /// This tensor's elements, laid along `axis` of a tensor with `rank` axes.
  Expr along(int64_t axis, int64_t rank) const;
  Expr transpose(llvm::ArrayRef<int64_t> permutation) const;
  /// NumPy's `@`, for floats of at least two axes.
  Expr matmul(const Expr &other) const;
  Expr gather(llvm::ArrayRef<Expr> indices) const;
  /// Indices that pick each element where it is.
  llvm::SmallVector<Expr, 3> getIdentity() const;
  /// The elements at the flattened `indices` along `axis`.
  Expr take(int64_t axis, const Expr &indices) const;
  Expr take(int64_t axis, llvm::ArrayRef<int64_t> list) const;
  Expr slice(int64_t axis, int64_t begin, int64_t count,
             int64_t step = 1) const;
  Expr broadcast(llvm::ArrayRef<int64_t> shape) const;
  static Expr concat(llvm::ArrayRef<Expr> parts, int64_t axis);

private:
  mlir::ImplicitLocOpBuilder *builder = nullptr;
  mlir::Value value;
};

/// A tensor, or a number that takes the element type of the tensors beside it.
class Term {
public:
  Term(Expr tensor) : tensor(tensor) {}
  Term(double number) : number(number) {}

  Expr beside(const Term &other) const {
    return tensor ? tensor : other.tensor.number(number);
  }

private:
  Expr tensor;
  double number = 0;
};

inline Expr combine(MathKind kind, const Term &a, const Term &b) {
  return a.beside(b).apply(kind, b);
}
inline Expr operator+(const Term &a, const Term &b) {
  return combine(MathKind::Add, a, b);
}
inline Expr operator-(const Term &a, const Term &b) {
  return combine(MathKind::Sub, a, b);
}
inline Expr operator*(const Term &a, const Term &b) {
  return combine(MathKind::Mul, a, b);
}
inline Expr operator/(const Term &a, const Term &b) {
  return combine(MathKind::Div, a, b);
}
inline Expr operator<(const Term &a, const Term &b) {
  return combine(MathKind::Less, a, b);
}
inline Expr operator<=(const Term &a, const Term &b) {
  return combine(MathKind::LessEqual, a, b);
}
inline Expr operator&(const Term &a, const Term &b) {
  return combine(MathKind::And, a, b);
}
inline Expr operator-(const Expr &x) { return x.apply(MathKind::Neg); }
inline Expr isEqual(const Term &a, const Term &b) {
  return combine(MathKind::Equal, a, b);
}

} // namespace qfuse::raising

#endif // QFUSE_LIB_TARGET_ONNX_RAISE_EXPRESSION_H
