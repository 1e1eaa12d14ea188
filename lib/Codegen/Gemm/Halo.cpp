// Laying out a halo, filling it, and reading fragments from it.

#include "Halo.h"

#include <numeric>

using namespace mlir;
using namespace qfuse::cuda;
using llvm::divideCeilSigned;

namespace {
/// A tap along one axis reads the phase `remainder`, `distance` pixels on.
struct Reach {
  Reach(const WindowAxis &along, int64_t tap) {
    int64_t offset = tap * along.dilation - along.padBefore;
    distance = llvm::divideFloorSigned(offset, along.stride);
    remainder = offset - distance * along.stride;
  }

  int64_t distance, remainder;
};
} // namespace

/// How far the furthest tap is from its output pixel.
static int64_t getRadius(const WindowAxis &along) {
  return std::max(std::abs(Reach(along, 0).distance),
                  std::abs(Reach(along, along.taps - 1).distance));
}

bool HaloLayout::accepts(const Gemm &gemm) {
  auto keepsExtent = [](const WindowAxis &along) {
    return along.stride <= 2 && getRadius(along) <= rowGap &&
           divideCeilSigned(along.extent, along.stride) == along.count;
  };
  return gemm.usesTensorCores() && gemm.liveBytes == 0 &&
         gemm.products.empty() && !gemm.producer &&
         gemm.granule == chunkBytes && gemm.weightZeroPoints.empty() &&
         llvm::all_of(gemm.windowAxes, keepsExtent) &&
         llvm::any_of(gemm.windowAxes, [](const WindowAxis &along) {
           return along.taps > along.stride;
         });
}

HaloLayout::HaloLayout(const Gemm &gemm, const Tile &tile)
    : width(gemm.windowAxes[1].count),
      imagePixels(gemm.windowAxes[0].count * width),
      planes(tile.getSliceBytes() / chunkBytes) {
  auto [down, across] = gemm.windowAxes;
  int64_t rowPitch = width + rowGap, trail = 0;
  if (gemm.batch.extent > 1)
    imageGap = llvm::alignTo(getRadius(down) * rowPitch, rowGap);

  SmallVector<size_t> tapPhases;
  for (int64_t tap : llvm::seq(down.taps * across.taps)) {
    Reach y(down, tap / across.taps), x(across, tap % across.taps);
    int64_t begin = y.distance * width + x.distance;
    Phase own{{y.remainder, x.remainder}, begin, begin + tile.rows};
    auto *phase = std::ranges::find(phases, own.remainders, &Phase::remainders);
    if (phase == phases.end())
      phase = &phases.emplace_back(own);
    phase->begin = std::min(phase->begin, own.begin);
    phase->end = std::max(phase->end, own.end);
    tapPhases.push_back(phase - phases.begin());
    taps.push_back(y.distance * rowPitch + x.distance);
    lead = std::max(lead, -taps.back());
    trail = std::max(trail, taps.back());
  }

  // A tile starts at a multiple of its rows, which limits the gaps it can span.
  auto countGaps = [&](int64_t period) {
    return (period - std::gcd(period, tile.rows) + tile.rows - 1) / period;
  };
  places = lead + tile.rows + countGaps(width) * rowGap +
           countGaps(imagePixels) * imageGap + trail;
  // Adjacent threads write one pixel of each plane, so planes are staggered.
  planeBytes = llvm::alignTo(places * chunkBytes, allBanksBytes) +
               allBanksBytes / planes;
  for (auto [tap, phase] : llvm::zip_equal(taps, tapPhases))
    tap = tap * chunkBytes + phase * planes * planeBytes;
}

Int HaloLayout::locate(Int pixel) const {
  return pixel + pixel / width * rowGap + pixel / imagePixels * imageGap;
}

int64_t HaloLayout::countPasses(const Tile &tile) const {
  int64_t passes = 0;
  for (const Phase &phase : phases)
    passes +=
        divideCeilSigned((phase.end - phase.begin) * planes, tile.getThreads());
  return passes;
}

Halo::Halo(const GemmBlock &block, Copier &copier)
    : ALoader(block), copier(copier), layout(gemm, tile) {
  Int plane = block.thread % layout.planes, own = block.thread / layout.planes;
  threadK = plane * chunkBytes;
  Int first = block.rowTile * tile.rows;
  Int origin = layout.locate(first) - layout.lead;
  auto locate = [&](Int place, Int inPlane) {
    return emitter.advance(block.shared,
                           place * chunkBytes + inPlane * layout.planeBytes);
  };

  SmallVector<Dimension> pixels{gemm.batch};
  for (const WindowAxis &along : gemm.windowAxes)
    pixels.push_back({along.count, along.stride * along.pitch});
  Value input = emitter.advance(emitter.addParameter(gemm.input),
                                block.getFirstInputByte() + threadK);
  int64_t perPass = tile.getThreads() / layout.planes;
  for (auto [index, phase] : llvm::enumerate(layout.phases))
    for (int64_t ahead = phase.begin; ahead < phase.end; ahead += perPass) {
      Int pixel = first + own + ahead, place = layout.locate(pixel) - origin;
      Value exists = emitter.both(emitter.isBelow(pixel, gemm.getRows()),
                                  emitter.isBelow(place, layout.places));
      if (ahead + perPass > phase.end)
        exists = emitter.both(exists, emitter.isBelow(own, phase.end - ahead));
      int64_t further = 0;
      std::array coordinates{pixel % layout.imagePixels / layout.width,
                             pixel % layout.width};
      for (auto [along, remainder, coordinate] :
           llvm::zip_equal(gemm.windowAxes, phase.remainders, coordinates)) {
        further += remainder * along.pitch;
        if ((along.count - 1) * along.stride + remainder >= along.extent)
          exists = emitter.both(exists,
                                emitter.isBelow(coordinate, along.count - 1));
      }
      passes.push_back(
          {emitter.advance(input, getOffset(pixel, pixels) + further),
           locate(place, plane + index * layout.planes), exists});
    }

  for (int64_t ahead = 0; ahead < tile.getWarpRows(); ahead += mmaRows) {
    Row row = ALoader::locate(block.rowWarp * tile.getWarpRows() +
                              block.lane % mmaRows + ahead);
    fragments.push_back(locate(layout.locate(row.index) - origin,
                               block.depthWarp * 2 + block.lane / mmaRows));
  }
}

/// Copies leave the gaps alone, so one filling serves all steps.
void Halo::prepare(ArrayRef<int64_t> stageOffsets) {
  Values padding(4, emitter.getInt(repeatByte(gemm.zeroPoint)));
  Value own = emitter.advance(block.shared, block.thread * chunkBytes);
  int64_t passBytes = tile.getThreads() * chunkBytes;
  for (int64_t offset : stageOffsets)
    for (int64_t done = 0; done < getStageBytes(); done += passBytes)
      emitter.store(emitter.advance(own, offset + done), padding,
                    block.hasChunkBelow(getStageBytes() - done));
  emitter.barrier();
}

void Halo::copy(Int step, Int, int64_t stageOffset) {
  Int k = step * tile.getSliceBytes();
  // Channels past the last keep whatever was there, and have weights of zero.
  Value inDepth;
  if (auto known = k.getConstant();
      known && *known + tile.getSliceBytes() > gemm.tapBytes)
    inDepth = emitter.isBelow(threadK, gemm.tapBytes - *known);
  for (const Pass &pass : passes)
    copier.copy({pass.to, stageOffset, emitter.both(pass.exists, inDepth)},
                emitter.advance(pass.from, k), chunkBytes, {});
}

Values Halo::loadFragments(int64_t, int64_t round, int64_t stageOffset) {
  Values words;
  for (Value fragment : fragments)
    words.append(emitter.loadMatrices(
        emitter.advance(fragment, stageOffset + layout.taps[round])));
  return words;
}
