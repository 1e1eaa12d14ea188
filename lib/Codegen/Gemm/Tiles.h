// How blocks, warps and lanes divide a matrix product.

#ifndef QFUSE_LIB_CODEGEN_GEMM_TILES_H
#define QFUSE_LIB_CODEGEN_GEMM_TILES_H

#include "Codegen/Mma.h"
#include "Gemm.h"
#include "llvm/ADT/StringMap.h"

namespace qfuse::cuda {

/// A block computes `rows` x `columns` sums, over `depth` bytes of each per
/// step.
struct Tile {
  int64_t rows, columns, depth;
  /// How many warps share the rows, the columns and a step's depth.
  int64_t rowWarps, columnWarps, depthWarps;
  /// How many steps shared memory holds.
  int64_t stages;
  /// If not 0, the rows come from a `Halo`, and a step has a slice of the
  /// channels for each of so many taps.
  int64_t taps = 0;
  /// How many blocks share the depth.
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

  /// The channel, within its warp's columns, that the `index`th of the sums of
  /// one row stands for in the lane with the given `t`. The weights are
  /// permuted to match, so results leave in wide stores without crossing lanes.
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

  /// Those of one product.
  int64_t rowTiles;
  /// They cover the outputs' channel padding too.
  int64_t columnTiles;
  /// Of the whole product. A halo pads each tap to whole slices.
  int64_t depth;
  /// Of one block: its steps for each tile of columns, and those tiles.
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

/// Tells apart the products that may have different best tiles.
std::string describeProblem(const Gemm &gemm, const Operands &operands);

class TileChooser {
public:
  explicit TileChooser(Architecture architecture)
      : architecture(architecture) {}

  /// Makes a tile win wherever it fits, or reports an error. `choice` is the
  /// tile's name, after "PROBLEM=" if it is for one problem only.
  mlir::LogicalResult prefer(llvm::StringRef choice, mlir::Location location);

  /// The tile called `given` if it fits, or else the preferred one, or else the
  /// one with the lowest estimated cost. Only a prologue can leave none.
  std::optional<Tile> choose(const Gemm &gemm, const Operands &operands,
                             llvm::StringRef given = "") const;

  bool isPreferred(llvm::StringRef name) const {
    return !name.empty() && name == preferred.lookup("");
  }

  Architecture architecture;

private:
  /// By problem, with the empty one for any.
  llvm::StringMap<std::string> preferred;
};

} // namespace qfuse::cuda

#endif // QFUSE_LIB_CODEGEN_GEMM_TILES_H
