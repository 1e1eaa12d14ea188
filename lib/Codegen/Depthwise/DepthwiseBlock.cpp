// Expanding pixels, and convolving each channel on tensor cores.

#include "DepthwiseBlock.h"

#include "Codegen/Cost.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;
using llvm::divideCeilSigned;

bool DepthwiseLayers::areSupported() const {
  auto suits = [](const InnerLayer &layer) {
    return layer.gemm.weightZeroPoints.empty() &&
           layer.gemm.granule == chunkBytes &&
           layer.operands.extras.size() == layer.operands.columnExtras.size();
  };
  auto isCompact = [](const WindowAxis &along) {
    return along.stride <= 2 && along.dilation == 1 && along.taps <= 5;
  };
  return suits(depthwise) && (!expansion || suits(*expansion)) &&
         llvm::all_of(getWindow(), isCompact);
}

bool DepthwiseLayers::accepts(int64_t rows) const {
  // One word tells a lane which of its places are inside the image.
  return Places(getWindow(), rows).count <= (expansion ? 32 * 8 : 640);
}

std::array<int64_t, 2> DepthwiseLayers::countRectangles(int64_t rows) const {
  return {divideCeilSigned(getWindow()[0].count, rows / Places::outputsAcross),
          divideCeilSigned(getWindow()[1].count, Places::outputsAcross)};
}

int64_t DepthwiseLayers::getScratchBytes(int64_t rows, int64_t threads) const {
  int64_t planes = expansion ? threads / warpLanes : 0;
  return Places(getWindow(), rows).count *
         (getPixelPitch() + planes * chunkBytes);
}

BlockCost DepthwiseLayers::getCost(int64_t rows, int64_t numRecords,
                                   const Architecture &architecture,
                                   double copyRate) const {
  double places = Places(getWindow(), rows).count;
  // An `mma` and its `ldmatrix` keep a warp as long as so many instructions.
  constexpr double perMma = 4;
  auto count = [&](const InnerLayer &layer, double rounds) {
    return countInstructions(layer.operands.epilogue->getParentOp()) +
           rounds * perMma / 4;
  };
  double taps = getWindow()[0].taps * getWindow()[1].taps;
  double codes = rows * count(depthwise, std::ceil(taps / 2)) +
                 (expansion ? places * count(*expansion, records.rounds) : 0);
  double chunks = places * getPixelPitch() / chunkBytes;
  return BlockCost::of(
      numRecords * (codes * Records::channels + 60 * warpLanes) + 25 * chunks,
      chunks * chunkBytes + numRecords * records.getBytes(), /*trips=*/1,
      architecture, copyRate);
}

DepthwiseBlock::DepthwiseBlock(Emitter &emitter,
                               const Architecture &architecture,
                               const DepthwiseLayers &layers,
                               const View &packed, int64_t rows,
                               int64_t scratchOffset, Int rowTile)
    : emitter(emitter), architecture(architecture), layers(layers),
      records(layers.records), window(layers.getWindow()), rows(rows),
      places(window, rows),
      shared(emitter.allocateShared(
          scratchOffset + layers.getScratchBytes(rows, emitter.threads))),
      weights(emitter.addParameter(packed)), thread(emitter.getThread()),
      lane(thread % warpLanes), warp(thread / warpLanes), pixels(scratchOffset),
      plane(warp * (places.count * chunkBytes) +
            (pixels + places.count * layers.getPixelPitch())) {
  auto [down, across] = layers.countRectangles(rows);
  left = rowTile % across * Places::outputsAcross;
  top = rowTile / across % down * places.outputsDown;
  image = rowTile / (across * down);
}

ALoader::Row DepthwiseBlock::locate(Int row) const {
  return ALoader::locateInRectangle(emitter, row, image, {top, left},
                                    {places.outputsDown, Places::outputsAcross},
                                    window);
}

std::pair<std::array<Int, 2>, Value> DepthwiseBlock::findPixel(Int place) {
  std::array<Int, 2> pixel = places.getPixel(place);
  Value exists;
  for (auto [coordinate, along, first] :
       llvm::zip_equal(pixel, window, std::array{top, left})) {
    coordinate = coordinate + (first * along.stride - along.padBefore);
    exists = emitter.both(exists, emitter.isBelow(coordinate, along.extent));
  }
  return {pixel, exists};
}

/// Threads cover the pitch too, so that their stores are consecutive.
void DepthwiseBlock::copyPixels() {
  constexpr int64_t passesInFlight = 8;
  const Gemm &first = layers.getFirst();
  int64_t perPixel = layers.getPixelPitch() / chunkBytes,
          chunks = places.count * perPixel;
  Value input = emitter.advance(emitter.addParameter(first.input),
                                image * first.batch.stride);
  Value to = emitter.advance(shared, thread * chunkBytes);
  bool isAsync = architecture.hasAsyncCopies();
  Copier copier(emitter, isAsync);
  for (int64_t done = 0; done < chunks; done += emitter.threads) {
    Int index = thread + done, k = index % perPixel * chunkBytes;
    auto [pixel, exists] = findPixel(index / perPixel);
    exists = emitter.both(exists, emitter.isBelow(k, layers.getPixelBytes()));
    Int offset = pixel[0] * first.windowAxes[0].pitch +
                 pixel[1] * first.windowAxes[1].pitch + k;
    // The padding of an expanded pixel is set after the expansion.
    copier.copy({to, pixels + done * chunkBytes,
                 done + emitter.threads > chunks
                     ? emitter.isBelow(index, chunks)
                     : Value()},
                emitter.advance(input, emitter.select(exists, offset, 0)),
                chunkBytes, {exists, layers.expansion ? 0 : first.zeroPoint});
    if (!isAsync && (done / emitter.threads + 1) % passesInFlight == 0) {
      copier.commit();
      copier.await(0);
    }
  }
  copier.commit();
  if (layers.expansion)
    for (int64_t octet : llvm::seq(places.count / 8))
      inside = inside | emitter.select(findPixel(lane / 4 + 8 * octet).second,
                                       Int(int64_t{1} << octet), 0);
  copier.await(0);
  emitter.barrier();
}

Values DepthwiseBlock::loadRecord(Int index) {
  Value record = emitter.advance(weights, min(index, records.count - 1) *
                                              records.getBytes());
  Values words;
  for (int64_t quad : llvm::seq(records.numQuads))
    words.append(
        emitter.load(emitter.advance(record, records.locate(quad, lane)),
                     emitter.getI32Type(), 4));
  return words;
}

/// The sums of 16 rows and 16 channels, before any product.
static Values startSums(ArrayRef<Value> constants) {
  Values sums;
  for (int64_t index : llvm::seq(8))
    sums.push_back(constants[index / 4 * 2 + index % 2]);
  return sums;
}

/// The sums of a lane's channels in the first or second of its rows.
static Values pickRow(ArrayRef<Value> sums, int64_t octet) {
  return {sums[2 * octet], sums[2 * octet + 1], sums[2 * octet + 4],
          sums[2 * octet + 5]};
}

Epilogue::Run DepthwiseBlock::beginRun(const InnerLayer &layer,
                                       ArrayRef<Value> constants) {
  Epilogue::Run run{.width = 4};
  for (auto [index, extra] : llvm::enumerate(layer.operands.extras))
    run.extras.push_back(
        llvm::map_to_vector(constants.slice(4 + 4 * index, 4), [&](Value word) {
          return emitter.createOrFold<arith::BitcastOp>(
              kernel::getScalarType(extra.element), word);
        }));
  return run;
}

void DepthwiseBlock::expand(ArrayRef<Value> record) {
  const InnerLayer &layer = *layers.expansion;
  const Gemm &next = layers.depthwise.gemm;
  Mma mma(emitter, architecture, layer.gemm.inputElement,
          layer.gemm.weightElement);
  ArrayRef<Value> constants = record.drop_front(4 * records.rounds);
  int64_t pitch = layers.getPixelPitch();
  Int row = lane % mmaRows * pitch + pixels;
  Value padding = emitter.getInt(repeatByte(next.zeroPoint));
  Value to = emitter.advance(shared, plane + lane * 4);
  auto multiply = [&](int64_t first) {
    Values sums = startSums(constants);
    for (int64_t round : llvm::seq(records.rounds)) {
      // Where the last round has one chunk, the other has weights of zero.
      bool isFull = (round + 1) * mmaDepth <= layers.getPixelBytes();
      Value from = emitter.advance(
          shared, isFull ? row + lane / mmaRows * chunkBytes : row);
      Values a = emitter.loadMatrices(
          emitter.advance(from, first * pitch + round * mmaDepth));
      for (int64_t half : {0, 1})
        mma.add(a, record.slice(4 * round + 2 * half, 2),
                MutableArrayRef(sums).slice(4 * half, 4));
    }
    return sums;
  };
  Epilogue epilogue(emitter, layer.operands, Records::channels);
  Epilogue::Run run = beginRun(layer, constants);
  // Loads cannot pass the stores, so the next products come before those.
  Values ahead = multiply(0);
  for (int64_t first = 0; first < places.count; first += mmaRows) {
    Values sums = std::exchange(ahead, first + mmaRows < places.count
                                           ? multiply(first + mmaRows)
                                           : Values());
    for (int64_t octet : {first / 8, first / 8 + 1}) {
      Value word = packBytes(
          emitter, epilogue.compute(run, pickRow(sums, octet % 2)).front(),
          next.inputElement);
      Value isOutside = emitter.isBelow(inside & (int64_t{1} << octet), 1);
      emitter.store(emitter.advance(to, octet * allBanksBytes),
                    emitter.select(isOutside, padding, word));
    }
  }
}

void DepthwiseBlock::convolve(ArrayRef<Value> record, Int index, Value exists,
                              Finish finish) {
  const InnerLayer &layer = layers.depthwise;
  Mma mma(emitter, architecture, layer.gemm.inputElement,
          layer.gemm.weightElement);
  int64_t taps = window[0].taps * window[1].taps;
  int64_t pitch = layers.expansion ? chunkBytes : layers.getPixelPitch();
  Int row =
      (layers.expansion ? plane
                        : min(index, records.count - 1) * chunkBytes + pixels) +
      (lane % 8 + lane / 8 % 2 * places.locate(window[0].stride, 0)) * pitch;
  auto locateTap = [&](int64_t tap) {
    tap = std::min(tap, taps - 1);
    return places.locate(tap / window[1].taps, tap % window[1].taps) * pitch;
  };

  // B is diagonal: a column keeps the one byte that is its own channel's.
  Int column = lane / 4;
  Value isOwn = emitter.isBelow(lane % 4 - column / 2, 1);
  Values sources, fragments;
  for (int64_t tap = 0; tap < taps; tap += 2) {
    sources.push_back(emitter.advance(
        shared, row + lane / mmaRows * (locateTap(tap + 1) - locateTap(tap))));
    for (int64_t half : {0, 1}) {
      Int mask = emitter.select(
          isOwn, Int(0xFF) << Records::getChannel(half, column) % 4 * 8, 0);
      for (Value word : record.slice(4 * records.firstTaps + tap, 2))
        fragments.push_back((Int(emitter, word) & mask).materialize(emitter));
    }
  }

  ArrayRef<Value> constants = record.drop_front(4 * records.firstConstants);
  auto multiply = [&](int64_t first) {
    Values sums = startSums(constants);
    int64_t further =
        places.locate(first / Places::outputsAcross * window[0].stride, 0) *
        pitch;
    for (auto [pair, source] : llvm::enumerate(sources)) {
      Values a = emitter.loadMatrices(
          emitter.advance(source, further + locateTap(2 * pair)));
      for (int64_t half : {0, 1})
        mma.add(a, ArrayRef(fragments).slice(4 * pair + 2 * half, 2),
                MutableArrayRef(sums).slice(4 * half, 4));
    }
    return sums;
  };
  Epilogue::Run run = beginRun(layer, constants);
  run.column = index * Records::channels + lane % 4 * 4;
  run.condition = exists;
  Values ahead = multiply(0);
  for (int64_t first = 0; first < rows; first += mmaRows) {
    Values sums = std::exchange(
        ahead, first + mmaRows < rows ? multiply(first + mmaRows) : Values());
    for (int64_t octet : {0, 1}) {
      run.row = lane / 4 + (first + 8 * octet);
      finish(run, pickRow(sums, octet));
    }
  }
}

/// Each record is loaded one turn ahead of its use.
void DepthwiseBlock::compute(Int first, int64_t count, Finish finish) {
  int64_t warps = emitter.threads / warpLanes;
  int64_t turns = divideCeilSigned(count, warps);
  Values firstRecord = loadRecord(first + warp);
  copyPixels();
  auto takeTurn = [&](Int turn, const Values &record) {
    Int chunk = turn * warps + warp;
    Values next = turns > 1 ? loadRecord(first + chunk + warps) : Values();
    if (layers.expansion) {
      expand(record);
      emitter.barrier();
    }
    convolve(record, first + chunk,
             count % warps == 0 ? Value() : emitter.isBelow(chunk, count),
             finish);
    if (layers.expansion && turns > 1)
      emitter.barrier();
    return next;
  };
  turns == 1 ? takeTurn(0, firstRecord)
             : emitter.loop(turns, firstRecord, takeTurn);
}
