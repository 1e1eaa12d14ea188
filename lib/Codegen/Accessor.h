// Loads and stores of runs of elements, as wide as a view allows.

#ifndef QFUSE_LIB_CODEGEN_ACCESSOR_H
#define QFUSE_LIB_CODEGEN_ACCESSOR_H

#include "Emitter.h"

namespace qfuse::cuda {

/// Packs up to four codes into a word, each saturated to the storage of
/// `element`. If `element` is an 8-bit float, `codes` are floats, and are
/// rounded too.
mlir::Value packBytes(Emitter &emitter, llvm::ArrayRef<mlir::Value> codes,
                      mlir::Type element);

/// The integer in one byte of `word`.
Int getByte(Int word, int64_t index, bool isSigned);

/// A word of one or two floats, rounded to halves.
mlir::Value packHalves(Emitter &emitter, llvm::ArrayRef<mlir::Value> floats);

/// Sees a view as a matrix. *Columns* run along one axis, and *rows* over all
/// other axes in row-major order. A *run* is `width` adjacent columns that
/// start at a multiple of `width`, a power of two. Integers of under 32 bits
/// are i32 in registers.
class Accessor {
public:
  /// No run may end after column `columns`, which may lie beyond the view.
  Accessor(Emitter &emitter, const View &view, unsigned axis, int64_t columns);

  /// The offset of a row, in elements.
  Int getRowOffset(Int row) const;

  /// Columns beyond the view give arbitrary values.
  Values load(Int rowOffset, Int column, int64_t width) const {
    return unpack(fetch(rowOffset, column, width), width);
  }
  /// `load` in two steps. Between the steps a run takes the fewest registers,
  /// and nothing waits for it to arrive.
  Values fetch(Int rowOffset, Int column, int64_t width) const;
  Values unpack(llvm::ArrayRef<mlir::Value> fetched, int64_t width) const;
  /// Skips columns beyond the view, and saturates integers to its storage.
  /// Floats are rounded to its type.
  void store(Int rowOffset, Int column, llvm::ArrayRef<mlir::Value> run,
             mlir::Value condition) const;

private:
  mlir::Value getAddress(Int rowOffset, Int column, int64_t further) const;
  Values fetchPiece(mlir::Value address, int64_t count) const;
  void storePiece(mlir::Value address, llvm::ArrayRef<mlir::Value> piece,
                  mlir::Value condition) const;

  Emitter &emitter;
  View view;
  unsigned axis;
  bool overhangs;
  mlir::Value pointer;
};

} // namespace qfuse::cuda

#endif // QFUSE_LIB_CODEGEN_ACCESSOR_H
