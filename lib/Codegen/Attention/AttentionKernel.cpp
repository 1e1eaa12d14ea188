// A warp keeps its queries in registers, and all keys and values pass by.

#include "AttentionKernel.h"

#include "Codegen/Gemm/Copier.h"
#include "Codegen/Mma.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;
using llvm::divideCeilSigned;

/// How many keys a step takes.
constexpr int64_t stepKeys = 64;

static int32_t getZeroPoint(const View &view) {
  Grid grid = Grid::of(view.element);
  return grid ? grid.getChannel().zeroPoint : 0;
}

static int64_t getTokens(const View &view) { return view.shape.end()[-2]; }

static int64_t getTokenBytes(const View &view) {
  return view.shape.back() * view.getElementBytes();
}

namespace {
/// Keys or values on their way through shared memory. A stage has a *plane* for
/// each 16 bytes of a token, so any eight tokens of a plane cover all banks.
struct Stream {
  Stream(const View &view, int64_t offset)
      : view(view), offset(offset),
        planes(llvm::PowerOf2Ceil(llvm::alignTo(getTokenBytes(view), mmaDepth) /
                                  chunkBytes)),
        planeBytes(stepKeys * chunkBytes +
                   std::max(allBanksBytes / planes, chunkBytes)) {}
  int64_t getEnd() const { return offset + planes * planeBytes; }

  const View &view;
  int64_t offset, planes, planeBytes;
  /// The first token of this block's head.
  Value source;
};

/// Softmax runs online: a row keeps its largest score so far, and what it has
/// summed shrinks whenever that grows. Quantized probabilities need the final
/// sum before they are rounded, so for them the keys pass by twice.
///
/// The scores leave one `mma` in the lanes where the next wants them as A.
/// Lists are by *octet*, which is eight rows, and then by column.
class AttentionKernel {
public:
  AttentionKernel(Emitter &emitter, const Operands &operands,
                  const AttentionInputs &inputs,
                  const Architecture &architecture);
  int64_t emit();

private:
  struct Step {
    Int firstKey;
    /// How many keys exist, and how many whole `mma` take.
    int64_t keys, paddedKeys;
    Value stage;
  };

  template <typename Op>
  Value apply(Value lhs, Value rhs) {
    return Op::create(emitter, lhs, rhs);
  }
  /// Combines the four lanes that share a row.
  template <typename Op>
  Value joinLanes(Value value) {
    for (int64_t mask : {1, 2})
      value = apply<Op>(value, emitter.shuffleXor(value, mask));
    return value;
  }
  Value getZero(const View &factor) {
    return isa<FloatType>(factor.element) ? emitter.getFloat(0)
                                          : emitter.getInt(0);
  }
  Int getQuery(int64_t octet) const {
    return firstQuery + lane / 4 + 8 * octet;
  }
  /// Queries past the last repeat it.
  Int getRow(int64_t octet) const {
    return head * numQueries + min(getQuery(octet), numQueries - 1);
  }
  Value locateHead(const View &view);

  void loadQueries();
  void copy(const Stream &stream, Int firstKey, Int stageOffset);
  void forEachStep(bool withValues, function_ref<void(const Step &)> body);
  SmallVector<Values> computeScores(const Step &step);
  Value invertTotal(Value total);
  SmallVector<Values> updateSoftmax(const Step &step, bool rescalesSums);
  void mixHalves(const Step &step, ArrayRef<Values> weights);
  SmallVector<Values> roundProbabilities(const Step &step,
                                         ArrayRef<Value> factors);
  void mixBytes(const Step &step, ArrayRef<Values> rows);
  void finish();

  Emitter &emitter;
  const Operands &operands;
  const AttentionInputs &inputs;
  Copier copier;
  Mma scoreMma, mixMma;
  Stream keys, values;
  int64_t numQueries, numKeys, numHeads, rowMmas, rounds, stages, queryTiles;
  Value shared;
  Int lane, head, firstQuery;
  std::optional<Epilogue> scoreEpilogue;
  /// Four words for each 16 rows and round.
  Values queries;
  /// Where a zero point needs them, the sums of each row: of the queries, and
  /// of the probabilities. Four for each 16 rows, as `mma` leaves them.
  Values querySums, weightSums;
  /// For each octet: the largest score, and this lane's part of the sum.
  Values largest, totals;
  /// Four for each 16 rows and 8 channels.
  Values sums;
};
} // namespace

/// The sum for an octet and a column, among those that `mma` has left in quads.
static Value &pick(Values &quads, int64_t columnMmas, int64_t octet,
                   int64_t column) {
  return quads[4 * (octet / 2 * columnMmas + column / 2) + octet % 2 * 2 +
               column % 2];
}

static MutableArrayRef<Value> getQuad(Values &all, int64_t index) {
  return MutableArrayRef(all).slice(4 * index, 4);
}

/// Twice the rows halve the reads of shared memory, and the number of blocks.
static int64_t chooseRowMmas(const AttentionInputs &inputs, int64_t heads,
                             const Architecture &architecture) {
  constexpr int64_t rows = blockThreads / warpLanes * mmaRows;
  int64_t small = divideCeilSigned(getTokens(inputs.queries), rows),
          large = divideCeilSigned(small, 2);
  bool fitsRegisters =
      architecture.hasAsyncCopies() && inputs.scores.extras.empty() &&
      inputs.keys.shape.back() + inputs.values.shape.back() <= 128;
  return fitsRegisters && heads * large >= 2 * architecture.multiprocessors &&
                 2 * large * 5 <= small * 6
             ? 2
             : 1;
}

AttentionKernel::AttentionKernel(Emitter &emitter, const Operands &operands,
                                 const AttentionInputs &inputs,
                                 const Architecture &architecture)
    : emitter(emitter), operands(operands), inputs(inputs),
      copier(emitter, architecture.hasAsyncCopies()),
      scoreMma(emitter, architecture, inputs.queries.element,
               inputs.keys.element),
      mixMma(emitter, architecture,
             inputs.probabilityGrid
                 ? emitter.getIntegerType(8, /*isSigned=*/false)
             : inputs.values.element.isF16() ? inputs.values.element
                                             : inputs.float8,
             inputs.values.element),
      keys(inputs.keys, 0), values(inputs.values, keys.getEnd()),
      numQueries(getTokens(inputs.queries)), numKeys(getTokens(inputs.keys)),
      numHeads(operands.getRows() / numQueries),
      rowMmas(chooseRowMmas(inputs, numHeads, architecture)),
      rounds(divideCeilSigned(getTokenBytes(inputs.keys), mmaDepth)),
      stages(architecture.hasAsyncCopies() ? 2 : 1),
      shared(emitter.allocateShared(stages * values.getEnd())),
      largest(2 * rowMmas,
              emitter.getFloat(std::numeric_limits<float>::lowest())),
      totals(2 * rowMmas, emitter.getFloat(0)) {
  int64_t warpRows = rowMmas * mmaRows,
          blockRows = blockThreads / warpLanes * warpRows;
  queryTiles = divideCeilSigned(numQueries, blockRows);
  Int thread = emitter.getThread(), block = emitter.getBlockIndex();
  lane = thread % warpLanes;
  head = block / queryTiles;
  firstQuery = block % queryTiles * blockRows + thread / warpLanes * warpRows;
  keys.source = locateHead(inputs.keys);
  values.source = locateHead(inputs.values);
  scoreEpilogue.emplace(emitter, inputs.scores,
                        llvm::alignTo(numKeys, stepKeys));
  emitter.residentBlocks = 2;
}

Value AttentionKernel::locateHead(const View &view) {
  SmallVector<Dimension> heads;
  for (unsigned axis : llvm::seq(view.getRank() - 2))
    heads.push_back({view.shape[axis], view.strides[axis]});
  return emitter.advance(emitter.addParameter(view),
                         getOffset(head, heads) * view.getElementBytes());
}

void AttentionKernel::loadQueries() {
  const View &view = inputs.queries;
  Value first = emitter.advance(locateHead(view), lane % 4 * 4);
  int64_t pitch = view.strides.end()[-2] * view.getElementBytes();
  for (int64_t i : llvm::seq(rowMmas))
    for (int64_t k = 0; k < rounds * mmaDepth; k += chunkBytes)
      for (int64_t octet : {2 * i, 2 * i + 1}) {
        Value row = emitter.advance(
            first, min(getQuery(octet), numQueries - 1) * pitch);
        queries.push_back(k < getTokenBytes(view)
                              ? emitter.load(emitter.advance(row, k),
                                             emitter.getI32Type(), 1)[0]
                              : emitter.getInt(0));
      }
  if (getZeroPoint(inputs.keys) == 0)
    return;
  querySums.assign(4 * rowMmas, emitter.getInt(0));
  for (int64_t i : llvm::seq(rowMmas * rounds))
    scoreMma.addRows(getQuad(queries, i), getQuad(querySums, i / rounds));
}

/// Tokens past the last repeat it, and channels past the last are zeros.
void AttentionKernel::copy(const Stream &stream, Int firstKey,
                           Int stageOffset) {
  Int thread = emitter.getThread();
  Int plane = thread % stream.planes, own = thread / stream.planes;
  Value to = emitter.advance(shared, plane * stream.planeBytes +
                                         own * chunkBytes + stageOffset);
  Copier::Mask mask;
  if (stream.planes * chunkBytes > getTokenBytes(stream.view))
    mask.valid =
        emitter.isBelow(plane, getTokenBytes(stream.view) / chunkBytes);
  int64_t pitch = stream.view.strides.end()[-2] * stream.view.getElementBytes();
  for (int64_t ahead = 0; ahead < stepKeys;
       ahead += blockThreads / stream.planes) {
    Int token = firstKey + own + ahead;
    if (numKeys % stepKeys != 0)
      token = min(token, numKeys - 1);
    copier.copy(
        {to, stream.offset + ahead * chunkBytes},
        emitter.advance(stream.source, token * pitch + plane * chunkBytes),
        chunkBytes, mask);
  }
}

/// Each step computes from one of two stages while the other is filled. Without
/// asynchronous copies, registers are that other stage. The queries load along
/// with the first.
void AttentionKernel::forEachStep(bool withValues,
                                  function_ref<void(const Step &)> body) {
  auto getStage = [&](Int step) { return step % stages * values.getEnd(); };
  auto start = [&](Int step) {
    copy(keys, step * stepKeys, getStage(step));
    if (withValues)
      copy(values, step * stepKeys, getStage(step));
    copier.commit();
  };
  auto await = [&] {
    copier.await(0);
    emitter.barrier();
  };
  auto run = [&](Int step, int64_t count) {
    int64_t unit = mmaDepth / inputs.values.getElementBytes();
    body({step * stepKeys, count, divideCeilSigned(count, unit) * unit,
          emitter.advance(shared, getStage(step))});
  };
  auto getRegisters = [&] {
    return llvm::to_vector(llvm::make_pointer_range(
        llvm::concat<Value>(largest, totals, sums, weightSums)));
  };
  start(0);
  if (queries.empty())
    loadQueries();
  await();
  int64_t last = (numKeys - 1) / stepKeys;
  if (last > 0)
    emitter.loopOver(last, getRegisters, [&](Int step) {
      start(step + 1);
      run(step, stepKeys);
      if (stages == 1)
        emitter.barrier();
      await();
    });
  run(last, numKeys - last * stepKeys);
}

SmallVector<Values> AttentionKernel::computeScores(const Step &step) {
  int64_t columnMmas = step.paddedKeys / mmaColumns;
  int32_t queryZero = getZeroPoint(inputs.queries),
          keyZero = getZeroPoint(inputs.keys);
  Values products(4 * rowMmas * columnMmas, getZero(inputs.keys)), keySums;
  if (queryZero != 0)
    keySums.assign(4 * columnMmas, emitter.getInt(0));
  Value fragments =
      emitter.advance(step.stage, (lane % 8 + lane / 16 * 8) * chunkBytes +
                                      lane / 8 % 2 * keys.planeBytes);
  for (int64_t round : llvm::seq(rounds))
    for (int64_t pair = 0; pair < columnMmas; pair += 2) {
      Values words = emitter.loadMatrices(
          emitter.advance(fragments, 2 * round * keys.planeBytes +
                                         pair * mmaColumns * chunkBytes));
      for (int64_t j : {pair, pair + 1}) {
        ArrayRef<Value> b = ArrayRef(words).slice(j % 2 * 2, 2);
        for (int64_t i : llvm::seq(rowMmas))
          scoreMma.add(getQuad(queries, i * rounds + round), b,
                       getQuad(products, i * columnMmas + j));
        if (queryZero != 0)
          scoreMma.addColumns(b, getQuad(keySums, j));
      }
    }

  // sum((q - y) * (k - z)) = sum(q * k) - z * sum(q) - y * sum(k) + n * y * z
  auto center = [&](int64_t octet, int64_t column) {
    Value product = pick(products, columnMmas, octet, column);
    if (queryZero == 0 && keyZero == 0)
      return product;
    Int term = inputs.keys.shape.back() * queryZero * keyZero;
    if (keyZero != 0)
      term = term - Int(emitter, pick(querySums, 1, octet, 0)) * keyZero;
    if (queryZero != 0)
      term =
          term - Int(emitter, pick(keySums, columnMmas, 0, column)) * queryZero;
    return (Int(emitter, product) + term).materialize(emitter);
  };
  SmallVector<Values> scores(2 * rowMmas);
  for (auto [octet, row] : llvm::enumerate(scores))
    for (int64_t j : llvm::seq(columnMmas)) {
      Int key = lane % 4 * 2 + j * mmaColumns;
      Values pair = scoreEpilogue->compute(
          scoreEpilogue->begin(getRow(octet), step.firstKey + key, 2, {}),
          {center(octet, 2 * j), center(octet, 2 * j + 1)})[0];
      for (auto [own, score] : llvm::enumerate(pair)) {
        if (Grid grid = inputs.scoreGrid)
          score = emitDequantize(
              emitter,
              min(max(Int(emitter, score), grid.getStorage().getMin()),
                  grid.getStorage().getMax()),
              grid);
        Value exists = (j + 1) * mmaColumns > step.keys
                           ? emitter.isBelow(key + own, step.keys)
                           : Value();
        row.push_back(
            emitter.select(exists, score, emitter.getFloat(-INFINITY)));
      }
    }
  return scores;
}

/// One over the sum of a row's exponentials, of which this lane has `total`.
Value AttentionKernel::invertTotal(Value total) {
  total = joinLanes<arith::AddFOp>(total);
  // Only a row of minus infinities has a sum below 1.
  if (inputs.isSafe)
    total = apply<arith::MaxNumFOp>(total, emitter.getFloat(0.5));
  return emitter.instruction("rcp.approx.f32", emitter.getF32Type(), total);
}

/// Returns the exponentials of the step's scores, less the largest so far.
SmallVector<Values> AttentionKernel::updateSoftmax(const Step &step,
                                                   bool rescalesSums) {
  SmallVector<Values> rows = computeScores(step);
  int64_t columnMmas = inputs.values.shape.back() / mmaColumns;
  for (auto [octet, row] : llvm::enumerate(rows)) {
    Value peak = largest[octet];
    for (Value score : row)
      peak = apply<arith::MaxNumFOp>(peak, score);
    peak = joinLanes<arith::MaxNumFOp>(peak);
    Value shrink = emitExp(
        emitter,
        apply<arith::SubFOp>(std::exchange(largest[octet], peak), peak));
    Value &total = totals[octet];
    total = apply<arith::MulFOp>(total, shrink);
    for (Value &score : row) {
      score = emitExp(emitter, apply<arith::SubFOp>(score, peak));
      total = apply<arith::AddFOp>(total, score);
    }
    for (int64_t column : llvm::seq(rescalesSums ? 2 * columnMmas : 0)) {
      Value &sum = pick(sums, columnMmas, octet, column);
      sum = apply<arith::MulFOp>(sum, shrink);
    }
  }
  return rows;
}

void AttentionKernel::mixHalves(const Step &step, ArrayRef<Values> weights) {
  int64_t columnMmas = inputs.values.shape.back() / mmaColumns;
  Value fragments = emitter.advance(
      step.stage, lane % 16 * chunkBytes + lane / 16 * values.planeBytes);
  for (int64_t key = 0; key < step.paddedKeys; key += 16) {
    Values a;
    for (int64_t i : llvm::seq(rowMmas))
      for (int64_t column : {key / 4, key / 4 + 2})
        for (int64_t octet : {2 * i, 2 * i + 1})
          a.push_back(
              packHalves(emitter, ArrayRef(weights[octet]).slice(column, 2)));
    for (int64_t pair = 0; pair < columnMmas; pair += 2) {
      Values b = emitter.loadMatrices(
          emitter.advance(fragments, values.offset + pair * values.planeBytes +
                                         key * chunkBytes),
          /*transposes=*/true);
      for (int64_t j : llvm::seq(pair, std::min(pair + 2, columnMmas)))
        for (int64_t i : llvm::seq(rowMmas))
          mixMma.add(getQuad(a, i), ArrayRef(b).slice(j % 2 * 2, 2),
                     getQuad(sums, i * columnMmas + j));
    }
  }
}

/// A probability is never below its zero point, so their difference is an
/// unsigned byte. Floats that will be packed as FP8 are rounded then.
SmallVector<Values>
AttentionKernel::roundProbabilities(const Step &step, ArrayRef<Value> factors) {
  auto round = [&](Value steps) {
    if (inputs.float8)
      return inputs.values.element.isF16()
                 ? kernel::RoundFloat8Op::expand(emitter, steps, inputs.float8)
                 : steps;
    numerics::Quantizer quantizer = inputs.probabilityGrid.getChannel();
    int64_t limit = quantizer.storage.getMax() - quantizer.zeroPoint;
    if (limit < UINT8_MAX)
      steps = apply<arith::MinNumFOp>(steps, emitter.getFloat(limit));
    return emitter.instruction("cvt.rni.s32.f32", emitter.getI32Type(), steps);
  };
  SmallVector<Values> rows = computeScores(step);
  for (auto [row, peak, factor] : llvm::zip_equal(rows, largest, factors))
    for (Value &score : row)
      score = round(apply<arith::MulFOp>(
          emitExp(emitter, apply<arith::SubFOp>(score, peak)), factor));
  return rows;
}

/// `ldmatrix` transposes pairs of bytes, from which the even and the odd
/// channels are sorted into an `mma` each.
void AttentionKernel::mixBytes(const Step &step, ArrayRef<Values> rows) {
  int64_t columnMmas = inputs.values.shape.back() / mmaColumns;
  Value fragments = emitter.advance(step.stage, lane * chunkBytes);
  for (int64_t key = 0; key < step.paddedKeys; key += 32) {
    Values a;
    for (int64_t i : llvm::seq(rowMmas)) {
      for (int64_t column : {key / 4, key / 4 + 4})
        for (int64_t octet : {2 * i, 2 * i + 1})
          a.push_back(packBytes(emitter, ArrayRef(rows[octet]).slice(column, 4),
                                mixMma.rowElement));
      if (!weightSums.empty())
        mixMma.addRows(getQuad(a, i), getQuad(weightSums, i));
    }
    for (int64_t plane : llvm::seq(columnMmas / 2)) {
      Values pairs = emitter.loadMatrices(
          emitter.advance(fragments, values.offset + plane * values.planeBytes +
                                         key * chunkBytes),
          /*transposes=*/true);
      for (int64_t odd : {0, 1}) {
        Values b;
        for (int64_t half : {0, 2})
          b.push_back(
              emitter.instruction("prmt.b32", emitter.getI32Type(),
                                  {pairs[half], pairs[half + 1],
                                   emitter.getInt(odd ? 0x7531 : 0x6420)}));
        for (int64_t i : llvm::seq(rowMmas))
          mixMma.add(getQuad(a, i), b,
                     getQuad(sums, i * columnMmas + 2 * plane + odd));
      }
    }
  }
}

void AttentionKernel::finish() {
  int64_t channels = inputs.values.shape.back(),
          columnMmas = channels / mmaColumns;
  int64_t width = 4 / inputs.values.getElementBytes();
  Epilogue epilogue(emitter, operands,
                    llvm::alignTo(operands.getColumns(), 4 * width));
  for (int64_t octet : llvm::seq(2 * rowMmas)) {
    // Bytes have come as the even and then the odd channels.
    constexpr int64_t sorted[] = {0, 2, 1, 3};
    Values row;
    for (int64_t column : llvm::seq(2 * columnMmas))
      row.push_back(
          pick(sums, columnMmas, octet,
               width == 4 ? column / 4 * 4 + sorted[column % 4] : column));
    if (!weightSums.empty()) {
      Int term = Int(emitter, pick(weightSums, 1, octet, 0)) *
                 getZeroPoint(inputs.values);
      for (Value &sum : row)
        sum = (Int(emitter, sum) - term).materialize(emitter);
    }
    if (!inputs.roundsProbabilities()) {
      Value factor = invertTotal(totals[octet]);
      for (Value &sum : row)
        sum = apply<arith::MulFOp>(sum, factor);
    }
    // Padding gets any values.
    row.resize(divideCeilSigned(operands.getColumns(), 4 * width) * width,
               Value(row.back()));
    Value exists = emitter.isBelow(getQuery(octet), numQueries);
    for (size_t first = 0; first < row.size(); first += width)
      epilogue.finish(epilogue.begin(getRow(octet),
                                     lane % 4 * width + first * 4, width,
                                     exists),
                      ArrayRef(row).slice(first, width));
  }
}

int64_t AttentionKernel::emit() {
  auto startSums = [&] {
    sums.assign(rowMmas * inputs.values.shape.back() / 2,
                getZero(inputs.values));
    if (getZeroPoint(inputs.values) != 0)
      weightSums.assign(4 * rowMmas, emitter.getInt(0));
  };
  if (inputs.roundsProbabilities()) {
    float scale = inputs.float8 ? inputs.float8Scale
                                : inputs.probabilityGrid.getChannel().scale;
    forEachStep(/*withValues=*/false, [&](const Step &step) {
      updateSoftmax(step, /*rescalesSums=*/false);
    });
    Values factors = llvm::map_to_vector(totals, [&](Value total) {
      return apply<arith::MulFOp>(invertTotal(total),
                                  emitter.getFloat(1 / scale));
    });
    emitter.barrier();
    startSums();
    forEachStep(/*withValues=*/true, [&](const Step &step) {
      SmallVector<Values> rows = roundProbabilities(step, factors);
      inputs.values.element.isF16() ? mixHalves(step, rows)
                                    : mixBytes(step, rows);
    });
  } else {
    startSums();
    forEachStep(/*withValues=*/true, [&](const Step &step) {
      mixHalves(step, updateSoftmax(step, /*rescalesSums=*/true));
    });
  }
  finish();
  return numHeads * queryTiles;
}

int64_t cuda::emitAttention(Emitter &emitter, const Operands &operands,
                            const AttentionInputs &inputs,
                            const Architecture &architecture) {
  return AttentionKernel(emitter, operands, inputs, architecture).emit();
}
