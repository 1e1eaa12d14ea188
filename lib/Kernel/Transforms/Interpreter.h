// Running the scalar ops of a kernel on the host.

#ifndef QFUSE_LIB_KERNEL_TRANSFORMS_INTERPRETER_H
#define QFUSE_LIB_KERNEL_TRANSFORMS_INTERPRETER_H

#include "mlir/IR/Block.h"
#include "mlir/IR/ValueRange.h"
#include "llvm/ADT/DenseMap.h"

#include <bit>

namespace qfuse::kernel {

/// An integer, or the bits of a float.
using Scalar = int64_t;
inline Scalar toScalar(float real) { return std::bit_cast<int32_t>(real); }
inline float toFloat(Scalar bits) {
  return std::bit_cast<float>(static_cast<int32_t>(bits));
}

/// A constant tensor, in row-major order.
struct Table {
  llvm::SmallVector<int64_t> shape;
  std::vector<Scalar> elements;

  /// The index is broadcast: it may have more axes, and is ignored where the
  /// extent is 1.
  Scalar read(llvm::ArrayRef<int64_t> index) const;
};

class Interpreter {
public:
  /// The last arguments of `body` stand for `tables`, which must outlive the
  /// interpreter. Returns nothing if `body` has an op that the interpreter does
  /// not know.
  static std::optional<Interpreter> create(mlir::Block &body,
                                           llvm::ArrayRef<Table> tables);

  /// How many ops one run executes.
  double getSteps() const { return steps; }
  /// `arguments` are the body's arguments that are not tables.
  void run(llvm::ArrayRef<Scalar> arguments,
           llvm::MutableArrayRef<Scalar> results);

private:
  /// One op, which reads and writes `registers`.
  using Step = std::function<void(Scalar *registers)>;

  std::optional<std::vector<Step>> translate(mlir::Block &block, double trips);
  Step translate(mlir::Operation *op, double trips);
  size_t getRegister(mlir::Value value) {
    return numbers.try_emplace(value, numbers.size()).first->second;
  }
  llvm::SmallVector<size_t> getRegisters(mlir::ValueRange values);

  llvm::DenseMap<mlir::Value, size_t> numbers;
  llvm::DenseMap<mlir::Value, const Table *> tables;
  std::vector<Step> program;
  std::vector<Scalar> registers;
  llvm::SmallVector<size_t> yielded;
  double steps = 0;
};

} // namespace qfuse::kernel

#endif // QFUSE_LIB_KERNEL_TRANSFORMS_INTERPRETER_H
