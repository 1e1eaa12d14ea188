// Maxima and sums over windows, from 2x2 to a whole image.

#include "Codegen/Families.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "qfuse/Kernel/IR/Ops.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;

namespace {
/// A thread reduces one run of channels. A team of lanes shares a large window,
/// and combines its parts with shuffles.
class PoolKernel {
public:
  PoolKernel(Emitter &emitter, const Operands &operands, const View &input,
             const WindowAxes &windowAxes, Reduction reduction);
  int64_t emit();

private:
  Value getNeutral();
  Value combine(Value lhs, Value rhs);
  /// Folds this lane's tap of the given round into `partial`.
  void addTap(Int round, Values &partial);

  Emitter &emitter;
  const View &input;
  const WindowAxes &windowAxes;
  Reduction reduction;
  int64_t taps, teamSize;
  Sweep sweep;
  Accessor accessor;
  Int imageOffset;
  /// The coordinates of the window's first tap.
  std::array<Int, 2> origin;
};
} // namespace

/// Two teams a warp still read whole sectors.
static int64_t chooseTeamSize(int64_t taps) {
  return taps < 32 ? 1 : taps < 128 ? 8 : 16;
}

PoolKernel::PoolKernel(Emitter &emitter, const Operands &operands,
                       const View &input, const WindowAxes &windowAxes,
                       Reduction reduction)
    : emitter(emitter), input(input), windowAxes(windowAxes),
      reduction(reduction), taps(windowAxes[0].taps * windowAxes[1].taps),
      teamSize(chooseTeamSize(taps)),
      sweep(emitter, operands, chunkBytes / input.getElementBytes(), teamSize),
      accessor(emitter, input, operands.axis, sweep.columns) {
  Int rest = sweep.row;
  for (unsigned axis : {1, 0}) {
    const WindowAxis &along = windowAxes[axis];
    origin[axis] = rest % along.count * along.stride - along.padBefore;
    rest = rest / along.count;
  }
  imageOffset = input.shape[0] > 1 ? rest * input.strides[0] : 0;
}

Value PoolKernel::getNeutral() {
  bool isSum = reduction == Reduction::Sum;
  if (input.element.isF32())
    return emitter.getFloat(isSum ? 0 : -INFINITY);
  return emitter.getInt(isSum ? 0 : kernel::getStorage(input.element).getMin());
}

Value PoolKernel::combine(Value lhs, Value rhs) {
  bool isFloat = input.element.isF32();
  if (reduction == Reduction::Sum)
    return isFloat ? emitter.createOrFold<arith::AddFOp>(lhs, rhs)
                   : emitter.createOrFold<arith::AddIOp>(lhs, rhs);
  return isFloat ? emitter.createOrFold<arith::MaxNumFOp>(lhs, rhs)
                 : emitter.createOrFold<arith::MaxSIOp>(lhs, rhs);
}

void PoolKernel::addTap(Int round, Values &partial) {
  // A tap that does not exist reads the nearest that does. For a maximum over
  // an undilated window, that is one of the window's own and needs no mask.
  bool isMax = reduction == Reduction::Max;
  Value counts;
  Int tap = round * teamSize + sweep.member;
  std::optional<int64_t> known = round.getConstant();
  if (taps % teamSize != 0 && (!known || *known == taps / teamSize)) {
    counts = isMax ? Value() : emitter.isBelow(tap, taps);
    tap = min(tap, taps - 1);
  }
  Int offset = imageOffset;
  std::array<Int, 2> steps{tap / windowAxes[1].taps, tap % windowAxes[1].taps};
  for (auto [along, first, step] : llvm::zip_equal(windowAxes, origin, steps)) {
    Int index = first + step * along.dilation;
    if (along.isPadded()) {
      if (!isMax || along.dilation > 1)
        counts = emitter.both(counts, emitter.isBelow(index, along.extent));
      index = min(max(index, 0), along.extent - 1);
    }
    offset = offset + index * along.pitch;
  }

  Values run = accessor.load(offset, sweep.column, sweep.width);
  for (Value &element : run)
    element = emitter.select(counts, element, getNeutral());
  if (partial.empty()) {
    partial = run;
    return;
  }
  for (auto [sofar, element] : llvm::zip_equal(partial, run))
    sofar = combine(sofar, element);
}

int64_t PoolKernel::emit() {
  // Unrolling puts that many loads in flight at once.
  constexpr int64_t unroll = 5;
  int64_t rounds = llvm::divideCeil(taps, teamSize), done = 0;
  Values partial;
  if (int64_t trips = rounds / unroll; trips > 1) {
    partial = emitter.loop(trips, Values(sweep.width, getNeutral()),
                           [&](Int trip, Values carried) {
                             for (int64_t i : llvm::seq(unroll))
                               addTap(trip * unroll + i, carried);
                             return carried;
                           });
    done = trips * unroll;
  }
  for (int64_t round : llvm::seq(done, rounds))
    addTap(round, partial);

  for (int64_t mask = warpLanes / teamSize; mask < warpLanes; mask *= 2)
    for (Value &value : partial)
      value = combine(value, emitter.shuffleXor(value, mask));
  sweep.finish(partial);
  return sweep.blocks;
}

int64_t cuda::emitPool(Emitter &emitter, const Operands &operands,
                       const View &input, const WindowAxes &windowAxes,
                       Reduction reduction) {
  return PoolKernel(emitter, operands, input, windowAxes, reduction).emit();
}
