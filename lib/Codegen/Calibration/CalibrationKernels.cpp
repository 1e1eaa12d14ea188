// Both programs work in 64-bit integers. Sums are then the same in any order,
// and need no float64, which most cards are slow at.

#include "qfuse/Codegen/CalibrationKernels.h"

#include "Codegen/StateProgram.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "qfuse/Numerics/Calibrators.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;
using numerics::Histogram;

namespace {
/// An unsigned 64-bit integer in a kernel.
struct Wide {
  Emitter *emitter;
  Value value;

  /// Either operand of a binary operation may be a number.
  Value lift(Wide other) const { return other.value; }
  Value lift(uint64_t number) const {
    return emitter->getConstant(emitter->getI64IntegerAttr(number));
  }
  template <typename Op>
  Wide apply(auto other) const {
    return {emitter, Op::create(*emitter, value, lift(other))};
  }
  Value compare(arith::CmpIPredicate predicate, auto other) const {
    return arith::CmpIOp::create(*emitter, predicate, value, lift(other));
  }

  Wide operator+(auto other) const { return apply<arith::AddIOp>(other); }
  Wide operator-(auto other) const { return apply<arith::SubIOp>(other); }
  Wide operator*(auto other) const { return apply<arith::MulIOp>(other); }
  Wide operator/(auto other) const { return apply<arith::DivUIOp>(other); }
  Wide operator&(auto other) const { return apply<arith::AndIOp>(other); }
  Wide operator<<(auto other) const { return apply<arith::ShLIOp>(other); }
  Wide operator>>(auto other) const { return apply<arith::ShRUIOp>(other); }
  Wide max(auto other) const { return apply<arith::MaxUIOp>(other); }
  Wide min(auto other) const { return apply<arith::MinUIOp>(other); }
  /// The upper half of the product.
  Wide timesHigh(Wide other) const {
    return {emitter, emitter->instruction("mul.hi.u64", value.getType(),
                                          {value, other.value})};
  }
  Value operator<(auto other) const {
    return compare(arith::CmpIPredicate::ult, other);
  }
  Value is(auto other) const {
    return compare(arith::CmpIPredicate::eq, other);
  }
};

using Wides = SmallVector<Wide>;

/// A kernel whose one parameter is the state.
class Kernel : public Emitter {
public:
  explicit Kernel(const View &view)
      : Emitter(view.buffer.getLoc()), state(addParameter(view)) {}

  Wide number(uint64_t value) { return {this, Wide{this}.lift(value)}; }
  Wide widen(Value value) {
    return {this, arith::ExtUIOp::create(*this, getI64Type(), value)};
  }
  Value narrow(Wide wide) {
    return arith::TruncIOp::create(*this, getI32Type(), wide.value);
  }
  Wide choose(Value condition, Wide yes, Wide no) {
    return {this, select(condition, yes.value, no.value)};
  }
  Wide thread() { return widen(getThread().materialize(*this)); }
  Wide block() { return widen(getBlockIndex().materialize(*this)); }

  Value at(Value pointer, Wide bytes) {
    return LLVM::GEPOp::create(*this, pointer.getType(), getI8Type(), pointer,
                               ValueRange(bytes.value));
  }
  Value field(size_t offset) { return at(state, number(offset)); }
  Wide read(Value pointer) { return {this, load(pointer, getI64Type(), 1)[0]}; }
  Wide readWord(Value pointer) {
    return widen(load(pointer, getI32Type(), 1)[0]);
  }
  /// What the state's first field points at, and its size.
  std::pair<Value, Wide> getData() {
    return {LLVM::IntToPtrOp::create(*this, state.getType(), read(state).value),
            read(field(sizeof(uint64_t)))};
  }
  void write(Value pointer, Value value) {
    LLVM::StoreOp::create(*this, value, pointer);
  }
  void update(LLVM::AtomicBinOp how, Value pointer, Value value) {
    LLVM::AtomicRMWOp::create(*this, how, pointer, value,
                              LLVM::AtomicOrdering::monotonic, "device");
  }
  void accumulate(Value pointer, Value value) {
    update(LLVM::AtomicBinOp::add, pointer, value);
  }

  void when(Value condition, function_ref<void()> build) {
    InsertionGuard guard(*this);
    setInsertionPointToStart(scf::IfOp::create(*this, condition).thenBlock());
    build();
  }
  /// `build` may change the carried values, whose last state is returned.
  Wides sweep(Wide begin, Wide end, uint64_t step, Wides carried,
              function_ref<void(Wide, Wides &)> build) {
    auto unwrap = [&] {
      return llvm::map_to_vector(carried, std::mem_fn(&Wide::value));
    };
    auto bind = [&](ValueRange values) {
      for (auto [wide, value] : llvm::zip_equal(carried, values))
        wide.value = value;
    };
    auto loop = scf::ForOp::create(
        *this, begin.value, end.value, number(step).value, unwrap(),
        [&](OpBuilder &, Location, Value index, ValueRange values) {
          bind(values);
          build({this, index}, carried);
          scf::YieldOp::create(*this, unwrap());
        });
    bind(loop.getResults());
    return carried;
  }

  Value state;
};
} // namespace

//===----------------------------------------------------------------------===//
// The histogram
//===----------------------------------------------------------------------===//

constexpr uint64_t signBit = 1U << 31, infinityBits = 0x7F800000;
constexpr uint64_t mantissaBits = 23, exponentBias = 127;

/// Visits the bits of this thread's share of the floats.
static Wides sweepFloats(Kernel &k, int64_t blocks, Wides carried,
                         function_ref<void(Wide, Wides &)> visit) {
  std::pair<Value, Wide> data = k.getData();
  return k.sweep(k.block() * blockThreads + k.thread(), data.second,
                 blocks * blockThreads, std::move(carried),
                 [&](Wide index, Wides &values) {
                   visit(k.readWord(k.at(data.first, index * 4)), values);
                 });
}

static void emitExtremes(Kernel &k, int64_t blocks) {
  Wide zero = k.number(0);
  Wides extremes =
      sweepFloats(k, blocks, {zero, zero}, [&](Wide bits, Wides &largest) {
        // Of another sign, or not finite, they are above any finite magnitude.
        for (auto [sign, extreme] : llvm::enumerate(largest)) {
          Wide magnitude = bits - sign * signBit;
          extreme =
              extreme.max(k.choose(magnitude < infinityBits, magnitude, zero));
        }
      });
  for (auto [sign, extreme] : llvm::enumerate(extremes)) {
    for (int64_t mask = 1; mask < warpLanes; mask *= 2)
      extreme = extreme.max(k.widen(k.shuffleXor(k.narrow(extreme), mask)));
    k.when((k.thread() & (warpLanes - 1)).is(0), [&, sign = sign] {
      k.update(LLVM::AtomicBinOp::umax,
               k.field(offsetof(HistogramState, high) + 4 * sign),
               k.narrow(extremes[sign]));
    });
  }
}

/// Each block counts in shared memory, in the order of the state's counters.
static void emitCounts(Kernel &k, int64_t blocks) {
  constexpr uint64_t zeroSlot = 2 * Histogram::numBins, slots = zeroSlot + 2;
  Value table = k.allocateShared(4 * slots);
  auto forEachSlot = [&](function_ref<void(Wide)> visit) {
    k.sweep(k.thread(), k.number(slots), blockThreads, {},
            [&](Wide slot, Wides &) { visit(slot); });
  };
  forEachSlot([&](Wide slot) { k.write(k.at(table, slot * 4), k.getInt(0)); });
  k.barrier();

  // One over the width of a bin, as Histogram::getExponent has it.
  Wide exponent =
      k.readWord(k.field(offsetof(HistogramState, high)))
          .max(k.readWord(k.field(offsetof(HistogramState, low)))) >>
      mantissaBits;
  Wide inverse =
      (k.number(2 * exponentBias + Histogram::binBits - 1) - exponent)
          .min(exponentBias - Histogram::minExponent);
  auto toFloat = [&](Wide bits) {
    return arith::BitcastOp::create(k, k.getF32Type(), k.narrow(bits));
  };
  Value scale = toFloat(inverse << mantissaBits);

  // A Relu's zeros would all contend for one counter, so each thread has its
  // own.
  Wides zeros =
      sweepFloats(k, blocks, {k.number(0)}, [&](Wide bits, Wides &own) {
        Wide magnitude = bits & (signBit - 1);
        Value isZero = magnitude.is(0);
        own[0] = own[0] + k.choose(isZero, k.number(1), k.number(0));
        k.when(k.negate(isZero), [&] {
          Value scaled = arith::MulFOp::create(k, toFloat(magnitude), scale);
          Wide bin =
              k.widen(arith::FPToUIOp::create(k, k.getI32Type(), scaled));
          Wide slot = k.choose(magnitude < infinityBits,
                               bin + (bits >> 31) * Histogram::numBins,
                               k.number(zeroSlot + 1));
          k.accumulate(k.at(table, slot * 4), k.getInt(1));
        });
      });
  k.accumulate(k.at(table, k.number(4 * zeroSlot)), k.narrow(zeros[0]));
  k.barrier();

  forEachSlot([&](Wide slot) {
    Wide count = k.readWord(k.at(table, slot * 4));
    k.when(k.negate(count.is(0)), [&] {
      k.accumulate(k.at(k.field(offsetof(HistogramState, positive)), slot * 8),
                   count.value);
    });
  });
}

OwningOpRef<ModuleOp>
cuda::buildHistogramProgram(MLIRContext *context,
                            const Architecture &architecture) {
  // As many tables as fit into a multiprocessor's shared memory.
  int64_t blocks = 4 * architecture.multiprocessors;
  StateProgram builder(context, sizeof(HistogramState));
  builder.launch<Kernel>("extremes", 4 * blocks,
                         [&](Kernel &k) { emitExtremes(k, 4 * blocks); });
  builder.launch<Kernel>("histogram", blocks,
                         [&](Kernel &k) { emitCounts(k, blocks); });
  return builder.finish();
}

//===----------------------------------------------------------------------===//
// The entropy search
//===----------------------------------------------------------------------===//

static_assert(EntropyState::levels == blockThreads);

/// log2 with 57 bits after the point, of which 48 are right; 0 for 0. Squaring
/// the mantissa shifts the logarithm by one bit.
static Wide emitLog(Kernel &k, Wide x) {
  constexpr uint64_t point = 57, found = 48;
  x = x.max(1);
  Wide spare = k.widen(k.instruction("clz.b64", k.getI32Type(), x.value));
  Wides parts =
      k.sweep(k.number(0), k.number(found), 1,
              {x << spare, k.number(63) - spare}, [&](Wide, Wides &part) {
                Wide square = part[0].timesHigh(part[0]), bit = square >> 63;
                part = {square << (k.number(1) - bit), part[1] * 2 + bit};
              });
  return parts[1] << (point - found);
}

/// As on the host, the first bin counts as the second does.
static Wide readCount(Kernel &k, Wide bin) {
  return k.read(k.at(k.getData().first, bin.max(1) * 8));
}

static void emitLogarithms(Kernel &k, size_t bins) {
  Wide bin = k.block() * blockThreads + k.thread();
  k.when(bin < bins, [&] {
    Wide count = readCount(k, bin);
    k.accumulate(k.field(offsetof(EntropyState, total)), count.value);
    k.write(k.at(k.field(offsetof(EntropyState, logarithms)), bin * 8),
            emitLog(k, count).value);
  });
}

/// A block for each candidate and a thread for each of its levels. The formula
/// is that of `numerics::searchEntropy`.
static void emitDivergences(Kernel &k) {
  constexpr uint64_t levels = EntropyState::levels;
  Wide zero = k.number(0), used = k.block() + levels;
  Value sum = k.allocateShared(16), kept = k.at(sum, k.number(8));
  k.when(k.thread() < 2,
         [&] { k.write(k.at(sum, k.thread() * 8), zero.value); });
  k.barrier();

  Wide total = k.read(k.field(offsetof(EntropyState, total)));
  Wide share = k.number(uint64_t{1} << 63) / total.max(1);
  auto weigh = [&](Wide count, Wide log) {
    return (count * share).timesHigh(log);
  };
  auto getOwn = [&](Wide bin) {
    return weigh(
        readCount(k, bin),
        k.read(k.at(k.field(offsetof(EntropyState, logarithms)), bin * 8)));
  };
  auto getStart = [&](Wide level) {
    return (level * used + (levels - 1)) / levels;
  };

  Wides sums = k.sweep(getStart(k.thread()), getStart(k.thread() + 1), 1,
                       {zero, zero, zero}, [&](Wide bin, Wides &own) {
                         Wide count = readCount(k, bin);
                         own = {own[0] + count, own[1] + count.min(1),
                                own[2] + getOwn(bin)};
                       });
  Wide density = emitLog(k, sums[0]) - emitLog(k, sums[1]);
  k.accumulate(sum, (sums[2] - weigh(sums[0], density)).value);
  k.accumulate(kept, sums[0].value);
  k.barrier();

  k.when(k.thread().is(levels - 1), [&] {
    Wide clipped = total - k.read(kept), last = readCount(k, used - 1);
    Wide divergence =
        k.read(sum) - getOwn(used - 1) +
        weigh(last + clipped, emitLog(k, last + clipped)) -
        weigh(clipped, density) -
        weigh(total, emitLog(k, total) - emitLog(k, k.read(kept)));
    Wide refused = k.number(EntropyState::refused);
    divergence = k.choose(total < clipped * numerics::entropyClipsOneIn,
                          refused, divergence);
    divergence =
        k.choose(k.both(zero < clipped, last.is(0)), refused, divergence);
    k.write(k.at(k.field(offsetof(EntropyState, divergences)), k.block() * 8),
            divergence.value);
  });
}

OwningOpRef<ModuleOp> cuda::buildEntropyProgram(MLIRContext *context,
                                                size_t bins) {
  StateProgram builder(context, sizeof(EntropyState));
  builder.launch<Kernel>("logarithms", llvm::divideCeil(bins, blockThreads),
                         [&](Kernel &k) { emitLogarithms(k, bins); });
  builder.launch<Kernel>("divergences", bins - EntropyState::levels + 1,
                         emitDivergences);
  return builder.finish();
}
