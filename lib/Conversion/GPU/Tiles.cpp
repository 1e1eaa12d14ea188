// Choosing a tile.

#include "Tiles.h"

#include "Patch.h"
#include "qfuse/Conversion/GPU/Passes.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace qfuse;
using namespace qfuse::cuda;
using llvm::divideCeilSigned;

/// Each has four warps and needs at most 48 KB of shared memory. Small tiles
/// divide the depth among their warps, which reads shared memory less often
/// than dividing the area would.
static constexpr Tile candidates[] = {
    {128, 128, 64, 2, 2, 1, 3}, {64, 128, 64, 2, 2, 1, 4},
    {128, 64, 64, 4, 1, 1, 3},  {128, 32, 64, 4, 1, 1, 4},
    {128, 16, 64, 4, 1, 1, 4},  {64, 64, 128, 2, 1, 2, 3},
    {64, 64, 64, 4, 1, 1, 4},   {64, 32, 128, 2, 1, 2, 4},
    {32, 64, 64, 2, 2, 1, 6},   {32, 32, 128, 1, 1, 4, 6},
    {32, 16, 256, 1, 1, 4, 4},  {16, 32, 128, 1, 2, 2, 6},
};

static constexpr int64_t splitCounts[] = {1, 2, 3, 4, 8};

static std::vector<Tile> getAllTiles() {
  std::vector<Tile> tiles;
  for (int64_t splits : splitCounts)
    for (Tile tile : candidates) {
      tile.splits = splits;
      // Where large tiles are too few, smaller ones do better than a split.
      if (splits == 1 || tile.rows <= 64)
        tiles.push_back(tile);
    }
  return tiles;
}

std::vector<std::string> cuda::getTileNames() {
  std::vector<std::string> names;
  for (const Tile &tile : getAllTiles())
    names.push_back(tile.getName());
  return names;
}

std::string Tile::getName() const {
  std::string name = llvm::formatv("{0}x{1}x{2}", rows, columns, depth);
  return splits == 1 ? name : name + "/" + std::to_string(splits);
}

Tiling::Tiling(const Gemm &gemm, const Operands &operands, const Tile &tile)
    : rowTiles(gemm.producer ? Patch::countTiles(gemm)
                             : divideCeilSigned(gemm.getRows(), tile.rows)),
      columnTiles(divideCeilSigned(operands.getColumns(), tile.columns)),
      steps(divideCeilSigned(gemm.getDepth(), tile.depth * tile.splits)),
      blocks(gemm.getNumProducts() * rowTiles * columnTiles * tile.splits) {}

std::string cuda::describeProblem(const Gemm &gemm, const Operands &operands) {
  auto [height, width] = gemm.slides;
  return llvm::formatv(
      "{0}{1}-{2}x{3}x{4}-{5}x{6}x{7}s{8}b{9}-{10}to{11}",
      gemm.producer ? "patch"
      : gemm.factor ? "views"
                    : "weights",
      gemm.isInteger() ? 8 : gemm.inputElement.getIntOrFloatBitWidth(),
      gemm.getNumProducts(), gemm.getRows(), gemm.columns, height.taps,
      width.taps, gemm.tapBytes, width.stride, gemm.bundleColumns,
      operands.sides.size(), operands.outputs.size());
}

/// Whether what a thread holds beside its sums fits in the registers they
/// leave.
static bool fitsRegisters(const Tile &tile, const Gemm &gemm,
                          const Operands &operands, int64_t passes,
                          bool isAsync) {
  // Narrow accesses need an address and a predicate for each element.
  auto isWide = [&](const View &view) {
    return !view.buffer || view.strides[operands.axis] == 0 ||
           view.getAccessWidth(operands.axis, 4) == 4;
  };
  int64_t sums = tile.getLaneSums();
  if (sums >= 64 && (!gemm.usesTensorCores() || gemm.factor ||
                     !llvm::all_of(operands.sides, isWide) ||
                     !llvm::all_of(operands.outputs, isWide)))
    return false;
  // Without asynchronous copies, registers also hold a stage.
  if (!isAsync && sums >= 128 &&
      (operands.sides.size() > operands.columnSides.size() + 1 ||
       operands.outputs.size() > 1 || gemm.columns % tile.columns != 0 ||
       !gemm.terms.empty()))
    return false;
  if (sums < 128)
    return passes <= 8;
  return passes <= 4 && gemm.isUniform(tile.depth) &&
         gemm.weightZeroPoints.empty() &&
         operands.sides.size() + !gemm.terms.empty() <= 4 &&
         operands.outputs.size() <= 2;
}

static bool fits(const Tile &tile, const Gemm &gemm, const Operands &operands,
                 bool isAsync) {
  if (tile.splits > 1 && (gemm.producer || gemm.factor ||
                          gemm.getDepth() % (tile.depth * tile.splits) != 0))
    return false;
  if (gemm.producer)
    return tile.rows == Patch::rows && tile.columnWarps == 1 &&
           fitsRegisters(tile, gemm, operands, /*passes=*/0, isAsync);
  // A pass of copies must cover whole periods of the swizzle.
  int64_t rowsPerPass = blockThreads * gemm.granule / tile.depth;
  return rowsPerPass % 8 == 0 && gemm.bundleColumns % tile.columns == 0 &&
         fitsRegisters(tile, gemm, operands, tile.rows / rowsPerPass, isAsync);
}

/// How many blocks a multiprocessor's registers and shared memory hold.
static int64_t estimateOccupancy(const Tile &tile,
                                 const Architecture &architecture) {
  constexpr int64_t allRegisters = 65536, registersBesideSums = 96;
  return std::min(allRegisters / blockThreads /
                      (tile.getLaneSums() + registersBesideSums),
                  architecture.sharedKilobytes * 1024 /
                      (tile.stages * (tile.rows + tile.columns) * tile.depth));
}

/// The part of a launch's time that depends on the tile, in nanoseconds.
static double estimateCost(const Tile &tile, const Gemm &gemm,
                           const Operands &operands,
                           const Architecture &architecture) {
  // A least-squares fit to ResNet's layers on an H100, where the number of
  // copies predicts a step better than its mma do.
  constexpr double perStep = 16, perCopy = 0.185, perExchangedSum = 0.03,
                   perLastOutput = 0.086;
  // Not fitted: a round trip to L2, and the bytes that FMA units get through.
  constexpr double latency = 300, floatRate = 800;

  Tiling tiling(gemm, operands, tile);
  int64_t area = tile.rows * tile.columns;
  int64_t copies = (gemm.producer ? 0 : tile.rows * tile.depth / gemm.granule) +
                   tile.columns * tile.depth / chunkBytes;
  double products =
      static_cast<double>(area * tile.depth) /
      (gemm.usesTensorCores() ? architecture.tensorRate : floatRate);
  double block = tiling.steps * std::max(perStep + copies * perCopy, products);
  if (gemm.producer)
    block += Patch::countPixels(gemm) * 4 * perCopy;
  if (tile.depthWarps > 1)
    block += area * tile.depthWarps * perExchangedSum;

  // Only the last epilogue on a multiprocessor overlaps with nothing.
  double last = area * perLastOutput;
  // Partial sums are stored, fenced, counted, fenced and loaded.
  if (tile.splits > 1)
    last += 5 * latency + area * (tile.splits + 1) * perCopy / 4;
  int64_t turns = llvm::divideCeil(tiling.blocks, architecture.multiprocessors);
  int64_t waves =
      llvm::divideCeil(turns, estimateOccupancy(tile, architecture));
  return turns * block + waves * latency + last;
}

/// A run is what one store takes. Were it longer, as in rows of 85 floats that
/// no vector is aligned in, the lanes of a store would leave gaps between them.
static int64_t chooseRunWidth(const Tile &tile, const Operands &operands) {
  int64_t limit =
      std::min(operands.getChunkColumns(), tile.getWarpColumns() / 4);
  int64_t width = 1;
  for (const View &output : operands.outputs) {
    if (output.strides[operands.axis] != 1)
      return limit;
    width = std::max(width, output.getAccessWidth(operands.axis, limit));
  }
  return width;
}

mlir::LogicalResult TileChooser::prefer(llvm::StringRef choice,
                                        mlir::Location location) {
  auto [problem, name] = choice.split('=');
  if (name.empty())
    std::swap(problem, name);
  if (!llvm::is_contained(getTileNames(), name))
    return mlir::emitError(location, "there is no tile '")
           << name << "': the tiles are " << llvm::join(getTileNames(), ", ");
  preferred[problem] = name.str();
  return mlir::success();
}

Tile TileChooser::choose(const Gemm &gemm, const Operands &operands) const {
  std::vector<Tile> tiles = getAllTiles();
  // Registers hold one stage in flight, and FMA units are too slow to need
  // more.
  if (!architecture.hasAsyncCopies() || !gemm.usesTensorCores())
    for (Tile &tile : tiles)
      tile.stages = 2;
  std::string wanted = preferred.lookup(describeProblem(gemm, operands));
  if (wanted.empty())
    wanted = preferred.lookup("");
  Tile tile = *std::ranges::min_element(tiles, {}, [&](const Tile &each) {
    return std::tuple(
        !fits(each, gemm, operands, architecture.hasAsyncCopies()),
        each.getName() != wanted,
        estimateCost(each, gemm, operands, architecture));
  });
  tile.runWidth = chooseRunWidth(tile, operands);
  return tile;
}
