// The two kernels that have a fused depthwise convolution.

#ifndef QFUSE_CODEGEN_DEPTHWISE_DEPTHWISE_H
#define QFUSE_CODEGEN_DEPTHWISE_DEPTHWISE_H

#include "Codegen/Gemm/Prologue.h"
#include "DepthwiseBlock.h"

namespace qfuse::cuda {

/// With the product itself, a separable convolution or an inverted residual
/// block. Null if the layers do not suit.
std::unique_ptr<Prologue>
createDepthwisePrologue(DepthwiseLayers layers,
                        const Architecture &architecture);

/// An expansion and its depthwise convolution, where no product follows at
/// once, or where too few pixels would leave that product few blocks. A block
/// has a rectangle of pixels and a record for each warp.
class DepthwiseKernel {
public:
  /// Nothing if the layers do not suit.
  static std::optional<DepthwiseKernel> get(DepthwiseLayers layers,
                                            const Architecture &architecture);

  int64_t countBlocks() const {
    return layers.countRowTiles(rows) * countColumnTiles();
  }
  /// As `estimateCost`.
  double estimate() const;
  std::vector<char> pack() const {
    return packRecords(layers.expansion, layers.depthwise);
  }
  void emit(Emitter &emitter, const View &packed) const;

private:
  static constexpr int64_t numRecords = blockThreads / warpLanes,
                           columns = numRecords * Records::channels;

  DepthwiseKernel(DepthwiseLayers layers, const Architecture &architecture)
      : layers(std::move(layers)), architecture(architecture) {}
  int64_t countColumnTiles() const {
    return llvm::divideCeil(layers.depthwise.operands.getColumns(), columns);
  }
  int64_t countResidentBlocks() const;

  DepthwiseLayers layers;
  Architecture architecture;
  /// The output pixels of a block.
  int64_t rows = 0;
};

} // namespace qfuse::cuda

#endif // QFUSE_CODEGEN_DEPTHWISE_DEPTHWISE_H
