// The kernel of convolutions and matrix products.

#include "GemmKernel.h"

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
      epilogue(emitter, block.operands,
               block.tiling.columnTiles * tile.columns),
      steps(block.tiling.steps),
      constantsFollow(columns.getConstantBytes() > 0 && steps >= tile.stages),
      firstColumn(block.firstColumn) {
  block.reserveShared(steps < tile.stages
                          ? getStageOffset(steps) + columns.getConstantBytes()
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

/// Starts the first steps. A kernel that starts early asks for all their
/// weights first, since those need not wait for the launch before.
void GemmKernel::start() {
  rows->lead();
  auto all = llvm::seq(countFirstSteps());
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

/// Starts the first steps of a further tile of columns.
void GemmKernel::startTurn(Int turn) {
  emitter.barrier();
  columns.setTurn(turn);
  for (int64_t step : llvm::seq(countFirstSteps()))
    copy({step});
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
void GemmKernel::fetchExtras(int64_t words) {
  int64_t runsPerRow = 2 * tile.getColumnMmas() / tile.runWidth;
  Int laneRow = getLaneRow();
  Int warpColumn =
      firstColumn + block.finished.columnWarp * tile.getWarpColumns();
  int64_t runWords = std::max<int64_t>(epilogue.countWords(tile.runWidth), 1);
  for (; numBegun < rows->countOctets() * runsPerRow &&
         (std::ssize(runs) + 1) * runWords <= words;
       ++numBegun) {
    Int own = laneRow + numBegun / runsPerRow * 8;
    ALoader::Row row = rows->locate(own);
    Int column =
        warpColumn +
        tile.getChannel(block.lane % 4, numBegun % runsPerRow * tile.runWidth);
    runs.emplace_back(
        own, epilogue.begin(row.index, column, tile.runWidth, row.exists));
  }
}

void GemmKernel::multiply() {
  sums.clear();
  // Where registers allow, extra inputs load while the last steps are
  // multiplied.
  bool hasRoom = epilogue.countWords(tile.runWidth) > 0 && tile.splits == 1 &&
                 !hasFewRows() && gemm.usesTensorCores() && tile.loadsAhead &&
                 (tile.getLaneSums() <= 32 || tile.hasHalo() ||
                  gemm.isUniform(tile.depth));
  int64_t earlyWords = !hasRoom ? 0 : tile.getLaneSums() < 128 ? 32 : 16;
  if (trips == 0)
    fetchExtras(earlyWords);
  copier.await(countFirstSteps() - 1);
  emitter.barrier();
  if (tile.loadsAhead)
    loadFragments(0, 0);
  if (trips > 0) {
    emitLoop();
    fetchExtras(earlyWords);
  }
  for (int64_t step : llvm::seq(trips * unroll, steps))
    emitStep({step});
  constants = columns.loadConstants(getStageOffset(steps));
  totals = rows->reduce(sums.complete(constants.zeroPoints));
}

/// Loads from the arena cannot pass stores, so extra inputs are fetched well
/// ahead.
void GemmKernel::finish(function_ref<void(Int, Int, ArrayRef<Value>)> keep) {
  constexpr int64_t wordsAhead = 32;
  int64_t runWords = epilogue.countWords(tile.runWidth);
  for (size_t done = 0; done < totals.size(); done += tile.runWidth) {
    fetchExtras(runWords == 0 ? 1 : std::max(wordsAhead, runWords));
    auto &[row, run] = runs.front();
    auto cut = [&](ArrayRef<Value> perColumn) {
      return Values(perColumn.slice(done % perColumn.size(), tile.runWidth));
    };
    Values reduced(ArrayRef<Value>(totals).slice(done, tile.runWidth));
    if (!constants.corrections.empty())
      for (Values corrections = cut(constants.corrections);
           auto [sum, term] : llvm::zip_equal(reduced, corrections))
        sum = add(emitter, sum, term);
    for (auto [extra, values] :
         llvm::zip_equal(block.operands.columnExtras, constants.extras))
      run.extras[extra.first] = cut(values);
    if (keep)
      keep(row, run.column, epilogue.compute(run, reduced).front());
    else
      epilogue.finish(run, reduced);
    runs.pop_front();
  }
}

/// The weights of each turn arrive during the epilogue of the turn before.
void GemmKernel::emit() {
  start();
  if (block.tiling.turns == 1) {
    multiply();
    emitter.when(hasFewRows() ? rows->locate(getLaneRow()).exists : Value(),
                 [&] { finish(); });
    return;
  }
  emitter.loopOver(
      block.tiling.turns, [&] { return copier.getInFlight(); },
      [&](Int turn) {
        firstColumn = turn * tile.columns;
        columns.setTurn(turn);
        multiply();
        startTurn(turn + 1);
        finish();
      });
  if (block.architecture.hasAsyncCopies())
    copier.await(0);
}

int64_t cuda::emitGemm(Emitter &emitter, const Operands &operands,
                       const Gemm &gemm, const Tile &tile,
                       const Architecture &architecture,
                       ArrayRef<View> workspace) {
  emitter.threads = tile.getThreads();
  // Left to guess, ptxas spills a few registers to fit one more block. With
  // this hint it overfills them for a product of floats.
  if (gemm.usesTensorCores())
    emitter.residentBlocks = tile.residentBlocks;
  GemmBlock block(emitter, gemm, operands, tile, architecture, workspace);
  GemmKernel(block).emit();
  return block.tiling.blocks;
}
