// Kernels in which each thread runs a scalar program for each of its elements.

#include "Codegen/Families.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;

int64_t cuda::emitGeneric(Emitter &emitter, const Operands &operands,
                          ArrayRef<View> inputs, kernel::GenericOp op) {
  // Loops give a thread enough to do with one element.
  constexpr int64_t maxWidth = 4;
  bool hasLoop = llvm::any_of(*op.getBody(), [](Operation &inner) {
    return inner.getNumRegions() > 0;
  });
  Sweep sweep(emitter, operands,
              hasLoop ? 1 : std::min(maxWidth, operands.getChunkColumns()));
  ArrayRef<int64_t> shape = operands.outputs.front().shape;
  SmallVector<Int> index(shape.size());
  Int rest = sweep.row;
  for (unsigned axis : llvm::reverse(llvm::seq(shape.size())))
    if (axis != operands.axis) {
      index[axis] = rest % shape[axis];
      rest = rest / shape[axis];
    }

  SmallVector<Accessor> accessors;
  for (const View &input : inputs)
    accessors.emplace_back(emitter, input, 0, 0);
  auto read = [&](kernel::ReadOp own, ArrayRef<Value> at) {
    size_t input = cast<BlockArgument>(own.getTensor()).getArgNumber() -
                   op.getIndices().size();
    Int offset;
    for (auto [value, stride] : llvm::zip(at, inputs[input].strides))
      offset = offset + Int(emitter, value) * stride;
    return accessors[input].load(offset, 0, 1).front();
  };

  Values run;
  for (int64_t i : llvm::seq(sweep.width)) {
    // Padding channels repeat the last column.
    Int column = sweep.column + i;
    index[operands.axis] = sweep.columns > shape[operands.axis]
                               ? min(column, shape[operands.axis] - 1)
                               : column;
    IRMapping scalars;
    for (auto [argument, at] : llvm::zip(op.getIndices(), index))
      scalars.map(argument, at.materialize(emitter));
    run.push_back(emitScalars(emitter, *op.getBody(), scalars, read).front());
  }
  sweep.finish(run);
  return sweep.blocks;
}
