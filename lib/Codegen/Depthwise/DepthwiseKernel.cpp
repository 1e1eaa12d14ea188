// An expansion and its depthwise convolution as one kernel.

#include "Codegen/Cost.h"
#include "Depthwise.h"

using namespace mlir;
using namespace qfuse::cuda;

std::optional<DepthwiseKernel>
DepthwiseKernel::get(DepthwiseLayers layers, const Architecture &architecture) {
  // A record has to fit in registers.
  constexpr int64_t maxQuads = 24;
  if (!layers.areSupported() || layers.records.numQuads > maxQuads)
    return std::nullopt;
  DepthwiseKernel kernel(std::move(layers), architecture);
  std::pair<double, int64_t> best(INFINITY, 0);
  for (int64_t rows : {16, 32, 64, 128}) {
    kernel.rows = rows;
    if (kernel.layers.accepts(rows) && kernel.countResidentBlocks() > 0)
      best = std::min(best, {kernel.estimate(), rows});
  }
  kernel.rows = best.second;
  return kernel.rows > 0 ? std::optional(std::move(kernel)) : std::nullopt;
}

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
