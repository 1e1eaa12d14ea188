// The kernel families. Each fills an emitter and says how to launch the result.

#ifndef QFUSE_LIB_CODEGEN_FAMILIES_H
#define QFUSE_LIB_CODEGEN_FAMILIES_H

#include "Epilogue.h"
#include "qfuse/Kernel/IR/Ops.h"

namespace qfuse::cuda {

struct Architecture;
struct Gemm;
struct Tile;

/// Each function below returns the number of blocks.
int64_t emitMap(Emitter &emitter, const Operands &operands);
int64_t emitPad(Emitter &emitter, const Operands &operands, const View &input,
                PadOp pad);
/// `tables` has a table of indices for each axis that is gathered.
int64_t emitGather(Emitter &emitter, const Operands &operands,
                   const View &input, kernel::GatherOp gather,
                   llvm::ArrayRef<View> tables);
int64_t emitGeneric(Emitter &emitter, const Operands &operands,
                    llvm::ArrayRef<View> inputs, kernel::GenericOp op);
int64_t emitNorm(Emitter &emitter, const Operands &operands, const View &input,
                 NormAttr norm);
enum class Reduction { Max, Sum };
int64_t emitPool(Emitter &emitter, const Operands &operands, const View &input,
                 const WindowAxes &windowAxes, Reduction reduction);
/// `workspace` starts with the packed weights, if there are any. For split-K,
/// the partial sums and the counters follow. With a prologue, its weights
/// follow.
int64_t emitGemm(Emitter &emitter, const Operands &operands, const Gemm &gemm,
                 const Tile &tile, const Architecture &architecture,
                 llvm::ArrayRef<View> workspace);

/// Divides a kernel without tiles among its threads. Each thread, or each team
/// of lanes, gets one run of the outputs.
struct Sweep {
  /// Runs are at most `maxWidth` long, and teams have `teamSize` lanes.
  Sweep(Emitter &emitter, const Operands &operands, int64_t maxWidth,
        int64_t teamSize = 1);

  /// Runs the epilogue on this thread's run.
  void finish(llvm::ArrayRef<mlir::Value> reduced) const;

  Emitter &emitter;
  const Operands &operands;
  int64_t width;
  /// Where the last run ends.
  int64_t columns;
  int64_t blocks;
  /// Threads without a run repeat the last one, but do not store it.
  Int row, column;
  mlir::Value stores;
  /// This lane's index in its team. Members are `warpLanes / teamSize` apart.
  Int member;
};

} // namespace qfuse::cuda

#endif // QFUSE_LIB_CODEGEN_FAMILIES_H
