// Choosing a tile.

#include "Tiles.h"

#include "Halo.h"
#include "Patch.h"
#include "Prologue.h"
#include "TileCost.h"
#include "qfuse/Conversion/GPU/Passes.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace qfuse;
using namespace qfuse::cuda;
using llvm::divideCeilSigned;

/// Small tiles divide the depth among their warps, which reads shared memory
/// less often than dividing the area would.
static constexpr Tile candidates[] = {
    // clang-format off
    // rows, columns, depth; warps for each; stages; halo
    {256, 128,  64,  4, 2, 1,  4},
    {128, 256,  64,  2, 4, 1,  4},
    {256,  64,  64,  4, 1, 1,  3},
    {128, 128, 128,  2, 2, 1,  3},
    {128, 128,  64,  2, 2, 1,  3},
    {128, 128,  64,  4, 2, 1,  4},
    {128, 128, 128,  4, 2, 1,  3},
    { 64, 256,  64,  2, 4, 1,  4},
    { 64, 128, 128,  2, 2, 1,  3},
    { 64, 128,  64,  2, 2, 1,  4},
    {128,  64, 128,  4, 2, 1,  4},
    {128,  64,  64,  4, 1, 1,  3},
    {128,  32,  64,  4, 1, 1,  4},
    {128,  16,  64,  4, 1, 1,  4},
    { 64,  64, 128,  2, 1, 2,  3},
    { 64,  64, 128,  2, 2, 2,  4},
    { 64,  64,  64,  4, 1, 1,  4},
    { 64,  32, 128,  2, 1, 2,  4},
    { 32, 128, 128,  1, 4, 1,  3},
    { 32,  64,  64,  2, 2, 1,  6},
    { 32,  32, 128,  1, 1, 4,  6},
    { 32,  16, 256,  1, 1, 4,  4},
    { 16,  64, 256,  1, 2, 2,  3},
    { 16,  32, 256,  1, 2, 2,  4},
    { 16,  32, 128,  1, 2, 2,  6},
    {256, 128,  32,  4, 2, 1,  3,  1},
    {256,  64,  32,  4, 1, 1,  2,  1},
    {256,  64,  32,  8, 1, 1,  2,  1},
    {256,  32,  32,  4, 1, 1,  2,  1},
    {256,  16,  32,  4, 1, 1,  2,  1},
    {128, 128,  32,  2, 2, 1,  2,  1},
    {128,  64,  32,  4, 1, 1,  2,  1},
    {128,  64,  64,  4, 1, 2,  2,  1},
    {128,  32,  32,  4, 1, 1,  2,  1},
    {128,  16,  32,  4, 1, 1,  2,  1},
    { 64,  64,  64,  2, 1, 2,  2,  1},
    { 64,  32,  32,  4, 1, 1,  2,  1},
    { 64,  32,  64,  2, 1, 2,  2,  1},
    { 32,  32,  64,  2, 1, 2,  2,  1},
    { 32,  16,  64,  2, 1, 2,  2,  1},
    { 32,  16, 128,  1, 1, 4,  2,  1},
    // clang-format on
};

static constexpr int64_t splitCounts[] = {1, 2, 3, 4, 8};

static std::vector<Tile> getAllTiles() {
  std::vector<Tile> tiles;
  for (int64_t splits : splitCounts)
    for (Tile tile : candidates) {
      tile.splits = splits;
      // Where large tiles are too few, smaller ones do better than a split.
      if (splits == 1 || (tile.rows <= 64 && !tile.hasHalo() &&
                          tile.getThreads() == blockThreads))
        tiles.push_back(tile);
    }
  // Warps that share the depth would exchange their sums over the kept rows.
  for (Tile tile : candidates) {
    tile.sweeps = true;
    if (tile.depthWarps == 1 && tile.columns >= 64 && !tile.hasHalo())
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
  std::string name =
      llvm::formatv("{0}x{1}x{2}{3}{4}{5}", rows, columns, getSliceBytes(),
                    getThreads() == blockThreads ? "" : "w8",
                    hasHalo() ? "h" : "", sweeps ? "s" : "");
  return splits == 1 ? name : name + "/" + std::to_string(splits);
}

Tiling::Tiling(const Gemm &gemm, const Operands &operands, const Tile &tile)
    : rowTiles(gemm.prologue   ? gemm.prologue->countRowTiles(gemm, tile)
               : gemm.producer ? PatchShape(gemm, tile).countTiles()
                               : divideCeilSigned(gemm.getRows(), tile.rows)),
      columnTiles(divideCeilSigned(operands.getColumns(), tile.columns)),
      depth(tile.hasHalo()
                ? llvm::alignTo(gemm.tapBytes, tile.getSliceBytes()) * tile.taps
                : gemm.getDepth()),
      steps(divideCeilSigned(depth, tile.depth * tile.splits)),
      turns(tile.sweeps ? columnTiles : 1),
      blocks(gemm.getNumProducts() * rowTiles * columnTiles / turns *
             tile.splits) {}

std::string cuda::describeProblem(const Gemm &gemm, const Operands &operands) {
  auto [down, across] = gemm.windowAxes;
  unsigned width =
      gemm.isInteger() ? 8 : gemm.inputElement.getIntOrFloatBitWidth();
  return llvm::formatv("{0}{1}-{2}x{3}x{4}-{5}x{6}x{7}s{8}b{9}-{10}to{11}",
                       gemm.prologue       ? gemm.prologue->getName()
                       : gemm.pool         ? "pooled"
                       : gemm.producer     ? "patch"
                       : gemm.factor       ? "views"
                       : gemm.blockWeights ? "blocks"
                                           : "weights",
                       gemm.isInteger() ? "8"
                       : width == 8     ? "f8"
                                        : std::to_string(width),
                       gemm.getNumProducts(), gemm.getRows(), gemm.columns,
                       down.taps, across.taps, gemm.tapBytes, across.stride,
                       gemm.bundleColumns, operands.extras.size(),
                       operands.outputs.size());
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
                     !llvm::all_of(operands.extras, isWide) ||
                     !llvm::all_of(operands.outputs, isWide)))
    return false;
  // Without asynchronous copies, registers also hold a stage.
  if (!isAsync && sums >= 128 &&
      (operands.extras.size() > operands.columnExtras.size() + 1 ||
       operands.outputs.size() > 1 || gemm.columns % tile.columns != 0 ||
       !gemm.corrections.empty()))
    return false;
  // Each column takes eight unpacked floats.
  if (gemm.blockWeights && !gemm.usesTensorCores() &&
      tile.getWarpColumns() > 16)
    return false;
  // Few sums are left after a pool.
  if (gemm.pool)
    return sums < 128 || (isAsync && gemm.weightZeroPoints.empty());
  if (sums < 128)
    return passes <= (tile.hasHalo() && sums < 64 ? 10 : 8);
  return passes <= 8 && (tile.hasHalo() || gemm.isUniform(tile.depth)) &&
         gemm.weightZeroPoints.empty() &&
         operands.extras.size() + !gemm.corrections.empty() <= 4 &&
         operands.outputs.size() <= 2;
}

int64_t cuda::getWeightBytes(const Tile &tile, const Gemm &gemm) {
  return gemm.blockWeights ? gemm.blockWeights->getStageBytes(tile, tile.depth)
                           : tile.columns * tile.depth;
}

static int64_t getStageBytes(const Tile &tile, const Gemm &gemm) {
  int64_t rows = tile.hasHalo()        ? HaloLayout(gemm, tile).getStageBytes()
                 : gemm.computesRows() ? 0
                                       : tile.rows * tile.depth;
  return rows + getWeightBytes(tile, gemm);
}

int64_t cuda::getSharedBytes(const Tile &tile, const Gemm &gemm,
                             const Operands &operands) {
  int64_t steps = Tiling(gemm, operands, tile).steps;
  int64_t bytes = std::min(tile.stages, steps) * getStageBytes(tile, gemm);
  if (steps < tile.stages)
    bytes += (operands.columnExtras.size() + 2) * tile.columns * 4;
  if (gemm.producer)
    bytes += 4 * PatchShape(gemm, tile).countPixels() + allBanksBytes;
  if (gemm.prologue)
    bytes = std::max(bytes, gemm.prologue->getBorrowedBytes(tile)) +
            gemm.prologue->getSharedBytes(gemm, tile);
  int64_t exchanged = tile.rows * tile.columns * tile.depthWarps * 4;
  return std::max(bytes, tile.depthWarps > 1 ? exchanged : 0);
}

/// Settles how many blocks share the registers of a multiprocessor.
static void shareRegisters(Tile &tile, const Gemm &gemm,
                           const Operands &operands, int64_t passes,
                           const Architecture &architecture) {
  constexpr int64_t allRegisters = 65536, most = 255, mostBlocks = 4;
  int64_t sums = tile.getLaneSums();
  int64_t fragments = 4 * tile.getRowMmas() + 2 * tile.getColumnMmas();
  bool isAsync = architecture.hasAsyncCopies();
  // Addresses, and what the epilogue holds.
  int64_t rest =
      40 + passes * (tile.hasHalo() ? 8 : 3) + 8 * operands.extras.size();
  if (!isAsync || gemm.factor || !gemm.weightZeroPoints.empty() ||
      gemm.producer)
    rest += 48;
  if (gemm.blockWeights)
    rest += 2 * tile.getColumnMmas() + 16;
  // Padding that is not zero takes a store, and its address, beside each copy.
  if (!tile.hasHalo() && !gemm.isUniform(tile.depth))
    rest += gemm.zeroPoint ? 48 : 16;
  // A prologue runs while there are no sums yet.
  constexpr int64_t prologueRegisters = 168;
  if (gemm.prologue)
    tile.residentBlocks =
        std::min(tile.residentBlocks, gemm.prologue->getMostBlocks(tile));
  auto countBlocks = [&](int64_t rounds) {
    int64_t registers =
        std::clamp<int64_t>(sums + rounds * fragments + rest,
                            gemm.prologue ? prologueRegisters : 0, most);
    return std::min({tile.residentBlocks, mostBlocks,
                     allRegisters / tile.getThreads() / registers});
  };
  // A second block hides more latency than a second round of fragments does.
  bool gainsBlock =
      countBlocks(2) == 1 && countBlocks(1) == 2 &&
      Tiling(gemm, operands, tile).blocks > architecture.multiprocessors;
  tile.loadsAhead = gemm.usesTensorCores() &&
                    (isAsync ? sums <= 128 : sums < 128) && !gainsBlock;
  tile.residentBlocks = countBlocks(tile.loadsAhead ? 2 : 1);
}

/// `tile` as it would run `gemm`, unless it cannot.
static std::optional<Tile> adapt(Tile tile, const Gemm &gemm,
                                 const Operands &operands,
                                 const Architecture &architecture) {
  bool isAsync = architecture.hasAsyncCopies();
  if (tile.splits > 1 && (gemm.computesRows() || gemm.factor ||
                          gemm.getDepth() % (tile.depth * tile.splits) != 0))
    return std::nullopt;
  if (gemm.bundleColumns % tile.columns != 0 ||
      (tile.sweeps &&
       (!gemm.prologue || operands.getColumns() <= tile.columns)))
    return std::nullopt;

  int64_t passes = 0;
  if (gemm.prologue) {
    if (tile.hasHalo() || !gemm.prologue->accepts(gemm, tile))
      return std::nullopt;
  } else if (tile.hasHalo()) {
    // A weight of zero would not cancel a stale NaN.
    if (!HaloLayout::accepts(gemm) ||
        (!gemm.isInteger() && gemm.tapBytes % tile.depth != 0) ||
        tile.depth >
            static_cast<int64_t>(llvm::alignTo(gemm.tapBytes, mmaDepth)))
      return std::nullopt;
    tile.taps = gemm.windowAxes[0].taps * gemm.windowAxes[1].taps;
    tile.depth *= tile.taps;
    passes = HaloLayout(gemm, tile).countPasses(tile);
  } else if (gemm.producer) {
    if (!PatchShape::adapt(tile, gemm))
      return std::nullopt;
  } else {
    // A pass of copies must cover whole periods of the swizzle.
    int64_t rowsPerPass = tile.getThreads() * gemm.granule / tile.depth;
    if (rowsPerPass % 8 != 0)
      return std::nullopt;
    passes = tile.rows / rowsPerPass;
  }
  if (!fitsRegisters(tile, gemm, operands, passes, isAsync))
    return std::nullopt;

  // The driver keeps 1 KB of shared memory for each block.
  int64_t available = (architecture.sharedKilobytes - 1) * 1024;
  int64_t stageBytes = getStageBytes(tile, gemm);
  if (!isAsync || !gemm.usesTensorCores()) {
    // Registers hold one stage in flight, and FMA units are too slow to need
    // more.
    constexpr int64_t maxThreadBytes = 128;
    tile.stages = 2;
    if (stageBytes > maxThreadBytes * tile.getThreads())
      return std::nullopt;
  } else if ((tile.hasHalo() || gemm.isUniform(tile.depth)) &&
             Tiling(gemm, operands, tile).blocks <=
                 architecture.multiprocessors) {
    // A block that has a multiprocessor to itself takes half of its shared
    // memory. The other half is for a block of the next launch.
    constexpr int64_t maxStages = 12;
    if (gemm.prologue)
      available -= 2 * gemm.prologue->getSharedBytes(gemm, tile);
    tile.stages =
        std::clamp((available / 2 - 4096) / stageBytes, tile.stages, maxStages);
  }
  tile.residentBlocks = architecture.sharedKilobytes * 1024 /
                        (getSharedBytes(tile, gemm, operands) + 1024);
  if (tile.residentBlocks == 0)
    return std::nullopt;
  shareRegisters(tile, gemm, operands, passes, architecture);
  return tile;
}

static std::vector<Tile> findTiles(const Gemm &gemm, const Operands &operands,
                                   const Architecture &architecture) {
  std::vector<Tile> tiles;
  for (const Tile &candidate : getAllTiles())
    if (auto tile = adapt(candidate, gemm, operands, architecture))
      tiles.push_back(*tile);
  return tiles;
}

std::vector<Tile> cuda::findInnerTiles(const InnerLayer &layer,
                                       const Architecture &architecture) {
  std::vector<Tile> tiles = findTiles(layer.gemm, layer.operands, architecture);
  std::erase_if(tiles, [](const Tile &tile) {
    return tile.splits > 1 || tile.sweeps ||
           (tile.depthWarps > 1 && tile.columnWarps > 1);
  });
  // With a word for each lane, the eight rows of a store cover all banks.
  for (Tile &tile : tiles)
    tile.runWidth = 4;
  return tiles;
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

std::optional<Tile> TileChooser::choose(const Gemm &gemm,
                                        const Operands &operands,
                                        llvm::StringRef given) const {
  std::vector<Tile> tiles = findTiles(gemm, operands, architecture);
  assert((gemm.prologue || !tiles.empty()) && "small tiles take every product");
  if (tiles.empty())
    return std::nullopt;
  std::string wanted = given.str();
  if (wanted.empty())
    wanted = preferred.lookup(describeProblem(gemm, operands));
  if (wanted.empty())
    wanted = preferred.lookup("");
  Tile tile = *std::ranges::min_element(tiles, {}, [&](const Tile &each) {
    return std::tuple(each.getName() != wanted,
                      estimateCost(each, gemm, operands, architecture));
  });
  tile.runWidth = chooseRunWidth(tile, operands);
  return tile;
}
