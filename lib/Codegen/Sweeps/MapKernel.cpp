// Elementwise kernels and copies.

#include "Codegen/Families.h"

using namespace mlir;
using namespace qfuse::cuda;

Sweep::Sweep(Emitter &emitter, const Operands &operands, int64_t maxWidth,
             int64_t teamSize)
    : emitter(emitter), operands(operands),
      width(std::min<int64_t>(maxWidth,
                              llvm::PowerOf2Ceil(operands.getColumns()))),
      columns(llvm::alignTo(operands.getColumns(), width)) {
  int64_t rows = operands.getRows(), runsPerRow = columns / width;
  int64_t runs = rows * runsPerRow, teamsPerWarp = warpLanes / teamSize;
  int64_t teamsPerBlock = blockThreads / teamSize;
  blocks = llvm::divideCeil(runs, teamsPerBlock);

  Int thread = emitter.getThread();
  Int run = thread;
  if (teamSize > 1) {
    run = thread / warpLanes * teamsPerWarp + thread % teamsPerWarp;
    member = thread % warpLanes / teamsPerWarp;
    stores = emitter.isBelow(member, 1);
  }
  run = run + emitter.getBlockIndex() * teamsPerBlock;
  if (runs % teamsPerBlock != 0) {
    stores = emitter.both(stores, emitter.isBelow(run, runs));
    run = min(run, runs - 1);
  }

  // A view whose columns are apart coalesces only across rows.
  auto isStrided = [&](const View &view) {
    return view.shape[operands.axis] > 1 && view.strides[operands.axis] > 1;
  };
  if (runsPerRow > 1 && (llvm::any_of(operands.extras, isStrided) ||
                         llvm::any_of(operands.outputs, isStrided))) {
    row = run % rows;
    column = run / rows * width;
  } else {
    row = run / runsPerRow;
    column = run % runsPerRow * width;
  }
}

void Sweep::finish(ArrayRef<Value> reduced) const {
  Epilogue epilogue(emitter, operands, columns);
  epilogue.finish(epilogue.begin(row, column, width, stores), reduced);
}

int64_t qfuse::cuda::emitMap(Emitter &emitter, const Operands &operands) {
  Sweep sweep(emitter, operands, operands.getChunkColumns());
  sweep.finish({});
  return sweep.blocks;
}
