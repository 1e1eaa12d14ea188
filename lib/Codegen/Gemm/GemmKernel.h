// The main loop and the epilogue of a matrix product.

#ifndef QFUSE_CODEGEN_GEMM_GEMMKERNEL_H
#define QFUSE_CODEGEN_GEMM_GEMMKERNEL_H

#include "ALoader.h"
#include "Accumulators.h"
#include "BLoader.h"

namespace qfuse::cuda {

/// Shared memory is a ring of stages. Each stage has a tile of A and then a
/// tile of B. A step multiplies from one stage while the copies into all others
/// are in flight. Every `ldmatrix` is issued one round ahead of its use. The
/// constants of the columns are copied like one more step.
class GemmKernel {
public:
  explicit GemmKernel(const GemmBlock &block);
  void emit();

  /// The three parts of `emit`, for a block with one tile of columns. After
  /// `multiply`, this thread no longer uses shared memory.
  void start();
  void multiply();
  /// Runs the epilogue. If `keep` is given, it gets each run of the first
  /// result, with the run's row in the tile and its column. Otherwise the runs
  /// go to the outputs.
  void finish(llvm::function_ref<void(Int, Int, llvm::ArrayRef<mlir::Value>)>
                  keep = {});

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
  int64_t countFirstSteps() const { return std::min(tile.stages, steps); }
  /// Whether most threads have no output, as for one token or one image.
  bool hasFewRows() const { return !gemm.computesRows() && gemm.getRows() < 8; }
  /// The first row of the tile that this lane takes through the epilogue.
  Int getLaneRow() const {
    return block.rowWarp * tile.getWarpRows() +
           block.depthWarp * (8 * rows->countOctets()) +
           block.finished.lane / 4;
  }
  void chooseUnroll();
  void copyRows(Step step);
  void copyColumns(Step step);
  void copy(Step step);
  void startTurn(Int turn);
  void loadFragments(int64_t step, int64_t round);
  void emitStep(Step step);
  void emitLoop();
  void fetchExtras(int64_t words);

  const GemmBlock &block;
  Emitter &emitter;
  const Gemm &gemm;
  const Tile &tile;
  Copier copier;
  std::unique_ptr<ALoader> rows;
  BLoader columns;
  Accumulators sums;
  Epilogue epilogue;
  int64_t steps;
  /// Whether the constants wait for a free stage. Else they come with the
  /// first.
  bool constantsFollow;
  int64_t unroll = 0, trips = 0;
  /// The first column of the present tile.
  Int firstColumn;
  /// The fragments of the next round.
  Values rowFragments, columnFragments;
  /// What `multiply` leaves for `finish`.
  Values totals;
  BLoader::Constants constants;
  /// The runs that have been begun and wait for their sums, each with its row
  /// in the tile. They come by octet and then by column. `numBegun` counts all
  /// runs so far.
  std::deque<std::pair<Int, Epilogue::Run>> runs;
  int64_t numBegun = 0;
};

} // namespace qfuse::cuda

#endif // QFUSE_CODEGEN_GEMM_GEMMKERNEL_H
