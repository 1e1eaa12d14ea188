// Each image is a product of its own, whose codes are added up in shared
// memory.

#include "GlobalPool.h"

#include "Codegen/Cost.h"
#include "GemmKernel.h"
#include "Prologue.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;

namespace {
struct GlobalPoolKernel final : FusedKernel {
  GlobalPoolKernel(InnerLayer layer, Operands pool,
                   const Architecture &architecture)
      : layer(std::move(layer)), pool(std::move(pool)),
        architecture(architecture) {}

  int64_t countBlocks() const override {
    return Tiling(layer.gemm, layer.operands, tile).blocks;
  }
  int64_t countThreads() const override { return tile.getThreads(); }
  double estimate() const override {
    // The codes go through shared memory between two barriers.
    return estimateCost(tile, layer.gemm, layer.operands, architecture) +
           l2Latency / 2;
  }
  std::vector<char> pack() const override {
    return BLoader::pack(layer.gemm, layer.operands, tile);
  }
  void emit(Emitter &emitter, const View &packed) const override;
  void addUp(const GemmBlock &block, int64_t pitch) const;

  InnerLayer layer;
  Operands pool;
  Architecture architecture;
  Tile tile{};
};
} // namespace

/// A warp takes 16 channels at a time, and each lane every eighth row of four.
void GlobalPoolKernel::addUp(const GemmBlock &block, int64_t pitch) const {
  Emitter &emitter = block.emitter;
  int64_t pixels = layer.gemm.getRows(),
          passColumns = emitter.threads / warpLanes * chunkBytes;
  bool isSigned =
      kernel::getStorage(layer.operands.outputs.front().element).isSigned;
  Epilogue epilogue(emitter, pool, block.tiling.columnTiles * tile.columns);
  Int row = block.lane / 4,
      own = block.thread / warpLanes * chunkBytes + block.lane % 4 * 4;
  Value stores = emitter.isBelow(row, 1);
  if (tile.columns < passColumns)
    stores = emitter.both(stores, emitter.isBelow(own, tile.columns));
  for (int64_t done = 0; done < tile.columns; done += passColumns) {
    Int column = own % tile.columns + done;
    Value from = emitter.advance(block.shared, row * pitch + column);
    std::array<Int, 4> sums;
    for (int64_t first = 0; first < pixels; first += 8) {
      Int word(emitter, emitter.load(emitter.advance(from, first * pitch),
                                     emitter.getI32Type(), 1)[0]);
      if (first + 8 > pixels)
        word = emitter.select(emitter.isBelow(row, pixels - first), word, 0);
      for (auto [index, sum] : llvm::enumerate(sums))
        sum = sum + getByte(word, index, isSigned);
    }
    Values totals;
    for (Int sum : sums) {
      for (int64_t mask : {4, 8, 16})
        sum = sum +
              Int(emitter, emitter.shuffleXor(sum.materialize(emitter), mask));
      totals.push_back(sum.materialize(emitter));
    }
    epilogue.finish(
        epilogue.begin(block.product, block.firstColumn + column, 4, stores),
        totals);
  }
}

void GlobalPoolKernel::emit(Emitter &emitter, const View &packed) const {
  emitter.threads = tile.getThreads();
  emitter.residentBlocks = tile.residentBlocks;
  GemmBlock block(emitter, layer.gemm, layer.operands, tile, architecture,
                  packed);
  int64_t pitch = ResidentRows::getPitch(tile.columns);
  block.reserveShared(tile.rows * pitch);
  GemmKernel kernel(block);
  kernel.start();
  kernel.multiply();
  emitter.barrier();
  kernel.finish([&](Int row, Int column, ArrayRef<Value> codes) {
    emitter.store(
        emitter.advance(block.shared,
                        row * pitch + (column - block.firstColumn)),
        packBytes(emitter, codes, layer.operands.outputs.front().element));
  });
  emitter.barrier();
  addUp(block, pitch);
}

std::unique_ptr<FusedKernel>
cuda::createGlobalPoolKernel(InnerLayer layer, Operands pool,
                             const Architecture &architecture) {
  layer.gemm.products = {std::exchange(layer.gemm.batch, {1, 0})};
  // The tiles must cover the channel padding of the pool's outputs too.
  int64_t &columns = layer.operands.outputs.front().padded[pool.axis];
  columns = std::max(columns, pool.getColumns());
  auto kernel = std::make_unique<GlobalPoolKernel>(
      std::move(layer), std::move(pool), architecture);
  std::optional<std::pair<double, Tile>> best;
  for (const Tile &tile : findInnerTiles(kernel->layer, architecture)) {
    kernel->tile = tile;
    if (tile.rows >= kernel->layer.gemm.getRows() &&
        (!best || kernel->estimate() < best->first))
      best = {kernel->estimate(), tile};
  }
  if (!best)
    return nullptr;
  kernel->tile = best->second;
  return kernel;
}
