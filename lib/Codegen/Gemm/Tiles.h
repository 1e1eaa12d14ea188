// How blocks, warps and lanes divide a matrix product.

#ifndef QFUSE_LIB_CODEGEN_GEMM_TILES_H
#define QFUSE_LIB_CODEGEN_GEMM_TILES_H

#include "Codegen/Mma.h"
#include "Gemm.h"
#include "llvm/ADT/StringMap.h"

namespace qfuse::cuda {

/// A block computes `rows` x `columns` sums. Its main loop goes along the
/// summed axis in *steps* of `depth` bytes. The operands of one step fill one
/// *stage* of shared memory. A warp takes its part of a step in *rounds*, each
/// as deep as one `mma`.
struct Tile {
  int64_t rows, columns, depth;
  /// How many warps share the rows, the columns and a step's depth.
  int64_t rowWarps, columnWarps, depthWarps;
  /// How many steps shared memory holds.
  int64_t stages;
  /// If not 0, the rows come from a `Halo`. A step then has one slice of the
  /// channels for each of this many taps.
  int64_t taps = 0;
  /// How many blocks share the depth (split-K).
  int64_t splits = 1;
  /// Whether a block takes all tiles of columns in turn, so that its prologue
  /// runs once.
  bool sweeps = false;
  /// How many adjacent channels a lane holds, and so stores at once.
  int64_t runWidth = 0;
  /// How many blocks a multiprocessor holds at once.
  int64_t residentBlocks = 0;
  /// Whether there are registers for the fragments of two rounds.
  bool loadsAhead = false;

  bool hasHalo() const { return taps != 0; }
  int64_t getSliceBytes() const { return hasHalo() ? depth / taps : depth; }
  int64_t getThreads() const {
    return rowWarps * columnWarps * depthWarps * warpLanes;
  }
  int64_t getWarpRows() const { return rows / rowWarps; }
  int64_t getWarpColumns() const { return columns / columnWarps; }
  int64_t getLaneSums() const {
    return getWarpRows() * getWarpColumns() / warpLanes;
  }
  /// How many `mma` a warp has along its rows and its columns, and how many
  /// rounds of them in a step.
  int64_t getRowMmas() const { return getWarpRows() / mmaRows; }
  int64_t getColumnMmas() const { return getWarpColumns() / mmaColumns; }
  int64_t getRounds() const { return depth / mmaDepth / depthWarps; }

  /// The channel that a lane's `index`th sum of one row stands for, counted
  /// within the warp's columns. `t` is `lane % 4`. The weights are permuted to
  /// match, so that results leave in wide stores without crossing lanes.
  Int getChannel(Int t, Int index) const {
    return t * runWidth +
           (index / runWidth * (4 * runWidth) + index % runWidth);
  }
  /// The channel, within the tile's, that a column of B stands for.
  Int getChannelAt(Int column) const {
    Int inWarp = column % getWarpColumns();
    return column - inWarp +
           getChannel(column % mmaColumns / 2,
                      inWarp / mmaColumns * 2 + column % 2);
  }

  /// "ROWSxCOLUMNSxSLICE", then "w8" for eight warps, "h" for a halo, "s"
  /// for a sweep, and "/SPLITS" if there are several.
  std::string getName() const;
};

/// A product cut into tiles.
struct Tiling {
  Tiling(const Gemm &gemm, const Operands &operands, const Tile &tile);

  /// The tiles along the rows of one product.
  int64_t rowTiles;
  /// The tiles along the columns, which also cover the outputs' channel
  /// padding.
  int64_t columnTiles;
  /// The depth of the whole product. A halo pads each tap to whole slices.
  int64_t depth;
  /// One block takes `turns` tiles of columns in turn, and makes `steps` steps
  /// for each.
  int64_t steps, turns;
  int64_t blocks;
};

/// All tiles that can run `layer` and leave its codes in shared memory, in rows
/// of `ResidentRows::getPitch`.
std::vector<Tile> findInnerTiles(const InnerLayer &layer,
                                 const Architecture &architecture);

/// The bytes of B in one step.
int64_t getWeightBytes(const Tile &tile, const Gemm &gemm);

/// An upper bound on a block's shared memory.
int64_t getSharedBytes(const Tile &tile, const Gemm &gemm,
                       const Operands &operands);

/// The key under which tuning stores the best tile. Products with one key have
/// the same best tile.
std::string describeProblem(const Gemm &gemm, const Operands &operands);

class TileChooser {
public:
  explicit TileChooser(Architecture architecture)
      : architecture(architecture) {}

  /// Has `choose` take a tile wherever it fits, or reports an error. `choice`
  /// is the tile's name. A prefix "PROBLEM=" limits the choice to one problem.
  mlir::LogicalResult prefer(llvm::StringRef choice, mlir::Location location);

  /// The tile called `given` if it fits, or else the preferred tile, or else
  /// the tile with the lowest estimated cost. Only for a product with a
  /// prologue can there be none.
  std::optional<Tile> choose(const Gemm &gemm, const Operands &operands,
                             llvm::StringRef given = "") const;

  bool isPreferred(llvm::StringRef name) const {
    return !name.empty() && name == preferred.lookup("");
  }

  Architecture architecture;

private:
  /// The preferred tiles by problem. The empty key stands for any problem.
  llvm::StringMap<std::string> preferred;
};

} // namespace qfuse::cuda

#endif // QFUSE_LIB_CODEGEN_GEMM_TILES_H
