// Where a block gets its rows of A from.

#ifndef QFUSE_LIB_CODEGEN_GEMM_ALOADER_H
#define QFUSE_LIB_CODEGEN_GEMM_ALOADER_H

#include "Copier.h"
#include "GemmBlock.h"

namespace qfuse::cuda {

/// The base of the ways to get a tile of A into fragments. Gemm.h defines A and
/// B, and Tiles.h defines steps, stages and rounds.
class ALoader {
public:
  explicit ALoader(const GemmBlock &block)
      : block(block), emitter(block.emitter), gemm(block.gemm),
        tile(block.tile) {}
  virtual ~ALoader() = default;

  /// The shared memory that the loader takes: before the ring of stages, and at
  /// the start of each stage.
  virtual int64_t getResidentBytes() const { return 0; }
  virtual int64_t getStageBytes() const { return 0; }
  /// The number of steps after which the taps repeat, one row of the filter
  /// further down. 0 if the taps do not repeat.
  virtual int64_t getPeriod() const { return 0; }

  /// Runs first, and may use the memory of the ring until it returns.
  virtual void lead() {}
  /// Readies the stages that will be used, before any copy into them.
  virtual void prepare(llvm::ArrayRef<int64_t> /*stageOffsets*/) {}
  /// Fills the memory before the ring, while the copies of the first stages are
  /// in flight.
  virtual void fill() {}
  /// Starts the copies for step `step + periods * getPeriod()`. If that is a
  /// last step which is not full, its number must be a constant.
  virtual void copy(Int /*step*/, Int /*periods*/, int64_t /*stageOffset*/) {}
  /// This lane's part of one round: four words for each 16 rows, or for floats
  /// eight values for each of its own rows.
  virtual Values loadFragments(int64_t step, int64_t round,
                               int64_t stageOffset) = 0;

  /// How many *octets*, which are groups of eight rows, a lane takes through
  /// the epilogue.
  virtual int64_t countOctets() const {
    return tile.getWarpRows() / tile.depthWarps / 8;
  }
  /// The sums of those octets, from what `Accumulators::complete` gives.
  virtual Values reduce(Values sums) { return sums; }

  struct Row {
    /// `index` is always a valid row of the outputs. `exists` is false if the
    /// row that was asked for lies beyond them.
    Int index;
    mlir::Value exists;
  };
  /// The output row of a row of the tile.
  virtual Row locate(Int row) {
    Row found{block.rowTile * tile.rows + row};
    if (gemm.getRows() % tile.rows != 0)
      found = {min(found.index, gemm.getRows() - 1),
               emitter.isBelow(found.index, gemm.getRows())};
    found.index = found.index + block.product * gemm.getRows();
    return found;
  }

  /// Like `locate`, for a tile that is a rectangle of `size` pixels. The
  /// rectangle starts at `corner`, in one image of the outputs of `window`.
  static Row locateInRectangle(Emitter &emitter, Int row, Int image,
                               std::array<Int, 2> corner,
                               std::array<int64_t, 2> size,
                               const WindowAxes &window) {
    Row found{image};
    for (size_t axis : {0, 1}) {
      int64_t count = window[axis].count;
      Int own = corner[axis] + (axis == 0 ? row / size[1] : row % size[1]);
      if (count % size[axis] != 0) {
        found.exists = emitter.both(found.exists, emitter.isBelow(own, count));
        own = min(own, count - 1);
      }
      found.index = found.index * count + own;
    }
    return found;
  }

protected:
  const GemmBlock &block;
  Emitter &emitter;
  const Gemm &gemm;
  const Tile &tile;
};

} // namespace qfuse::cuda

#endif // QFUSE_LIB_CODEGEN_GEMM_ALOADER_H
