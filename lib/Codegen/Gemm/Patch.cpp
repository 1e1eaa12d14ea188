// Filling a patch with codes, and reading fragments from it.

#include "Patch.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;
using llvm::divideCeilSigned;

namespace {
/// The input pixels that a block keeps.
struct Extent {
  explicit Extent(const Gemm &gemm) {
    auto [down, across] = gemm.windowAxes;
    run = across.extent % 4 == 0 ? 4 : 1;
    skew = llvm::alignTo(across.padBefore, run) - across.padBefore;
    rows =
        (Patch::height - 1) * down.stride + (down.taps - 1) * down.dilation + 1;
    columns = llvm::alignTo(skew + (Patch::width - 1) * across.stride +
                                (across.taps - 1) * across.dilation + 1,
                            run);
  }

  /// How many adjacent pixels a thread computes at once.
  int64_t run;
  /// How many come before the first window, so that runs are aligned.
  int64_t skew;
  int64_t rows, columns;
};
} // namespace

bool Patch::accepts(kernel::ConvOp conv) {
  constexpr int64_t maxOutputs = 128, maxStride = 4, maxSpan = 11;
  WindowAttr window = conv.getWindow();
  ArrayRef<int64_t> shape = conv.getWeight().getType().getShape();
  return Grid::of(conv.getInput()) && window.getRank() == 2 &&
         conv.getGroups() == 1 && shape[0] <= maxOutputs && shape[1] <= 4 &&
         llvm::all_of(llvm::seq(2U),
                      [&](unsigned axis) {
                        return window.getStride(axis) <= maxStride &&
                               window.getSpan(axis) <= maxSpan;
                      }) &&
         // Else two lanes would read different words of one bank.
         7 * window.getStride(1) + 3 * window.getDilation(1) < warpLanes;
}

int64_t Patch::countTiles(const Gemm &gemm) {
  return gemm.batch.extent *
         divideCeilSigned(gemm.windowAxes[0].count, height) *
         divideCeilSigned(gemm.windowAxes[1].count, width);
}

int64_t Patch::countPixels(const Gemm &gemm) {
  Extent extent(gemm);
  return extent.rows * extent.columns;
}

int64_t Patch::getResidentBytes() const {
  return llvm::alignTo(4 * countPixels(gemm), 4 * warpLanes);
}

Patch::Patch(const GemmBlock &block) : ALoader(block) {
  auto [down, across] = gemm.windowAxes;
  int64_t tilesDown = divideCeilSigned(down.count, height),
          tilesAcross = divideCeilSigned(across.count, width);
  left = block.rowTile % tilesAcross * width;
  top = block.rowTile / tilesAcross % tilesDown * height;
  image =
      gemm.batch.extent == 1 ? 0 : block.rowTile / (tilesAcross * tilesDown);

  Extent extent(gemm);
  Int pixel =
      block.rowWarp * (tile.getRowMmas() * down.stride * extent.columns) +
      block.lane / 4 * across.stride + block.lane % 4 * across.dilation;
  fragments = emitter.advance(block.shared, (pixel + extent.skew) * 4);
}

void Patch::fill() {
  auto [down, across] = gemm.windowAxes;
  Extent extent(gemm);
  int64_t runsPerRow = extent.columns / extent.run,
          runs = extent.rows * runsPerRow;
  int64_t channels = gemm.producer->extras.front().shape[1];
  Value padding = emitter.getInt(repeatByte(gemm.zeroPoint));
  Epilogue producer(emitter, *gemm.producer, across.extent);

  // All loads come first, so that they are in flight together.
  struct Pass {
    Int run;
    Value exists, isInside;
    SmallVector<Epilogue::Run> channels;
  };
  auto begin = [&](int64_t first) {
    Pass pass{block.thread + first};
    if (first + emitter.threads > runs) {
      pass.exists = emitter.isBelow(pass.run, runs);
      pass.run = min(pass.run, runs - 1);
    }
    Int y = top * down.stride + pass.run / runsPerRow - down.padBefore;
    Int x = left * across.stride + pass.run % runsPerRow * extent.run -
            (across.padBefore + extent.skew);
    pass.isInside = emitter.both(emitter.isBelow(y, down.extent),
                                 emitter.isBelow(x, across.extent));
    y = min(max(y, 0), down.extent - 1);
    x = min(max(x, 0), across.extent - extent.run);
    for (int64_t channel : llvm::seq(channels))
      pass.channels.push_back(producer.begin(
          (image * channels + channel) * down.extent + y, x, extent.run, {}));
    return pass;
  };
  auto finish = [&](const Pass &pass) {
    SmallVector<Values> pixels(extent.run);
    for (const Epilogue::Run &run : pass.channels)
      for (SmallVector<Values> codes = producer.compute(run, {});
           auto [pixel, code] : llvm::zip_equal(pixels, codes.front()))
        pixel.push_back(code);
    Values words = llvm::map_to_vector(pixels, [&](const Values &codes) {
      return emitter.select(
          pass.isInside, packBytes(emitter, codes, gemm.inputElement), padding);
    });
    emitter.store(emitter.advance(block.shared, pass.run * (4 * extent.run)),
                  words, pass.exists);
  };
  constexpr int64_t maxPixelsInFlight = 8;
  SmallVector<Pass> passes;
  for (int64_t first = 0; first < runs; first += emitter.threads) {
    passes.push_back(begin(first));
    if (std::ssize(passes) * extent.run >= maxPixelsInFlight ||
        first + emitter.threads >= runs)
      llvm::for_each(std::exchange(passes, {}), finish);
  }
}

Values Patch::loadFragments(int64_t step, int64_t round, int64_t) {
  auto [down, across] = gemm.windowAxes;
  int64_t pitch = Extent(gemm).columns;
  int64_t first = (step * tile.depth + round * mmaDepth) / 4;
  Values words;
  for (int64_t row : llvm::seq(tile.getRowMmas()))
    for (int64_t tap : {first, first + 4})
      for (int64_t column : {0, 8}) {
        int64_t pixel =
            (row * down.stride + tap / across.taps * down.dilation) * pitch +
            column * across.stride + tap % across.taps * across.dilation;
        words.push_back(
            tap >= down.taps * across.taps
                ? emitter.getInt(0)
                : emitter.load(emitter.advance(fragments, pixel * 4),
                               emitter.getI32Type(), 1)[0]);
      }
  return words;
}

ALoader::Row Patch::locate(Int row) {
  return locateInRectangle(row, image, {top, left}, {height, width},
                           gemm.windowAxes);
}
