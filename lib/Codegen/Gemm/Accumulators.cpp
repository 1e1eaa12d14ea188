// Tensor-core and FMA arithmetic, and split sums.

#include "Accumulators.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;

Value cuda::add(Emitter &emitter, Value lhs, Value rhs) {
  return lhs.getType().isF32() ? emitter.createOrFold<arith::AddFOp>(lhs, rhs)
                               : emitter.createOrFold<arith::AddIOp>(lhs, rhs);
}

Accumulators::Accumulators(const GemmBlock &block)
    : block(block), emitter(block.emitter), gemm(block.gemm), tile(block.tile),
      mma(emitter, block.architecture, gemm.inputElement, gemm.weightElement) {}

void Accumulators::clear() {
  sums.assign(tile.getLaneSums(),
              gemm.isInteger() ? emitter.getInt(0) : emitter.getFloat(0));
  if (!gemm.weightZeroPoints.empty())
    rowSums.assign(4 * tile.getRowMmas(), emitter.getInt(0));
  if (gemm.factor && gemm.zeroPoint != 0)
    columnSums.assign(4 * tile.getColumnMmas(), emitter.getInt(0));
}

SmallVector<Value *> Accumulators::getRegisters() {
  return llvm::to_vector(
      llvm::make_pointer_range(llvm::concat<Value>(sums, rowSums, columnSums)));
}

void Accumulators::multiplyFloats(ArrayRef<Value> a, ArrayRef<Value> b) {
  constexpr int64_t depth = mmaDepth / 4;
  int64_t columnMmas = tile.getColumnMmas();
  for (int64_t k : llvm::seq(depth))
    for (auto [index, sum] : llvm::enumerate(sums)) {
      int64_t row = index / 4 / columnMmas * 2 + index % 4 / 2,
              column = index / 4 % columnMmas * 2 + index % 2;
      sum = math::FmaOp::create(emitter, a[row * depth + k],
                                b[column * depth + k], sum);
    }
}

void Accumulators::multiply(ArrayRef<Value> a, ArrayRef<Value> b) {
  if (!gemm.usesTensorCores())
    return multiplyFloats(a, b);
  auto quad = [](MutableArrayRef<Value> all, int64_t index) {
    return all.slice(4 * index, 4);
  };
  int64_t rowMmas = tile.getRowMmas(), columnMmas = tile.getColumnMmas();
  for (int64_t j : llvm::seq(columnMmas))
    for (int64_t n : llvm::seq(rowMmas)) {
      // Going back and forth lets each mma reuse an operand of the last.
      int64_t i = j % 2 == 0 ? n : rowMmas - 1 - n;
      mma.add(a.slice(4 * i, 4), b.slice(2 * j, 2),
              quad(sums, i * columnMmas + j));
    }
  for (int64_t i : llvm::seq(rowSums.size() / 4))
    mma.addRows(a.slice(4 * i, 4), quad(rowSums, i));
  for (int64_t j : llvm::seq(columnSums.size() / 4))
    mma.addColumns(b.slice(2 * j, 2), quad(columnSums, j));
}

void Accumulators::accumulate(Values &totals, ArrayRef<Value> parts) {
  if (totals.empty())
    return totals.assign(parts);
  for (auto [total, part] : llvm::zip_equal(totals, parts))
    total = add(emitter, total, part);
}

Values Accumulators::joinWarps(ArrayRef<Value> own) {
  constexpr int64_t quadBytes = warpLanes * chunkBytes;
  int64_t quads = own.size() / 4, kept = quads / tile.depthWarps;
  block.reserveShared(quads * emitter.threads * chunkBytes);
  auto locate = [&](Int quad, Int lane) {
    return emitter.advance(block.shared, quad * quadBytes + lane * chunkBytes);
  };

  emitter.barrier();
  Value to = locate(block.thread / warpLanes * quads, block.lane);
  for (int64_t i : llvm::seq(quads))
    emitter.store(emitter.advance(to, i * quadBytes), own.slice(4 * i, 4));
  emitter.barrier();

  Int firstWarp =
      (block.rowWarp * tile.columnWarps + block.finished.columnWarp) *
      tile.depthWarps;
  Value from =
      locate(firstWarp * quads + block.depthWarp * kept, block.finished.lane);
  Values totals;
  for (int64_t other : llvm::seq(tile.depthWarps)) {
    Values parts;
    for (int64_t i : llvm::seq(kept))
      parts.append(
          emitter.load(emitter.advance(from, (other * quads + i) * quadBytes),
                       own.front().getType(), 4));
    accumulate(totals, parts);
  }
  return totals;
}

/// The last block to finish adds all parts in their own order, so that a sum of
/// floats too is the same in every run.
Values Accumulators::joinBlocks(ArrayRef<Value> own) {
  int64_t quadBytes = emitter.threads * chunkBytes;
  int64_t quads = own.size() / 4, partBytes = quads * quadBytes;
  Value first = emitter.advance(emitter.addParameter(block.workspace[1]),
                                block.index * (tile.splits * partBytes) +
                                    block.thread * chunkBytes);
  Value to = emitter.advance(first, block.split * partBytes);
  for (int64_t i : llvm::seq(quads))
    emitter.store(emitter.advance(to, i * quadBytes), own.slice(4 * i, 4));

  Value counters = emitter.addParameter(block.workspace[2]);
  emitter.keepLastBlock(emitter.advance(counters, block.index * 4),
                        tile.splits);

  Values totals;
  for (int64_t other : llvm::seq(tile.splits)) {
    Values parts;
    for (int64_t i : llvm::seq(quads))
      for (Value word : emitter.loadWords(
               emitter.advance(first, other * partBytes + i * quadBytes), 4, {},
               0, /*isFresh=*/true))
        parts.push_back(gemm.isInteger()
                            ? word
                            : arith::BitcastOp::create(
                                  emitter, emitter.getF32Type(), word));
    accumulate(totals, parts);
  }
  return totals;
}

Values Accumulators::complete(ArrayRef<Value> zeroPoints) {
  int64_t columnMmas = tile.getColumnMmas();
  Values own;
  for (int64_t octet : llvm::seq(2 * tile.getRowMmas()))
    for (int64_t column : llvm::seq(2 * columnMmas)) {
      int64_t i = octet / 2, j = column / 2,
              inQuad = octet % 2 * 2 + column % 2;
      Value &sum = own.emplace_back(sums[4 * (i * columnMmas + j) + inQuad]);
      auto subtract = [&](Value total, Int zeroPoint) {
        sum = (Int(emitter, sum) - Int(emitter, total) * zeroPoint)
                  .materialize(emitter);
      };
      if (!rowSums.empty())
        subtract(rowSums[4 * i + inQuad], {emitter, zeroPoints[column]});
      if (!columnSums.empty())
        subtract(columnSums[4 * j + inQuad], gemm.zeroPoint);
    }
  if (tile.depthWarps > 1)
    own = joinWarps(own);
  if (tile.splits > 1)
    own = joinBlocks(own);
  if (gemm.blockWeights && gemm.blockWeights->unit != 1)
    for (Value &sum : own)
      sum = arith::MulFOp::create(emitter, sum,
                                  emitter.getFloat(gemm.blockWeights->unit));
  return own;
}
