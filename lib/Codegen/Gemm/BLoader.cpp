// Packing constant weights, and gathering those that are a tensor.

#include "BLoader.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;

/// Where a stage has the chunk of `column` that starts at depth `k`.
static Int locateChunk(const Tile &tile, Int column, Int k) {
  return k / mmaDepth * (mmaDepth * tile.columns) +
         column / mmaColumns * (mmaColumns * mmaDepth) +
         k % mmaDepth * mmaColumns + column % mmaColumns * chunkBytes;
}

/// Where the word for the `index`th column of a lane is among the constants of
/// a warp. A lane loads four at once.
static Int locateConstant(Int t, int64_t index) {
  return (t * 4 + (index / 4 * 16 + index % 4)) * 4;
}

/// Where a column of the weights has the chunk that comes `k` bytes into the
/// kernel's order. The end of the column stands for padding. With a halo, that
/// order goes through all taps for each 32 bytes of channels.
static int64_t findWeights(const Gemm &gemm, const Tile &tile, int64_t k) {
  if (!tile.hasHalo())
    return k;
  int64_t tap = k / mmaDepth % tile.taps,
          channel = k / mmaDepth / tile.taps * mmaDepth + k % mmaDepth;
  return channel < gemm.tapBytes ? tap * gemm.tapBytes + channel
                                 : gemm.getDepth();
}

/// What follows the weights of a tile: each has a word for each column.
static SmallVector<ArrayRef<int32_t>> getConstants(const Gemm &gemm,
                                                   const Operands &operands) {
  SmallVector<ArrayRef<int32_t>> constants;
  for (const std::vector<int32_t> *own :
       {&gemm.weightZeroPoints, &gemm.corrections})
    if (!own->empty())
      constants.emplace_back(*own);
  llvm::append_range(constants, llvm::make_second_range(operands.columnExtras));
  return constants;
}

std::vector<char> BLoader::pack(const Gemm &gemm, const Operands &operands,
                                const Tile &tile) {
  Tiling tiling(gemm, operands, tile);
  SmallVector<ArrayRef<int32_t>> constants = getConstants(gemm, operands);
  int64_t depth = gemm.getDepth(),
          paddedDepth = llvm::alignTo(tiling.depth, tile.depth);
  int64_t weightBytes = paddedDepth / tile.depth * getWeightBytes(tile, gemm);
  int64_t tileBytes = weightBytes + constants.size() * tile.columns * 4;
  std::vector<char> packed(tiling.columnTiles * tileBytes);
  if (gemm.blockWeights)
    gemm.blockWeights->pack(tile, tileBytes, packed);
  for (int64_t column : llvm::seq(tiling.columnTiles * tile.columns)) {
    int64_t own = column % tile.columns;
    int64_t channel = column - own + *tile.getChannelAt(own).getConstant();
    if (channel >= gemm.columns)
      continue;
    char *first = &packed[column / tile.columns * tileBytes];
    for (int64_t k = 0; !gemm.blockWeights && k < paddedDepth;
         k += chunkBytes) {
      char *to = first + *locateChunk(tile, own, k).getConstant();
      if (!gemm.weightZeroPoints.empty())
        std::fill_n(to, chunkBytes, gemm.weightZeroPoints[channel]);
      if (int64_t from = findWeights(gemm, tile, k); from < depth)
        std::copy_n(&gemm.weights[channel * depth + from],
                    std::min(chunkBytes, depth - from), to);
    }
    int64_t inWarp = own % tile.getWarpColumns();
    char *to =
        first + weightBytes + (own - inWarp) * 4 +
        *locateConstant(own % mmaColumns / 2, inWarp / mmaColumns * 2 + own % 2)
             .getConstant();
    for (auto [index, values] : llvm::enumerate(constants))
      std::memcpy(to + index * tile.columns * 4, &values[channel], 4);
  }
  return packed;
}

void BLoader::addChunks(Value source) {
  Value linear = emitter.advance(block.shared, block.thread * chunkBytes);
  for (int64_t done = 0; done < getStageBytes(); done += passBytes) {
    Int index = block.thread + done / chunkBytes, column;
    Chunk chunk{.to = {linear, done}};
    if (depthStride) {
      // Its loads coalesce across the columns.
      column = index % tile.columns;
      chunk.k = index / tile.columns * chunkBytes;
      chunk.to = {
          emitter.advance(block.shared, locateChunk(tile, column, chunk.k))};
    } else {
      // Passes that start at the same column then share their predicate.
      Int inRound = (block.thread + done / chunkBytes % (2 * tile.columns)) %
                    (2 * tile.columns);
      column = inRound / (2 * mmaColumns) * mmaColumns + inRound % mmaColumns;
      chunk.k = index / (2 * tile.columns) * mmaDepth +
                block.thread / mmaColumns % 2 * chunkBytes;
    }
    chunk.to.condition = block.hasChunkBelow(getStageBytes() - done);

    Int channel = block.firstColumn + tile.getChannelAt(column);
    if (block.tiling.columnTiles * tile.columns != gemm.columns &&
        block.tiling.turns == 1 && !gemm.blockWeights)
      chunk.exists = emitter.isBelow(channel, gemm.columns);
    if (gemm.factor) {
      int64_t stride =
          gemm.factor->strides.end()[-2] * gemm.factor->getElementBytes();
      chunk.from =
          emitter.advance(source, min(channel, gemm.columns - 1) * stride +
                                      (depthStride ? 0 : chunk.k));
    } else {
      chunk.from = source;
    }
    chunks.push_back(chunk);
  }
}

BLoader::BLoader(const GemmBlock &block, Copier &copier)
    : block(block), copier(copier), emitter(block.emitter), gemm(block.gemm),
      tile(block.tile), passBytes(emitter.threads * chunkBytes) {
  if (const std::optional<View> &view = gemm.factor) {
    int64_t size = view->getElementBytes();
    if (view->getAccessWidth(view->getRank() - 1, chunkBytes) * size !=
        chunkBytes)
      depthStride = view->strides.back() * size;
    SmallVector<Dimension> products;
    for (auto [product, stride] : llvm::zip(gemm.products, view->strides))
      products.push_back({product.extent, stride * size});
    addChunks(emitter.advance(emitter.addParameter(*view),
                              getOffset(block.product, products)));
  } else {
    constants = getConstants(gemm, block.operands);
    int64_t splitBytes = block.tiling.steps * getStageBytes();
    int64_t weightBytes = tile.splits * splitBytes;
    Value source =
        emitter.advance(emitter.addParameter(block.workspace.front()),
                        block.columnTile * (weightBytes + getConstantBytes()) +
                            block.thread * chunkBytes);
    constantSource = emitter.advance(source, weightBytes);
    addChunks(emitter.advance(source, block.split * splitBytes));
  }

  Int lane = gemm.usesTensorCores() ? block.lane : block.lane % 4 * 2;
  fragments = emitter.advance(
      block.shared,
      block.depthWarp * (tile.getRounds() * mmaDepth * tile.columns) +
          block.columnWarp * (tile.getWarpColumns() * mmaDepth) +
          lane * chunkBytes);
}

/// Loads the chunk that starts at depth `k` element by element.
Values BLoader::gather(const Chunk &chunk, Int k, std::optional<Int> live) {
  int64_t size = gemm.factor->getElementBytes();
  Int first = k / size;
  if (chunk.to.condition)
    first = emitter.select(chunk.to.condition, first, 0);
  Value start = emitter.advance(chunk.from, first * *depthStride);
  std::array<Int, 4> words;
  for (int64_t i : llvm::seq(chunkBytes / size)) {
    Value address =
        live ? emitter.advance(chunk.from,
                               min(first + i, gemm.factor->shape.back() - 1) *
                                   *depthStride)
             : emitter.advance(start, i * *depthStride);
    Value element =
        emitter.load(address, emitter.getIntegerType(8 * size), 1)[0];
    if (size < 4)
      element = arith::ExtUIOp::create(emitter, emitter.getI32Type(), element);
    Int &word = words[i * size / 4];
    word = word | Int(emitter, element) << i * size % 4 * 8;
  }
  Values values = llvm::map_to_vector(
      words, [&](Int word) { return word.materialize(emitter); });
  if (live)
    maskBytes(emitter, values, *live);
  return values;
}

Value BLoader::isInDepth(const Chunk &chunk, int64_t done, int64_t rest) {
  if (!gemm.blockWeights)
    return emitter.isBelow(chunk.k, rest);
  return emitter.isBelow(block.thread * chunkBytes + done,
                         gemm.blockWeights->getStageBytes(tile, rest));
}

void BLoader::setTurn(Int turn) {
  int64_t turns = block.tiling.turns;
  turnOffset = min(turn, turns - 1) *
               (block.tiling.steps * getStageBytes() + getConstantBytes());
  turnExists = emitter.isBelow(turn, turns);
}

void BLoader::copy(int64_t first, Int further, int64_t offset) {
  int64_t depth =
      gemm.factor ? gemm.factor->shape.back() * gemm.factor->getElementBytes()
                  : block.tiling.depth;
  int64_t rest = depth - first * tile.depth;
  for (auto [pass, chunk] : llvm::enumerate(chunks)) {
    int64_t done = pass * passBytes;
    // The rounds past the end are left out, unless another warp has them.
    if (tile.depthWarps == 1 && !gemm.blockWeights &&
        done / (mmaDepth * tile.columns) * mmaDepth >= rest)
      break;
    Copier::Destination to = chunk.to;
    to.offset += offset;
    Copier::Mask mask{emitter.both(chunk.exists, turnExists)};
    if (rest < tile.depth && gemm.factor)
      mask.live = min(max(rest - chunk.k, 0), chunkBytes);
    if (depthStride) {
      copier.put(to, gather(chunk, (further + first) * tile.depth + chunk.k,
                            mask.live));
      continue;
    }
    // Weights are padded with their zero points, which must then be read.
    if (rest < tile.depth && (gemm.factor || gemm.weightZeroPoints.empty()))
      mask.valid = emitter.both(mask.valid, isInDepth(chunk, done, rest));
    int64_t stride = gemm.factor ? tile.depth : getStageBytes();
    Value from = emitter.advance(
        emitter.advance(chunk.from, further * stride + turnOffset),
        first * stride + (gemm.factor ? 0 : done));
    copier.copy(to, from, chunkBytes, mask);
  }
}

void BLoader::copyConstants(int64_t offset) {
  for (int64_t done = 0; done < getConstantBytes(); done += passBytes) {
    Copier::Destination to{chunks.front().to.base, offset + done,
                           block.hasChunkBelow(getConstantBytes() - done)};
    Value from = emitter.advance(constantSource, turnOffset);
    copier.copy(to, emitter.advance(from, done), chunkBytes, {turnExists});
  }
}

Values BLoader::loadFragments(int64_t round, int64_t offset) {
  if (gemm.blockWeights)
    return gemm.blockWeights->loadFragments(block, round, offset);
  Values values;
  auto locate = [&](int64_t column, int64_t k) {
    return emitter.advance(
        fragments, offset + locateChunk(tile, column, round * mmaDepth + k));
  };
  for (int64_t column = 0; column < tile.getWarpColumns();
       column += mmaColumns) {
    if (!gemm.usesTensorCores())
      for (int64_t own : {column, column + 1})
        for (int64_t k : {int64_t{0}, chunkBytes})
          values.append(emitter.load(locate(own, k), emitter.getF32Type(), 4));
    else if (column % (2 * mmaColumns) == 0)
      values.append(emitter.loadMatrices(locate(column, 0)));
  }
  return values;
}

BLoader::Constants BLoader::loadConstants(int64_t offset) {
  int64_t count = 2 * tile.getColumnMmas();
  Constants loaded;
  if (gemm.factor) {
    // sum((a - y) * (b - z)) = sum(a * b) - z * sum(a) - y * sum(b) + n * y * z
    if (gemm.weightZeroPoints.empty())
      return loaded;
    int64_t zeroPoint = gemm.weightZeroPoints.front();
    loaded.zeroPoints.assign(count, emitter.getInt(zeroPoint));
    loaded.corrections.assign(
        count,
        emitter.getInt(gemm.factor->shape.back() * gemm.zeroPoint * zeroPoint));
    return loaded;
  }

  auto loadNext = [&](Type scalar, Int columnWarp) {
    Value first =
        emitter.advance(block.shared, columnWarp * (tile.getWarpColumns() * 4) +
                                          locateConstant(block.lane % 4, 0));
    Values values;
    for (int64_t index = 0; index < count; index += 4)
      values.append(emitter.load(
          emitter.advance(first, offset + locateConstant(0, index)), scalar,
          4));
    offset += tile.columns * 4;
    return values;
  };
  if (!gemm.weightZeroPoints.empty())
    loaded.zeroPoints = loadNext(emitter.getI32Type(), block.columnWarp);
  if (!gemm.corrections.empty())
    loaded.corrections =
        loadNext(emitter.getI32Type(), block.finished.columnWarp);
  for (size_t extra : llvm::make_first_range(block.operands.columnExtras))
    loaded.extras.push_back(
        loadNext(kernel::getScalarType(block.operands.extras[extra].element),
                 block.finished.columnWarp));
  return loaded;
}
