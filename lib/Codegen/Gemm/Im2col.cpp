// Addresses and masks of the copies that gather A.

#include "Im2col.h"

using namespace mlir;
using namespace qfuse::cuda;

/// The offset of byte `k` of a row in a tile of A. Chunks are permuted within
/// each row so that the same chunk of eight adjacent rows covers all banks.
static Int swizzle(const Tile &tile, Int row, Int k) {
  int64_t permuted = std::min(tile.depth, allBanksBytes);
  Int phase = row / (allBanksBytes / permuted) % (permuted / chunkBytes);
  return row * tile.depth + (k ^ phase * chunkBytes);
}

/// A bit for each tap of window `index` that falls outside the input.
static Int getOutsideTaps(const WindowAxis &along, Int index) {
  Int first = index * along.stride - along.padBefore;
  auto getTapsBelow = [&](int64_t limit) {
    Int count = (max(limit - first, 0) + (along.dilation - 1)) / along.dilation;
    return (1 << min(count, along.taps)) - 1;
  };
  Int all = (int64_t{1} << along.taps) - 1;
  return getTapsBelow(0) | (all ^ getTapsBelow(along.extent));
}

// A mask has a bit per filter column and then a bit per filter row, each only
// if its axis is padded. A tap is outside if either of its bits is set.

Int Im2col::getTapMask(Int filterRow, Int filterColumn) const {
  auto [height, width] = gemm.windowAxes;
  if (!width.isPadded())
    return 1 << (height.isPadded() ? filterRow : 0);
  if (!height.isPadded())
    return 1 << filterColumn;
  return Int(int64_t{1} << width.taps) << filterRow | 1 << filterColumn;
}

Int Im2col::getPaddedTaps(Int row) {
  auto [height, width] = gemm.windowAxes;
  Int mask;
  if (height.isPadded())
    mask = getOutsideTaps(height, row / width.count % height.count);
  if (width.isPadded())
    mask = mask << width.taps | getOutsideTaps(width, row % width.count);
  return mask;
}

Im2col::Im2col(const GemmBlock &block, Copier &copier)
    : ALoader(block), copier(copier),
      rowsPerPass(tile.getThreads() * gemm.granule / tile.depth),
      isUniform(gemm.isUniform(tile.depth)) {
  int64_t threadsPerRow = tile.depth / gemm.granule;
  Int threadRow = block.thread / threadsPerRow;
  threadK = block.thread % threadsPerRow * gemm.granule;
  destination =
      emitter.advance(block.shared, swizzle(tile, threadRow, threadK));

  SmallVector<Dimension> pixels{gemm.batch};
  Int start = block.getFirstInputByte() + (isUniform ? threadK : 0);
  for (const WindowAxis &along : gemm.windowAxes) {
    pixels.push_back({along.count, along.stride * along.pitch});
    start = start - along.padBefore * along.pitch;
  }
  pixels = collapse(pixels);

  Value input = emitter.addParameter(gemm.input);
  for (int64_t ahead = 0; ahead < tile.rows; ahead += rowsPerPass) {
    Int row = block.rowTile * tile.rows + threadRow + ahead;
    Source source{.paddedTaps = getPaddedTaps(row)};
    if (int64_t rest = gemm.getRows() % tile.rows;
        rest != 0 && ahead + rowsPerPass > rest)
      source.exists = emitter.isBelow(row, gemm.getRows());
    if (source.paddedTaps.getConstant() != 0)
      source.paddedTaps = emitter.select(std::exchange(source.exists, {}),
                                         source.paddedTaps, -1);
    // Evenly spaced windows, as with stride 1 and "same" padding, share one
    // pointer.
    bool shares = ahead > 0 && pixels.size() == 1;
    source.pointer =
        shares ? sources.front().pointer
               : emitter.advance(input, getOffset(row, pixels) + start);
    source.further = shares ? ahead * pixels.front().stride : 0;
    sources.push_back(source);
  }

  auto locateFragment = [&](Int row, Int k) {
    fragments.push_back(emitter.advance(
        block.shared,
        swizzle(tile, block.rowWarp * tile.getWarpRows() + row,
                block.depthWarp * (tile.getRounds() * mmaDepth) + k)));
  };
  for (int64_t k = 0; k < tile.getRounds() * mmaDepth; k += chunkBytes)
    if (!gemm.usesTensorCores())
      locateFragment(block.lane / 4, k);
    else if (k % mmaDepth == 0)
      locateFragment(block.lane % mmaRows,
                     block.lane / mmaRows * chunkBytes + k);
}

int64_t Im2col::getPeriod() const {
  bool repeats = isUniform && gemm.windowAxes[0].taps > 1;
  return repeats ? gemm.windowAxes[1].taps * gemm.tapBytes / tile.depth : 0;
}

void Im2col::copy(Int step, Int periods, int64_t stageOffset) {
  auto [height, width] = gemm.windowAxes;
  Int k = step * tile.depth;
  Value inDepth;
  if (auto known = k.getConstant();
      known && *known + tile.depth > gemm.getDepth())
    inDepth = emitter.isBelow(threadK, gemm.getDepth() - *known);
  std::optional<Int> live;
  if (gemm.liveBytes != 0 &&
      (gemm.tapBytes != gemm.getDepth() ||
       k.getConstant().value_or(0) + tile.depth > gemm.liveBytes))
    live = min(gemm.liveBytes - (k + threadK) % gemm.tapBytes, gemm.granule);
  if (!isUniform)
    k = inDepth ? min(k + threadK, gemm.getDepth() - 1) : k + threadK;

  Int tap = gemm.tapBytes == gemm.getDepth() ? 0 : k / gemm.tapBytes;
  Int filterRow = height.taps == 1 ? 0 : tap / width.taps;
  // Written as corrections to k, which vanish where the input is dense.
  int64_t columnBytes = width.dilation * width.pitch;
  int64_t rowBytes = height.dilation * height.pitch;
  Int offset = k + tap * (columnBytes - gemm.tapBytes) +
               filterRow * (rowBytes - width.taps * columnBytes);
  Int tapMask = getTapMask(filterRow + periods, tap - filterRow * width.taps);

  bool isPadded = height.isPadded() || width.isPadded();
  for (auto [pass, source] : llvm::enumerate(sources)) {
    Value from = emitter.advance(source.pointer, periods * rowBytes);
    from = emitter.advance(emitter.advance(from, offset), source.further);
    Value valid = emitter.both(inDepth, source.exists);
    if (isPadded)
      valid =
          emitter.both(valid, emitter.isBelow(source.paddedTaps & tapMask, 1));
    int64_t to = stageOffset + pass * rowsPerPass * tile.depth;
    copier.copy({destination, to}, from, gemm.granule,
                {valid, isPadded ? gemm.zeroPoint : 0, live});
  }
}

Values Im2col::loadFragments(int64_t, int64_t round, int64_t stageOffset) {
  Values values;
  auto locate = [&](int64_t index, int64_t row) {
    return emitter.advance(fragments[index], stageOffset + row * tile.depth);
  };
  if (gemm.usesTensorCores()) {
    for (int64_t row = 0; row < tile.getWarpRows(); row += mmaRows)
      values.append(emitter.loadMatrices(locate(round, row)));
    return values;
  }
  for (int64_t row = 0; row < tile.getWarpRows(); row += 8)
    for (int64_t half : {0, 1})
      values.append(
          emitter.load(locate(2 * round + half, row), emitter.getF32Type(), 4));
  return values;
}
