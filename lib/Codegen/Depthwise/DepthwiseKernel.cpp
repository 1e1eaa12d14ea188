// An expansion and its depthwise convolution as one kernel.

#include "Codegen/Cost.h"
#include "Depthwise.h"

using namespace mlir;
using namespace qfuse::cuda;

constexpr int64_t numRecords = blockThreads / warpLanes,
                  columns = numRecords * Records::channels;

namespace {
/// A block has a rectangle of pixels, and a record for each warp.
struct DepthwiseKernel final : FusedKernel {
  DepthwiseKernel(DepthwiseLayers layers, const Architecture &architecture)
      : layers(std::move(layers)), architecture(architecture) {}

  int64_t countColumnTiles() const {
    return llvm::divideCeil(layers.depthwise.operands.getColumns(), columns);
  }
  int64_t countResidentBlocks() const;

  int64_t countBlocks() const override {
    return layers.countRowTiles(rows) * countColumnTiles();
  }
  int64_t countThreads() const override { return blockThreads; }
  double estimate() const override;
  std::vector<char> pack() const override {
    return packRecords(layers.expansion, layers.depthwise);
  }
  void emit(Emitter &emitter, const View &packed) const override;

  DepthwiseLayers layers;
  Architecture architecture;
  /// The output pixels of a block.
  int64_t rows = 0;
};
} // namespace

int64_t DepthwiseKernel::countResidentBlocks() const {
  // What the registers allow. The driver keeps 1 KB for each block.
  int64_t most = layers.records.numQuads > 12 ? 2 : 3;
  int64_t bytes = layers.getScratchBytes(rows, blockThreads);
  return std::min(most, architecture.sharedKilobytes * 1024 / (bytes + 1024));
}

double DepthwiseKernel::estimate() const {
  int64_t blocks = countBlocks();
  return layers
      .getCost(rows, numRecords, architecture,
               getCopyRate(blocks, architecture))
      .getTotal(blocks, countResidentBlocks(), architecture);
}

void DepthwiseKernel::emit(Emitter &emitter, const View &packed) const {
  emitter.residentBlocks = countResidentBlocks();
  Int index = emitter.getBlockIndex();
  DepthwiseBlock block(emitter, architecture, layers, packed, rows,
                       /*scratchOffset=*/0, index / countColumnTiles());
  Epilogue epilogue(emitter, layers.depthwise.operands,
                    countColumnTiles() * columns);
  block.compute(index % countColumnTiles() * numRecords, numRecords,
                [&](Epilogue::Run run, ArrayRef<Value> sums) {
                  ALoader::Row row = block.locate(run.row);
                  run.row = row.index;
                  run.condition = row.exists;
                  epilogue.finish(run, sums);
                });
}

std::unique_ptr<FusedKernel>
qfuse::cuda::createDepthwiseKernel(DepthwiseLayers layers,
                                   const Architecture &architecture) {
  // A record has to fit in registers.
  constexpr int64_t maxQuads = 24;
  if (!layers.areSupported() || layers.records.numQuads > maxQuads)
    return nullptr;
  auto kernel =
      std::make_unique<DepthwiseKernel>(std::move(layers), architecture);
  std::pair<double, int64_t> best(INFINITY, 0);
  for (int64_t rows : {16, 32, 64, 128}) {
    kernel->rows = rows;
    if (kernel->layers.accepts(rows) && kernel->countResidentBlocks() > 0)
      best = std::min(best, {kernel->estimate(), rows});
  }
  kernel->rows = best.second;
  return kernel->rows > 0 ? std::move(kernel) : nullptr;
}
