// A depthwise convolution and its expansion, computed by the product after
// them.

#include "Codegen/Cost.h"
#include "DepthwiseLayout.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;
using llvm::divideCeilSigned;

namespace {
/// Scratch memory has the input pixels at their places. A warp takes one record
/// of 16 channels at a time. It expands all places into a *plane* of its own,
/// and convolves that on tensor cores, with two taps as the depth of an `mma`.
struct DepthwisePrologue final : Prologue {
  DepthwisePrologue(std::optional<InnerLayer> first, InnerLayer second)
      : expansion(std::move(first)), depthwise(std::move(second)),
        records(expansion, depthwise) {}

  const WindowAxes &getWindow() const { return depthwise.gemm.windowAxes; }
  /// The layer that reads global memory.
  const Gemm &getFirst() const {
    return expansion ? expansion->gemm : depthwise.gemm;
  }
  int64_t getPixelBytes() const {
    return llvm::alignTo(getFirst().input.shape[1], chunkBytes);
  }
  int64_t getPixelPitch() const {
    return ResidentRows::getPitch(getPixelBytes());
  }
  std::array<int64_t, 2> countTiles(const Tile &tile) const {
    return {divideCeilSigned(getWindow()[0].count,
                             Places(getWindow(), tile).outputsDown),
            divideCeilSigned(getWindow()[1].count, Places::outputsAcross)};
  }

  StringRef getName() const override {
    return expansion ? "inverted" : "separable";
  }

  bool accepts(const Gemm &, const Tile &tile) const override {
    // One word tells a lane which of its places are inside the image.
    return Places(getWindow(), tile).count <= (expansion ? 32 * 8 : 640);
  }

  int64_t countRowTiles(const Gemm &, const Tile &tile) const override {
    return depthwise.gemm.batch.extent * llvm::product_of(countTiles(tile));
  }

  int64_t getScratchBytes(const Tile &tile) const override {
    int64_t planes = expansion ? tile.getThreads() / warpLanes : 0;
    return Places(getWindow(), tile).count *
           (getPixelPitch() + planes * chunkBytes);
  }

  Cost getCost(const Gemm &, const Tile &tile) const override {
    double places = Places(getWindow(), tile).count;
    double turns = llvm::alignTo(records.count, tile.getThreads() / warpLanes);
    // An `mma` and its `ldmatrix` keep a warp as long as so many instructions.
    constexpr double perMma = 4;
    auto count = [&](const InnerLayer &layer, double rounds) {
      return countInstructions(layer.operands.epilogue->getParentOp()) +
             rounds * perMma / 4;
    };
    double taps = getWindow()[0].taps * getWindow()[1].taps;
    double codes = tile.rows * count(depthwise, std::ceil(taps / 2)) +
                   (expansion ? places * count(*expansion, records.rounds) : 0);
    double chunks = places * getPixelPitch() / chunkBytes;
    return {turns * (codes * Records::channels + 60 * warpLanes) + 25 * chunks,
            chunks * chunkBytes + turns * records.getBytes(), 1};
  }

  std::vector<char> pack() const override {
    return packRecords(expansion, depthwise);
  }

  std::unique_ptr<ALoader> createLoader(const GemmBlock &block) const override;

  std::optional<InnerLayer> expansion;
  InnerLayer depthwise;
  Records records;
};

class ConvolvedRows final : public ResidentRows {
public:
  ConvolvedRows(const GemmBlock &block, const DepthwisePrologue &prologue);

  void fill() override;
  Row locate(Int row) override;

private:
  /// The input pixel of a place, and whether the image has it.
  std::pair<std::array<Int, 2>, Value> findPixel(Int place);
  void copyPixels();
  /// This lane's quads of a record.
  Values loadRecord(Int index);
  /// The sums of 16 rows and 16 channels, before any product.
  Values startSums(ArrayRef<Value> constants);
  /// This lane's word of codes for each of its two rows.
  std::array<Value, 2> finishSums(const InnerLayer &layer, ArrayRef<Value> sums,
                                  ArrayRef<Value> constants, Type element);
  void expand(ArrayRef<Value> record);
  void convolve(ArrayRef<Value> record, Int index, Value exists);

  const DepthwisePrologue &prologue;
  const Records &records;
  const WindowAxes &window;
  Places places;
  /// The first output pixel.
  Int image, top, left;
  Int warp;
  /// Bit `i` says that the image has the place `8 * i + lane / 4`.
  Int inside;
  Value weights;
  /// In shared memory: the input pixels, and this warp's plane.
  int64_t pixels;
  Int plane;
};
} // namespace

std::unique_ptr<ALoader>
DepthwisePrologue::createLoader(const GemmBlock &block) const {
  return std::make_unique<ConvolvedRows>(block, *this);
}

ConvolvedRows::ConvolvedRows(const GemmBlock &block,
                             const DepthwisePrologue &prologue)
    : ResidentRows(block), prologue(prologue), records(prologue.records),
      window(prologue.getWindow()), places(window, tile),
      warp(block.thread / warpLanes),
      weights(emitter.addParameter(block.workspace.back())),
      pixels(getScratchOffset()),
      plane(warp * (places.count * chunkBytes) +
            (pixels + places.count * prologue.getPixelPitch())) {
  auto [down, across] = prologue.countTiles(tile);
  left = block.rowTile % across * Places::outputsAcross;
  top = block.rowTile / across % down * places.outputsDown;
  image = block.rowTile / (across * down);
}

ALoader::Row ConvolvedRows::locate(Int row) {
  return locateInRectangle(row, image, {top, left},
                           {places.outputsDown, Places::outputsAcross}, window);
}

std::pair<std::array<Int, 2>, Value> ConvolvedRows::findPixel(Int place) {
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
void ConvolvedRows::copyPixels() {
  constexpr int64_t passesInFlight = 8;
  const Gemm &first = prologue.getFirst();
  int64_t perPixel = prologue.getPixelPitch() / chunkBytes,
          chunks = places.count * perPixel;
  Value input = emitter.advance(emitter.addParameter(first.input),
                                image * first.batch.stride);
  Value to = emitter.advance(block.shared, block.thread * chunkBytes);
  bool isAsync = block.architecture.hasAsyncCopies();
  Copier copier(emitter, isAsync);
  for (int64_t done = 0; done < chunks; done += emitter.threads) {
    Int index = block.thread + done, k = index % perPixel * chunkBytes;
    auto [pixel, exists] = findPixel(index / perPixel);
    exists = emitter.both(exists, emitter.isBelow(k, prologue.getPixelBytes()));
    Int offset = pixel[0] * first.windowAxes[0].pitch +
                 pixel[1] * first.windowAxes[1].pitch + k;
    // The padding of an expanded pixel is set after the expansion.
    copier.copy({to, pixels + done * chunkBytes,
                 block.hasChunkBelow((chunks - done) * chunkBytes)},
                emitter.advance(input, emitter.select(exists, offset, 0)),
                chunkBytes, {exists, prologue.expansion ? 0 : first.zeroPoint});
    if (!isAsync && (done / emitter.threads + 1) % passesInFlight == 0) {
      copier.commit();
      copier.await(0);
    }
  }
  copier.commit();
  if (prologue.expansion)
    for (int64_t octet : llvm::seq(places.count / 8))
      inside =
          inside | emitter.select(findPixel(block.lane / 4 + 8 * octet).second,
                                  Int(int64_t{1} << octet), 0);
  copier.await(0);
  emitter.barrier();
}

Values ConvolvedRows::loadRecord(Int index) {
  Value record = emitter.advance(weights, min(index, records.count - 1) *
                                              records.getBytes());
  Values words;
  for (int64_t quad : llvm::seq(records.numQuads))
    words.append(
        emitter.load(emitter.advance(record, records.locate(quad, block.lane)),
                     emitter.getI32Type(), 4));
  return words;
}

Values ConvolvedRows::startSums(ArrayRef<Value> constants) {
  Values sums;
  for (int64_t index : llvm::seq(8))
    sums.push_back(constants[index / 4 * 2 + index % 2]);
  return sums;
}

std::array<Value, 2> ConvolvedRows::finishSums(const InnerLayer &layer,
                                               ArrayRef<Value> sums,
                                               ArrayRef<Value> constants,
                                               Type element) {
  Epilogue epilogue(emitter, layer.operands, Records::channels);
  Epilogue::Run run{.width = 4};
  for (auto [index, extra] : llvm::enumerate(layer.operands.extras))
    run.extras.push_back(
        llvm::map_to_vector(constants.slice(4 + 4 * index, 4), [&](Value word) {
          return emitter.createOrFold<arith::BitcastOp>(
              kernel::getScalarType(extra.element), word);
        }));
  auto finish = [&](size_t first) {
    Values own{sums[first], sums[first + 1], sums[first + 4], sums[first + 5]};
    return packBytes(emitter, epilogue.compute(run, own).front(), element);
  };
  return {finish(0), finish(2)};
}

void ConvolvedRows::expand(ArrayRef<Value> record) {
  const InnerLayer &layer = *prologue.expansion;
  const Gemm &next = prologue.depthwise.gemm;
  Mma mma(emitter, block.architecture, layer.gemm.inputElement,
          layer.gemm.weightElement);
  ArrayRef<Value> constants = record.drop_front(4 * records.rounds);
  int64_t pitch = prologue.getPixelPitch();
  Int row = block.lane % mmaRows * pitch + pixels;
  Value padding = emitter.getInt(repeatByte(next.zeroPoint));
  Value to = emitter.advance(block.shared, plane + block.lane * 4);
  auto multiply = [&](int64_t first) {
    Values sums = startSums(constants);
    for (int64_t round : llvm::seq(records.rounds)) {
      // Where the last round has one chunk, the other has weights of zero.
      bool isFull = (round + 1) * mmaDepth <= prologue.getPixelBytes();
      Value from = emitter.advance(
          block.shared, isFull ? row + block.lane / mmaRows * chunkBytes : row);
      Values a = emitter.loadMatrices(
          emitter.advance(from, first * pitch + round * mmaDepth));
      for (int64_t half : {0, 1})
        mma.add(a, record.slice(4 * round + 2 * half, 2),
                MutableArrayRef(sums).slice(4 * half, 4));
    }
    return sums;
  };
  // Loads cannot pass the stores, so the next products come before those.
  Values ahead = multiply(0);
  for (int64_t first = 0; first < places.count; first += mmaRows) {
    Values sums = std::exchange(ahead, first + mmaRows < places.count
                                           ? multiply(first + mmaRows)
                                           : Values());
    int64_t octet = first / 8;
    for (Value word : finishSums(layer, sums, constants, next.inputElement)) {
      Value isOutside = emitter.isBelow(inside & (int64_t{1} << octet), 1);
      emitter.store(emitter.advance(to, octet++ * allBanksBytes),
                    emitter.select(isOutside, padding, word));
    }
  }
}

void ConvolvedRows::convolve(ArrayRef<Value> record, Int index, Value exists) {
  const InnerLayer &layer = prologue.depthwise;
  Mma mma(emitter, block.architecture, layer.gemm.inputElement,
          layer.gemm.weightElement);
  int64_t taps = window[0].taps * window[1].taps;
  int64_t pitch = prologue.expansion ? chunkBytes : prologue.getPixelPitch();
  Int row = (prologue.expansion ? plane : index * chunkBytes + pixels) +
            (block.lane % 8 +
             block.lane / 8 % 2 * places.locate(window[0].stride, 0)) *
                pitch;
  auto locateTap = [&](int64_t tap) {
    tap = std::min(tap, taps - 1);
    return places.locate(tap / window[1].taps, tap % window[1].taps) * pitch;
  };

  // B is diagonal: a column keeps the one byte that is its own channel's.
  Int column = block.lane / 4;
  Value isOwn = emitter.isBelow(block.lane % 4 - column / 2, 1);
  Values sources, fragments;
  for (int64_t tap = 0; tap < taps; tap += 2) {
    sources.push_back(emitter.advance(
        block.shared,
        row + block.lane / mmaRows * (locateTap(tap + 1) - locateTap(tap))));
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
  Value to =
      getAddress(block.lane / 4, index * chunkBytes + block.lane % 4 * 4);
  Values ahead = multiply(0);
  for (int64_t first = 0; first < tile.rows;) {
    Values sums = std::exchange(ahead, first + mmaRows < tile.rows
                                           ? multiply(first + mmaRows)
                                           : Values());
    for (Value word : finishSums(layer, sums, constants, gemm.inputElement)) {
      emitter.store(emitter.advance(to, first * getPitch(gemm.getDepth())),
                    word, exists);
      first += 8;
    }
  }
}

/// Each record is loaded one turn ahead of its use.
void ConvolvedRows::fill() {
  int64_t warps = emitter.threads / warpLanes;
  int64_t turns = divideCeilSigned(records.count, warps);
  Values firstRecord = loadRecord(warp);
  copyPixels();
  auto takeTurn = [&](Int turn, const Values &record) {
    Int index = turn * warps + warp;
    Values next = turns > 1 ? loadRecord(index + warps) : Values();
    if (prologue.expansion) {
      expand(record);
      emitter.barrier();
    }
    convolve(record, min(index, records.count - 1),
             records.count % warps == 0
                 ? Value()
                 : emitter.isBelow(index, records.count));
    if (prologue.expansion && turns > 1)
      emitter.barrier();
    return next;
  };
  turns == 1 ? takeTurn(0, firstRecord)
             : emitter.loop(turns, firstRecord, takeTurn);
}

std::unique_ptr<Prologue>
cuda::createDepthwisePrologue(std::optional<InnerLayer> expansion,
                              InnerLayer depthwise) {
  // A record has to fit in registers twice.
  constexpr int64_t maxQuads = 16;
  auto suits = [](InnerLayer &layer) {
    layer.operands.isSumSmall = layer.gemm.hasSmallSums;
    return layer.gemm.weightZeroPoints.empty() &&
           layer.gemm.granule == chunkBytes &&
           layer.operands.extras.size() == layer.operands.columnExtras.size();
  };
  auto isCompact = [](const WindowAxis &along) {
    return along.stride <= 2 && along.dilation == 1 && along.taps <= 5;
  };
  if (!suits(depthwise) || (expansion && !suits(*expansion)) ||
      !llvm::all_of(depthwise.gemm.windowAxes, isCompact) ||
      Records(expansion, depthwise).numQuads > maxQuads)
    return nullptr;
  return std::make_unique<DepthwisePrologue>(std::move(expansion),
                                             std::move(depthwise));
}
