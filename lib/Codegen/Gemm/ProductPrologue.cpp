// A convolution or a product, computed by the 1x1 layer after it.

#include "Codegen/Cost.h"
#include "GemmKernel.h"
#include "Prologue.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;

namespace {
/// The inner product has a tile of its own, with the rows and threads of the
/// outer one and all its columns.
class ProductPrologue final : public Prologue {
public:
  ProductPrologue(InnerLayer given, const Architecture &architecture);

  /// Null if there is none.
  const Tile *getInnerTile(const Tile &outer) const {
    auto found = tiles.find({outer.rows, outer.getThreads()});
    return found == tiles.end() ? nullptr : &found->second;
  }

  StringRef getName() const override {
    return layer.gemm.getDepth() == layer.gemm.tapBytes ? "product" : "window";
  }
  bool accepts(const Gemm &, const Tile &tile) const override {
    return getInnerTile(tile);
  }
  int64_t getBorrowedBytes(const Tile &tile) const override {
    return cuda::getSharedBytes(*getInnerTile(tile), layer.gemm,
                                layer.operands);
  }
  int64_t getMostBlocks(const Tile &tile) const override {
    return getInnerTile(tile)->residentBlocks;
  }
  BlockCost getCost(const Gemm &, const Tile &tile,
                    double copyRate) const override {
    return estimateBlock(*getInnerTile(tile), layer.gemm, layer.operands,
                         architecture, copyRate);
  }
  std::vector<char> pack(const Tile &tile) const override {
    return BLoader::pack(layer.gemm, layer.operands, *getInnerTile(tile));
  }
  std::unique_ptr<ALoader> createLoader(const GemmBlock &block) const override;

  InnerLayer layer;

private:
  DenseMap<std::pair<int64_t, int64_t>, Tile> tiles;
};

/// The inner main loop runs in the memory of the outer ring. The first outer
/// weights then arrive during the inner epilogue.
class MultipliedRows final : public ResidentRows {
public:
  MultipliedRows(const GemmBlock &outer, const ProductPrologue &prologue)
      : ResidentRows(outer),
        inner(emitter, prologue.layer.gemm, prologue.layer.operands,
              *prologue.getInnerTile(tile), outer.architecture,
              outer.workspace.back(), getResidentBytes()) {
    inner.rowTile = outer.rowTile;
    kernel.emplace(inner);
  }

  void lead() override {
    kernel->start();
    kernel->multiply();
    emitter.barrier();
  }

  void fill() override {
    kernel->finish([&](Int row, Int column, ArrayRef<Value> codes) {
      emitter.store(getAddress(row, column),
                    packBytes(emitter, codes, gemm.inputElement),
                    inner.tile.columns > depth ? emitter.isBelow(column, depth)
                                               : Value());
    });
  }

private:
  GemmBlock inner;
  std::optional<GemmKernel> kernel;
};
} // namespace

ProductPrologue::ProductPrologue(InnerLayer given,
                                 const Architecture &architecture)
    : Prologue(architecture), layer(std::move(given)) {
  auto estimate = [&](const Tile &tile) {
    return estimateCost(tile, layer.gemm, layer.operands, architecture);
  };
  for (const Tile &tile : findInnerTiles(layer, architecture)) {
    if (tile.columns < layer.operands.getColumns())
      continue;
    auto [best, isNew] =
        tiles.try_emplace({tile.rows, tile.getThreads()}, tile);
    if (!isNew && estimate(tile) < estimate(best->second))
      best->second = tile;
  }
}

std::unique_ptr<ALoader>
ProductPrologue::createLoader(const GemmBlock &block) const {
  return std::make_unique<MultipliedRows>(block, *this);
}

std::unique_ptr<Prologue>
cuda::createProductPrologue(InnerLayer layer,
                            const Architecture &architecture) {
  return std::make_unique<ProductPrologue>(std::move(layer), architecture);
}
