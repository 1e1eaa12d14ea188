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

/// One lane holds four words of A, two words of B and four sums. The words hold
/// 8-bit integers, 8-bit floats or halves.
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
  /// Like `add`, with ones in place of B or of A. That sums the rows or the
  /// columns of an integer matrix.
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
  /// Ada's FP8 instruction truncates its sums to 13 bits. A long sum of terms
  /// with one sign would lose several percent. So each instruction starts from
  /// zero, and ordinary additions accumulate its results.
  bool cutsSums;
};

} // namespace qfuse::cuda

#endif // QFUSE_LIB_CODEGEN_MMA_H
