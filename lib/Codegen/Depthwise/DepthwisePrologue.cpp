// A depthwise convolution and its expansion, computed by the product after
// them.

#include "Depthwise.h"

using namespace mlir;
using namespace qfuse::cuda;

namespace {
struct DepthwisePrologue final : Prologue {
  DepthwisePrologue(DepthwiseLayers layers, const Architecture &architecture)
      : Prologue(architecture), layers(std::move(layers)) {}

  StringRef getName() const override {
    return layers.expansion ? "inverted" : "separable";
  }
  bool accepts(const Gemm &, const Tile &tile) const override {
    return layers.accepts(tile.rows);
  }
  int64_t countRowTiles(const Gemm &, const Tile &tile) const override {
    return layers.countRowTiles(tile.rows);
  }
  int64_t getScratchBytes(const Tile &tile) const override {
    return layers.getScratchBytes(tile.rows, tile.getThreads());
  }
  BlockCost getCost(const Gemm &, const Tile &tile,
                    double copyRate) const override {
    int64_t warps = tile.getThreads() / warpLanes;
    return layers.getCost(tile.rows, llvm::alignTo(layers.records.count, warps),
                          architecture, copyRate);
  }
  std::vector<char> pack(const Tile &) const override {
    return packRecords(layers.expansion, layers.depthwise);
  }
  std::unique_ptr<ALoader> createLoader(const GemmBlock &block) const override;

  DepthwiseLayers layers;
};

class ConvolvedRows final : public ResidentRows {
public:
  ConvolvedRows(const GemmBlock &block, const DepthwiseLayers &layers)
      : ResidentRows(block), layers(layers),
        own(emitter, block.architecture, layers, block.workspace.back(),
            tile.rows, tile.rows * pitch, block.rowTile) {}

  void fill() override {
    Epilogue epilogue(emitter, layers.depthwise.operands, depth);
    own.compute(0, layers.records.count,
                [&](const Epilogue::Run &run, ArrayRef<Value> sums) {
                  emitter.store(getAddress(run.row, run.column),
                                packBytes(emitter,
                                          epilogue.compute(run, sums).front(),
                                          gemm.inputElement),
                                run.condition);
                });
  }
  Row locate(Int row) override { return own.locate(row); }

private:
  const DepthwiseLayers &layers;
  DepthwiseBlock own;
};
} // namespace

std::unique_ptr<ALoader>
DepthwisePrologue::createLoader(const GemmBlock &block) const {
  return std::make_unique<ConvolvedRows>(block, layers);
}

std::unique_ptr<Prologue>
qfuse::cuda::createDepthwisePrologue(DepthwiseLayers layers,
                                     const Architecture &architecture) {
  // A record has to fit in registers twice.
  constexpr int64_t maxQuads = 16;
  if (!layers.areSupported() || layers.records.numQuads > maxQuads)
    return nullptr;
  return std::make_unique<DepthwisePrologue>(std::move(layers), architecture);
}
