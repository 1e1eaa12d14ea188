// The end of every kernel: load the extra inputs, run the scalar ops, store.

#ifndef QFUSE_LIB_CODEGEN_EPILOGUE_H
#define QFUSE_LIB_CODEGEN_EPILOGUE_H

#include "Accessor.h"
#include "mlir/IR/IRMapping.h"
#include "qfuse/Kernel/IR/Ops.h"

namespace qfuse::cuda {

/// An integer up to this magnitude can be converted to or from a float by an
/// addition, which is faster than `cvt`.
inline constexpr int64_t maxSmallInteger = 1 << 22;

/// A place where a kernel stores one of its results, which may have several.
struct Output : View {
  unsigned result = 0;
};

/// What a kernel reads beside its reduction, and what it writes. All views have
/// one shape.
struct Operands {
  /// The scalar ops. If null, the one output gets the reduction, or else the
  /// one extra input.
  mlir::Block *epilogue = nullptr;
  llvm::SmallVector<View> extras;
  /// The outputs have no buffer if another kernel computes this one on its way.
  llvm::SmallVector<Output> outputs;
  /// The axis that is seen as the columns. No output has channel padding on
  /// another axis.
  unsigned axis = 0;

  /// The extra inputs that are constants with one word per column, by index.
  /// They have no buffer, since the kernel itself supplies them.
  llvm::SmallVector<std::pair<size_t, std::vector<int32_t>>> columnExtras;

  /// Whether the reduction is an integer of at most `maxSmallInteger`.
  bool isSumSmall = false;

  int64_t getRows() const;
  /// The number of columns that must be written, channel padding included.
  int64_t getColumns() const;
  /// The columns that fill a chunk of the narrowest output.
  int64_t getChunkColumns() const;
};

/// `exp(x)`, within a few units of the last place.
mlir::Value emitExp(Emitter &emitter, mlir::Value x);

/// The real value of a code on a grid with one channel.
mlir::Value emitDequantize(Emitter &emitter, Int code, Grid grid);

/// Emits the ops of a kernel's region, given its arguments in `scalars`, and
/// returns what it yields. `read` gives the element of a tensor at an index.
Values emitScalars(
    Emitter &emitter, mlir::Block &body, mlir::IRMapping &scalars,
    llvm::function_ref<mlir::Value(kernel::ReadOp, llvm::ArrayRef<mlir::Value>)>
        read = {},
    const Operands &operands = {});

/// Emits a kernel's epilogue, one run of adjacent columns at a time. `Accessor`
/// defines rows, columns and runs.
class Epilogue {
public:
  /// No run may end after column `columns`.
  Epilogue(Emitter &emitter, const Operands &operands, int64_t columns);

  struct Run {
    Int row, column;
    mlir::Value condition;
    int64_t width;
    /// Each extra input as it was fetched. For those without a buffer, the
    /// kernel must set an element for each column.
    llvm::SmallVector<Values> extras;
  };

  /// How many registers the fetched extra inputs of a run take.
  int64_t countWords(int64_t width) const;
  /// Fetches the extra inputs of a run. `row` must exist, but nothing will be
  /// stored unless `condition`.
  Run begin(Int row, Int column, int64_t width, mlir::Value condition);
  /// The run of each result, from its reductions if the kernel has any.
  llvm::SmallVector<Values> compute(const Run &run,
                                    llvm::ArrayRef<mlir::Value> reduced);
  /// Computes and stores a run.
  void finish(const Run &run, llvm::ArrayRef<mlir::Value> reduced);

private:
  Values evaluate(llvm::ArrayRef<mlir::Value> arguments);

  Emitter &emitter;
  const Operands &operands;
  llvm::SmallVector<std::optional<Accessor>> extras;
  llvm::SmallVector<Accessor> outputs;
  /// By extra input, row offset and column, so that rows share per-channel
  /// values.
  llvm::DenseMap<std::tuple<size_t, mlir::Value, mlir::Value>, Values> loaded;
};

} // namespace qfuse::cuda

#endif // QFUSE_LIB_CODEGEN_EPILOGUE_H
