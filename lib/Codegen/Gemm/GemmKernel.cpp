// The kernel of convolutions and matrix products.

#include "Accumulators.h"
#include "BLoader.h"
#include "Codegen/Families.h"
#include "Halo.h"
#include "Im2col.h"
#include "Patch.h"
#include "Prologue.h"

#include <numeric>

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;
using llvm::divideCeilSigned;

namespace {
/// Shared memory is a ring of stages, each a tile of A and then one of B. A
/// step multiplies from one stage while the copies into all others are in
/// flight, and every `ldmatrix` is issued one round of mma ahead of its use.
/// The constants of the columns come as one more step.
class GemmKernel {
public:
  explicit GemmKernel(const GemmBlock &block);
  void emit();

private:
  /// Step `first + trip * unroll`. Only the main loop has a `trip`.
  struct Step {
    int64_t first;
    Int trip = 0;
  };

  int64_t getStageOffset(int64_t step) const {
    return rows->getResidentBytes() +
           step % tile.stages *
               (rows->getStageBytes() + columns.getStageBytes());
  }
  void chooseUnroll();
  void copyRows(Step step);
  void copyColumns(Step step);
  void copy(Step step);
  void startCopies(int64_t count);
  void loadFragments(int64_t step, int64_t round);
  void emitStep(Step step);
  void emitLoop();
  void fetchExtras(Epilogue &epilogue, int64_t words);
  void finish(Epilogue &epilogue);

  const GemmBlock &block;
  Emitter &emitter;
  const Gemm &gemm;
  const Tile &tile;
  Copier copier;
  std::unique_ptr<ALoader> rows;
  BLoader columns;
  Accumulators sums;
  int64_t steps;
  /// Whether the constants wait for a free stage. Else they come with the
  /// first.
  bool constantsFollow;
  int64_t unroll = 0, trips = 0;
  /// Those of the next round.
  Values rowFragments, columnFragments;
  /// The runs that this lane stores, by octet and then column: those that wait
  /// for their sums, and how many have been begun.
  std::deque<Epilogue::Run> runs;
  int64_t numBegun = 0;
};
} // namespace

static std::unique_ptr<ALoader> createALoader(const GemmBlock &block,
                                              Copier &copier) {
  if (block.gemm.prologue)
    return block.gemm.prologue->createLoader(block);
  if (block.gemm.producer)
    return std::make_unique<Patch>(block);
  if (block.tile.hasHalo())
    return std::make_unique<Halo>(block, copier);
  return std::make_unique<Im2col>(block, copier);
}

GemmKernel::GemmKernel(const GemmBlock &block)
    : block(block), emitter(block.emitter), gemm(block.gemm), tile(block.tile),
      copier(emitter, block.architecture.hasAsyncCopies()),
      rows(createALoader(block, copier)), columns(block, copier), sums(block),
      steps(block.tiling.steps),
      constantsFollow(columns.getConstantBytes() > 0 && steps >= tile.stages) {
  // Left to guess, ptxas spills a few registers to fit one more block. With
  // this hint it overfills them for a product of floats.
  if (gemm.usesTensorCores())
    emitter.residentBlocks = tile.residentBlocks;
  emitter.allocateShared(
      steps < tile.stages ? getStageOffset(steps) + columns.getConstantBytes()
                          : getStageOffset(tile.stages - 1) +
                                getStageOffset(1) - getStageOffset(0));
  chooseUnroll();
}

/// A trip of the main loop goes round the ring a whole number of times, which
/// makes shared addresses constants. Where the code stays small it covers whole
/// rows of the filter too, which does the same for taps.
void GemmKernel::chooseUnroll() {
  constexpr int64_t maxLoopMmas = 192;
  int64_t fullSteps =
      gemm.getDepth() / tile.splits / tile.depth -
      (gemm.liveBytes != 0 && gemm.getDepth() % tile.depth == 0);
  int64_t mmas = tile.getRounds() * tile.getRowMmas() * tile.getColumnMmas();
  unroll = std::lcm(tile.stages, std::max<int64_t>(rows->getPeriod(), 1));
  if (unroll * mmas > maxLoopMmas || !gemm.usesTensorCores() ||
      fullSteps - tile.stages < 2 * unroll)
    unroll = tile.stages;
  trips = (fullSteps - tile.stages) / unroll;
  if (trips < 2 || gemm.computesRows())
    trips = 0;
}

void GemmKernel::copyRows(Step step) {
  int64_t stage = getStageOffset(step.first), period = rows->getPeriod();
  if (period != 0 && (trips == 0 || unroll % period == 0) &&
      (tile.splits == 1 || steps % period == 0))
    rows->copy(step.first,
               step.trip * (unroll / period) + block.split * (steps / period),
               stage);
  else
    rows->copy(block.split * steps + step.trip * unroll + step.first, 0, stage);
}

void GemmKernel::copyColumns(Step step) {
  columns.copy(step.first, step.trip * unroll,
               getStageOffset(step.first) + rows->getStageBytes());
  if (step.first == 0 && !constantsFollow)
    columns.copyConstants(getStageOffset(steps));
}

void GemmKernel::copy(Step step) {
  if (step.first == steps) {
    columns.copyConstants(getStageOffset(steps));
  } else {
    copyRows(step);
    copyColumns(step);
  }
  copier.commit();
}

/// Starts the first `count` steps. A kernel that starts early asks for all
/// their weights first, since those need not wait for the launch before.
void GemmKernel::startCopies(int64_t count) {
  auto all = llvm::seq(count);
  bool weightsLead = emitter.startsEarly && !gemm.factor;
  if (weightsLead)
    for (int64_t step : all)
      copyColumns({step});
  rows->prepare(llvm::map_to_vector(
      all, [&](int64_t step) { return getStageOffset(step); }));
  for (int64_t step : all) {
    copyRows({step});
    if (!weightsLead)
      copyColumns({step});
    copier.commit();
  }
  rows->fill();
}

void GemmKernel::loadFragments(int64_t step, int64_t round) {
  int64_t stage = getStageOffset(step);
  rowFragments = rows->loadFragments(step, round, stage);
  columnFragments = columns.loadFragments(round, stage + rows->getStageBytes());
}

void GemmKernel::emitStep(Step step) {
  int64_t next = step.first + 1, refill = step.first + tile.stages;
  int64_t end = steps + constantsFollow;
  auto advance = [&] {
    if (next == end)
      return;
    // Past this barrier the next stage has arrived, and nobody reads this one.
    copier.await(std::min(refill, end) - next - 1);
    emitter.barrier();
    if (tile.loadsAhead && next < steps)
      loadFragments(next, 0);
    if (refill < end)
      copy({refill, step.trip});
  };
  // Rounds that every warp would spend on the zeros past the end are left out.
  int64_t rounds = std::min(
      tile.getRounds(),
      divideCeilSigned(block.tiling.depth - step.first * tile.depth, mmaDepth));
  for (int64_t round : llvm::seq(rounds)) {
    if (!tile.loadsAhead)
      loadFragments(step.first, round);
    Values a = std::exchange(rowFragments, {}),
           b = std::exchange(columnFragments, {});
    if (!tile.loadsAhead)
      sums.multiply(a, b);
    if (round + 1 == rounds)
      advance();
    else if (tile.loadsAhead)
      loadFragments(step.first, round + 1);
    if (tile.loadsAhead)
      sums.multiply(a, b);
  }
}

void GemmKernel::emitLoop() {
  auto getRegisters = [&] {
    SmallVector<Value *> all = sums.getRegisters();
    all.append(copier.getInFlight());
    for (Value &fragment : llvm::concat<Value>(rowFragments, columnFragments))
      all.push_back(&fragment);
    return all;
  };
  emitter.loopOver(trips, getRegisters, [&](Int trip) {
    for (int64_t step : llvm::seq(unroll))
      emitStep({step, trip});
  });
}

/// Begins further runs, while the extra inputs of all that wait fit in `words`.
void GemmKernel::fetchExtras(Epilogue &epilogue, int64_t words) {
  int64_t keptRows = tile.getWarpRows() / tile.depthWarps;
  int64_t runsPerRow = 2 * tile.getColumnMmas() / tile.runWidth;
  Int laneRow = block.rowWarp * tile.getWarpRows() +
                block.depthWarp * keptRows + block.finished.lane / 4;
  Int warpColumn =
      block.firstColumn + block.finished.columnWarp * tile.getWarpColumns();
  int64_t runWords = std::max<int64_t>(epilogue.countWords(tile.runWidth), 1);
  for (; numBegun < keptRows / 8 * runsPerRow &&
         (std::ssize(runs) + 1) * runWords <= words;
       ++numBegun) {
    ALoader::Row row = rows->locate(laneRow + numBegun / runsPerRow * 8);
    Int column =
        warpColumn +
        tile.getChannel(block.lane % 4, numBegun % runsPerRow * tile.runWidth);
    runs.push_back(
        epilogue.begin(row.index, column, tile.runWidth, row.exists));
  }
}

/// Loads from the arena cannot pass stores, so extra inputs are fetched well
/// ahead.
void GemmKernel::finish(Epilogue &epilogue) {
  constexpr int64_t wordsAhead = 32;
  int64_t runWords = epilogue.countWords(tile.runWidth);
  BLoader::Constants constants = columns.loadConstants(getStageOffset(steps));
  Values totals = sums.complete(constants.zeroPoints);
  for (size_t done = 0; done < totals.size(); done += tile.runWidth) {
    fetchExtras(epilogue, runWords == 0 ? 1 : std::max(wordsAhead, runWords));
    auto cut = [&](ArrayRef<Value> perColumn) {
      return Values(perColumn.slice(done % perColumn.size(), tile.runWidth));
    };
    Values reduced(ArrayRef(totals).slice(done, tile.runWidth));
    if (!constants.corrections.empty())
      for (Values corrections = cut(constants.corrections);
           auto [sum, term] : llvm::zip_equal(reduced, corrections))
        sum = add(emitter, sum, term);
    for (auto [extra, values] :
         llvm::zip_equal(block.operands.columnExtras, constants.extras))
      runs.front().extras[extra.first] = cut(values);
    epilogue.finish(runs.front(), reduced);
    runs.pop_front();
  }
}

void GemmKernel::emit() {
  int64_t started = std::min(tile.stages, steps);
  startCopies(started);

  // Where registers allow, extra inputs load while the last steps are
  // multiplied.
  Epilogue epilogue(emitter, block.operands,
                    block.tiling.columnTiles * tile.columns);
  bool hasRoom = epilogue.countWords(tile.runWidth) > 0 && tile.splits == 1 &&
                 gemm.usesTensorCores() && tile.loadsAhead &&
                 (tile.getLaneSums() <= 32 || tile.hasHalo() ||
                  gemm.isUniform(tile.depth));
  int64_t earlyWords = !hasRoom ? 0 : tile.getLaneSums() < 128 ? 32 : 16;
  if (trips == 0)
    fetchExtras(epilogue, earlyWords);
  copier.await(started - 1);
  emitter.barrier();
  if (tile.loadsAhead)
    loadFragments(0, 0);
  if (trips > 0) {
    emitLoop();
    fetchExtras(epilogue, earlyWords);
  }
  for (int64_t step : llvm::seq(trips * unroll, steps))
    emitStep({step});
  finish(epilogue);
}

int64_t cuda::emitGemm(Emitter &emitter, const Operands &operands,
                       const Gemm &gemm, const Tile &tile,
                       const Architecture &architecture,
                       ArrayRef<View> workspace) {
  emitter.threads = tile.getThreads();
  GemmBlock block(emitter, gemm, operands, tile, architecture, workspace);
  GemmKernel(block).emit();
  return block.tiling.blocks;
}
