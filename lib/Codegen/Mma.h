// One product of fragments on tensor cores, on any architecture.

#ifndef QFUSE_LIB_CODEGEN_MMA_H
#define QFUSE_LIB_CODEGEN_MMA_H

#include "Emitter.h"
#include "qfuse/Codegen/Architecture.h"

namespace qfuse::cuda {

/// The shape of one `mma.sync`, with its depth in bytes. With g = lane / 4 and
/// t = lane % 4, a lane's four sums are columns 2t and 2t + 1 of row g, then of
/// row g + 8.
inline constexpr int64_t mmaRows = 16, mmaColumns = 8, mmaDepth = 32;

/// A is four words of 8-bit integers, 8-bit floats or halves, B is two, and
/// there are four sums.
class Mma {
public:
  Mma(Emitter &emitter, const Architecture &architecture, mlir::Type rowElement,
      mlir::Type columnElement)
      : rowElement(rowElement), columnElement(columnElement), emitter(emitter),
        isTuring(architecture.capability < 80),
        cutsSums(architecture.capability == 89 &&
                 !getFloat8Name(rowElement).empty()) {}

  /// Adds `a * b` to `sums`.
  void add(llvm::ArrayRef<mlir::Value> a, llvm::ArrayRef<mlir::Value> b,
           llvm::MutableArrayRef<mlir::Value> sums) const;
  /// The same with ones for B or for A, which sums rows or columns of integers.
  void addRows(llvm::ArrayRef<mlir::Value> a,
               llvm::MutableArrayRef<mlir::Value> sums) const {
    add(a, Values(2, emitter.getInt(repeatByte(1))), sums);
  }
  void addColumns(llvm::ArrayRef<mlir::Value> b,
                  llvm::MutableArrayRef<mlir::Value> sums) const {
    add(Values(4, emitter.getInt(repeatByte(1))), b, sums);
  }

  const mlir::Type rowElement, columnElement;

private:
  Emitter &emitter;
  bool isTuring;
  /// Ada's FP8 instruction cuts its sums to 13 bits, towards zero. Over a long
  /// sum of like signs that would lose several percent, so each instruction
  /// starts from zero and ordinary additions take its results.
  bool cutsSums;
};

} // namespace qfuse::cuda

#endif // QFUSE_LIB_CODEGEN_MMA_H
