// The kernel of convolutions and matrix products.

#include "Columns.h"
#include "Im2col.h"
#include "Kernels.h"
#include "Patch.h"
#include "Sums.h"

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
  GemmKernel(const GemmBlock &block, const Architecture &architecture,
             Program &program);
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
  void copy(Step step);
  void loadFragments(int64_t step, int64_t round);
  void emitStep(Step step);
  void emitLoop();
  void beginRuns(Epilogue &epilogue, function_ref<void(Epilogue::Run)> use);

  const GemmBlock &block;
  Program &program;
  Emitter &emitter;
  const Gemm &gemm;
  const Tile &tile;
  Copier copier;
  std::unique_ptr<Rows> rows;
  Columns columns;
  Sums sums;
  int64_t steps;
  /// Whether the constants wait for a free stage. Else they come with the
  /// first.
  bool constantsFollow;
  /// Whether there are registers for the fragments of two rounds.
  bool loadsAhead;
  int64_t unroll = 0, trips = 0;
  /// Those of the next round.
  Values rowFragments, columnFragments;
};
} // namespace

static std::unique_ptr<Rows> createRows(const GemmBlock &block,
                                        Copier &copier) {
  if (block.gemm.producer)
    return std::make_unique<Patch>(block);
  return std::make_unique<Im2col>(block, copier);
}

GemmKernel::GemmKernel(const GemmBlock &block, const Architecture &architecture,
                       Program &program)
    : block(block), program(program), emitter(block.emitter), gemm(block.gemm),
      tile(block.tile), copier(emitter, architecture.hasAsyncCopies()),
      rows(createRows(block, copier)), columns(block, copier, program),
      sums(block, !architecture.hasAsyncCopies()), steps(block.tiling.steps),
      constantsFollow(columns.getConstantBytes() > 0 && steps >= tile.stages),
      loadsAhead(gemm.usesTensorCores() &&
                 (architecture.hasAsyncCopies() || tile.getLaneSums() < 128)) {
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
  if (trips < 2 || gemm.producer)
    trips = 0;
}

void GemmKernel::copy(Step step) {
  int64_t stage = getStageOffset(step.first), period = rows->getPeriod();
  if (step.first == steps) {
    columns.copyConstants(stage);
    return copier.commit();
  }
  if (period != 0 && (trips == 0 || unroll % period == 0) &&
      (tile.splits == 1 || steps % period == 0))
    rows->copy(step.first,
               step.trip * (unroll / period) + block.split * (steps / period),
               stage);
  else
    rows->copy(block.split * steps + step.trip * unroll + step.first, 0, stage);
  columns.copy(step.first, step.trip * unroll, stage + rows->getStageBytes());
  if (step.first == 0 && !constantsFollow)
    columns.copyConstants(getStageOffset(steps));
  copier.commit();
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
    if (loadsAhead && next < steps)
      loadFragments(next, 0);
    if (refill < end)
      copy({refill, step.trip});
  };
  // Rounds that every warp would spend on the zeros past the end are left out.
  int64_t rounds = std::min(
      tile.getRounds(),
      divideCeilSigned(gemm.getDepth() - step.first * tile.depth, mmaDepth));
  for (int64_t round : llvm::seq(rounds)) {
    if (!loadsAhead)
      loadFragments(step.first, round);
    Values a = std::exchange(rowFragments, {}),
           b = std::exchange(columnFragments, {});
    if (!loadsAhead)
      sums.multiply(a, b);
    if (round + 1 == rounds)
      advance();
    else if (loadsAhead)
      loadFragments(step.first, round + 1);
    if (loadsAhead)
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
  auto save = [&] {
    return llvm::map_to_vector(getRegisters(), [](Value *own) { return *own; });
  };
  auto restore = [&](const Values &values) {
    for (auto [own, value] : llvm::zip_equal(getRegisters(), values))
      *own = value;
  };
  restore(emitter.loop(trips, save(), [&](Int trip, const Values &carried) {
    restore(carried);
    for (int64_t step : llvm::seq(unroll))
      emitStep({step, trip});
    return save();
  }));
}

/// Begins the runs that this lane stores, by octet and then column.
void GemmKernel::beginRuns(Epilogue &epilogue,
                           function_ref<void(Epilogue::Run)> use) {
  SmallVector<Int> starts;
  for (int64_t i = 0; i < 2 * tile.getColumnMmas(); i += tile.runWidth)
    starts.push_back(block.firstColumn +
                     block.finished.columnWarp * tile.getWarpColumns() +
                     tile.getChannel(block.lane % 4, i));
  int64_t keptRows = tile.getWarpRows() / tile.depthWarps;
  Int laneRow = block.rowWarp * tile.getWarpRows() +
                block.depthWarp * keptRows + block.finished.lane / 4;
  for (int64_t ahead = 0; ahead < keptRows; ahead += 8) {
    Rows::Row row = rows->locate(laneRow + ahead);
    for (Int column : starts)
      use(epilogue.begin(row.index, column, tile.runWidth, row.exists));
  }
}

void GemmKernel::emit() {
  const Operands &operands = block.operands;
  int64_t started = std::min(tile.stages, steps);
  for (int64_t step : llvm::seq(started))
    copy({step});
  rows->fill();

  // Where registers allow, the sides load while the first stage does.
  constexpr int64_t maxEarlyOutputs = 32, maxEarlySides = 2;
  Epilogue epilogue(emitter, operands, block.tiling.columnTiles * tile.columns);
  SmallVector<Epilogue::Run> runs;
  size_t loadedSides = operands.sides.size() - operands.columnSides.size();
  if (tile.rows * tile.columns / blockThreads <= maxEarlyOutputs &&
      loadedSides > 0 && loadedSides <= maxEarlySides && tile.splits == 1 &&
      gemm.usesTensorCores() &&
      (tile.getLaneSums() <= maxEarlyOutputs || gemm.isUniform(tile.depth)))
    beginRuns(epilogue,
              [&](Epilogue::Run run) { runs.push_back(std::move(run)); });

  copier.await(started - 1);
  emitter.barrier();
  if (loadsAhead)
    loadFragments(0, 0);
  if (trips > 0)
    emitLoop();
  for (int64_t step : llvm::seq(trips * unroll, steps))
    emitStep({step});

  Columns::Constants constants = columns.loadConstants(getStageOffset(steps));
  Values totals = sums.complete(constants.zeroPoints, program);
  size_t done = 0;
  auto finish = [&](Epilogue::Run run) {
    Values reduced;
    for (Values &sides : run.sides) {
      size_t column = done % (2 * tile.getColumnMmas());
      reduced.push_back(totals[done++]);
      if (!constants.terms.empty())
        reduced.back() = add(emitter, reduced.back(), constants.terms[column]);
      for (auto [side, values] :
           llvm::zip_equal(operands.columnSides, constants.sides))
        sides[side.first] = values[column];
    }
    epilogue.finish(run, reduced);
  };
  if (runs.empty())
    beginRuns(epilogue, finish);
  else
    llvm::for_each(runs, finish);
}

int64_t cuda::emitGemm(Emitter &emitter, const Operands &operands,
                       const Gemm &gemm, const Tile &tile,
                       const Architecture &architecture, Program &program) {
  GemmBlock block(emitter, gemm, operands, tile);
  GemmKernel(block, architecture, program).emit();
  return block.tiling.blocks;
}
