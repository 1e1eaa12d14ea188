// Filling a patch with codes, and reading fragments from it.

#include "Patch.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;
using llvm::divideCeilSigned;

bool PatchShape::adapt(Tile &tile, const Gemm &gemm) {
  if (tile.columnWarps != 1 || tile.rowWarps != 4 ||
      tile.rows > (gemm.pool ? 256 : 128) || tile.rows < 128)
    return false;
  // Each warp has the whole windows of its outputs.
  if (gemm.pool)
    tile.rows += tile.rowWarps * mmaRows * ((*gemm.pool)[0].taps - 2);
  return true;
}

PatchShape::PatchShape(const Gemm &gemm, const Tile &tile)
    : images(gemm.batch.extent), outputs{tile.rows / mmaRows, mmaRows} {
  auto [down, across] = gemm.windowAxes;
  int64_t height = outputs[0], step = mmaRows * across.stride,
          lead = across.padBefore;
  if (const std::optional<WindowAxes> &pool = gemm.pool) {
    outputs = {tile.getRowMmas() / 2 * tile.rowWarps,
               (mmaRows - (*pool)[1].taps) / 2 + 1};
    height = 2 * (outputs[0] - 1) + (*pool)[0].taps;
    step = 2 * outputs[1] * across.stride;
    lead += (*pool)[1].padBefore * across.stride;
  }
  for (size_t axis : {0, 1})
    tiles[axis] = divideCeilSigned(
        gemm.pool.value_or(gemm.windowAxes)[axis].count, outputs[axis]);
  run = across.extent % 4 == 0 && step % 4 == 0 ? 4 : 1;
  skew = llvm::alignTo(lead, run) - lead;
  rows = (height - 1) * down.stride + (down.taps - 1) * down.dilation + 1;
  columns = llvm::alignTo(skew + (mmaRows - 1) * across.stride +
                              (across.taps - 1) * across.dilation + 1,
                          run);
}

bool Patch::accepts(kernel::ConvOp conv) {
  constexpr int64_t maxOutputs = 128, maxStride = 4, maxSpan = 11;
  WindowAttr window = conv.getWindow();
  ArrayRef<int64_t> shape = conv.getWeight().getType().getShape();
  return conv.getInput().getDefiningOp<kernel::MapOp>() &&
         Grid::of(conv.getInput()) && window.getRank() == 2 &&
         conv.getGroups() == 1 && shape[0] <= maxOutputs && shape[1] <= 4 &&
         llvm::all_of(llvm::seq(2U),
                      [&](unsigned axis) {
                        return window.getStride(axis) <= maxStride &&
                               window.getSpan(axis) <= maxSpan;
                      }) &&
         // Else two lanes would read different words of one bank.
         7 * window.getStride(1) + 3 * window.getDilation(1) < warpLanes;
}

bool Patch::accepts(kernel::ConvOp conv, kernel::MaxPoolOp pool) {
  WindowAttr window = pool.getWindow();
  auto suits = [&](unsigned axis) {
    int64_t taps = window.getKernel()[axis],
            extent = pool.getInput().getType().getDimSize(2 + axis),
            pad = window.getPadding(axis, extent).first;
    // No window may be all padding.
    return (taps == 2 || taps == 3) && window.getStride(axis) == 2 &&
           window.getDilation(axis) == 1 && pad < taps &&
           2 * (window.getCount(axis, extent) - 1) < pad + extent;
  };
  return accepts(conv) && suits(0) && suits(1) &&
         14 * conv.getWindow().getStride(1) +
                 3 * conv.getWindow().getDilation(1) <
             warpLanes;
}

int64_t Patch::getResidentBytes() const {
  return llvm::alignTo(4 * shape.countPixels(), allBanksBytes);
}

Patch::Patch(const GemmBlock &block) : ALoader(block), shape(gemm, tile) {
  Int rest = block.rowTile;
  for (size_t axis : {1, 0}) {
    corner[axis] = rest % shape.tiles[axis] * shape.outputs[axis];
    origin[axis] = gemm.pool ? corner[axis] * 2 - (*gemm.pool)[axis].padBefore
                             : corner[axis];
    rest = rest / shape.tiles[axis];
  }
  image = shape.images == 1 ? 0 : rest;

  auto [down, across] = gemm.windowAxes;
  auto locate = [&](Int y, Int x) {
    return (y * (down.stride * shape.columns) + x * across.stride) * 4;
  };
  // A pool's padding repeats the nearest pixel, which is in the same window.
  auto limit = [&](size_t axis, Int own) {
    return min(max(own, 0 - origin[axis]),
               gemm.windowAxes[axis].count - 1 - origin[axis]);
  };
  Value first = emitter.advance(
      block.shared, (block.lane % 4 * across.dilation + shape.skew) * 4);
  if (!gemm.pool)
    first = emitter.advance(
        first, locate(block.rowWarp * tile.getRowMmas(), block.lane / 4));
  for (int64_t row : llvm::seq(tile.getRowMmas()))
    for (int64_t half : {0, 1})
      fragments.push_back(emitter.advance(
          first,
          gemm.pool
              ? locate(limit(0, block.rowWarp * (2 * countOctets()) + row),
                       limit(1, block.lane / 4 * 2 + half))
              : locate(row, 8 * half)));
}

void Patch::fill() {
  auto [down, across] = gemm.windowAxes;
  int64_t runsPerRow = shape.columns / shape.run,
          runs = shape.rows * runsPerRow;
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
    Int y = origin[0] * down.stride + pass.run / runsPerRow - down.padBefore;
    Int x = origin[1] * across.stride + pass.run % runsPerRow * shape.run -
            (across.padBefore + shape.skew);
    pass.isInside = emitter.both(emitter.isBelow(y, down.extent),
                                 emitter.isBelow(x, across.extent));
    y = min(max(y, 0), down.extent - 1);
    x = min(max(x, 0), across.extent - shape.run);
    for (int64_t channel : llvm::seq(channels))
      pass.channels.push_back(producer.begin(
          (image * channels + channel) * down.extent + y, x, shape.run, {}));
    return pass;
  };
  auto finish = [&](const Pass &pass) {
    SmallVector<Values> pixels(shape.run);
    for (const Epilogue::Run &run : pass.channels)
      for (SmallVector<Values> codes = producer.compute(run, {});
           auto [pixel, code] : llvm::zip_equal(pixels, codes.front()))
        pixel.push_back(code);
    Values words = llvm::map_to_vector(pixels, [&](const Values &codes) {
      return emitter.select(
          pass.isInside, packBytes(emitter, codes, gemm.inputElement), padding);
    });
    emitter.store(emitter.advance(block.shared, pass.run * (4 * shape.run)),
                  words, pass.exists);
  };
  constexpr int64_t maxPixelsInFlight = 8;
  SmallVector<Pass> passes;
  for (int64_t first = 0; first < runs; first += emitter.threads) {
    passes.push_back(begin(first));
    if (std::ssize(passes) * shape.run >= maxPixelsInFlight ||
        first + emitter.threads >= runs)
      llvm::for_each(std::exchange(passes, {}), finish);
  }
}

Values Patch::loadFragments(int64_t step, int64_t round, int64_t) {
  auto [down, across] = gemm.windowAxes;
  int64_t first = (step * tile.depth + round * mmaDepth) / 4;
  Values words;
  for (int64_t row : llvm::seq(tile.getRowMmas()))
    for (int64_t tap : {first, first + 4})
      for (Value fragment : ArrayRef(fragments).slice(2 * row, 2)) {
        int64_t pixel = tap / across.taps * down.dilation * shape.columns +
                        tap % across.taps * across.dilation;
        words.push_back(tap >= down.taps * across.taps
                            ? emitter.getInt(0)
                            : emitter.load(emitter.advance(fragment, pixel * 4),
                                           emitter.getI32Type(), 1)[0]);
      }
  return words;
}

Values Patch::reduce(Values sums) {
  if (!gemm.pool)
    return sums;
  auto [down, across] = *gemm.pool;
  int64_t columns = 2 * tile.getColumnMmas();
  Values maxima;
  for (int64_t octet : llvm::seq(countOctets()))
    for (int64_t column : llvm::seq(columns)) {
      auto reduceDown = [&](int64_t half) {
        auto get = [&](int64_t tap) {
          return Int(emitter,
                     sums[(2 * (2 * octet + tap) + half) * columns + column]);
        };
        Int two = max(get(0), get(1));
        return down.taps == 2 ? two : max(two, get(2));
      };
      Int left = reduceDown(0), largest = max(left, reduceDown(1));
      if (across.taps == 3)
        largest =
            max(largest,
                {emitter, emitter.shuffleDown(left.materialize(emitter), 4)});
      maxima.push_back(largest.materialize(emitter));
    }
  return maxima;
}

ALoader::Row Patch::locate(Int row) {
  if (!gemm.pool)
    return locateInRectangle(emitter, row, image, corner, shape.outputs,
                             gemm.windowAxes);
  Int down = (row - block.rowWarp * tile.getWarpRows()) / 8 +
             block.rowWarp * countOctets();
  Int across = block.lane / 4;
  Row found = locateInRectangle(
      emitter, down * shape.outputs[1] + min(across, shape.outputs[1] - 1),
      image, corner, shape.outputs, *gemm.pool);
  if (shape.outputs[1] < 8)
    found.exists =
        emitter.both(found.exists, emitter.isBelow(across, shape.outputs[1]));
  return found;
}
