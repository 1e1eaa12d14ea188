// The arithmetic of Numerics/FakeQuantize.cpp, with each warp on adjacent
// floats.

#include "qfuse/Conversion/GPU/FakeQuantizeKernel.h"

#include "StateProgram.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;
using Predicate = arith::CmpFPredicate;

namespace {
class FakeQuantizeKernel : public Emitter {
public:
  explicit FakeQuantizeKernel(const View &state)
      : Emitter(UnknownLoc::get(state.element.getContext())),
        input(addParameter(state)), gradient(addParameter(state)),
        result(addParameter(state)), scales(addParameter(state)),
        zeroPoints(addParameter(state)), gridGradients(addParameter(state)),
        size(addNumber(state)), channels(addNumber(state)),
        inner(addNumber(state)) {}

  void emit(FakeQuantizeVariant variant);

private:
  template <typename Op>
  Value apply(auto... operands) {
    return Op::create(*this, operands...);
  }
  Int addNumber(const View &state) {
    return {*this,
            apply<LLVM::PtrToIntOp>(Type(getI32Type()), addParameter(state))};
  }
  Value locate(Value floats, Int index) {
    return LLVM::GEPOp::create(*this, floats.getType(), getF32Type(), floats,
                               ValueRange(index.materialize(*this)));
  }
  Value read(Value floats, Int index) {
    return load(locate(floats, index), getF32Type(), 1).front();
  }
  /// A NaN stays one.
  Value limit(Predicate isBeyond, Value x, Value bound) {
    return select(apply<arith::CmpFOp>(isBeyond, x, bound), bound, x);
  }
  void addToGrid(Int channel, ArrayRef<Value> parts);

  Value input, gradient, result, scales, zeroPoints, gridGradients;
  Int size, channels, inner;
};
} // namespace

/// A warp that is all in one channel adds once.
void FakeQuantizeKernel::addToGrid(Int channel, ArrayRef<Value> parts) {
  Value differs = getInt(0);
  Values totals(parts);
  for (int64_t mask = 1; mask < warpLanes; mask *= 2) {
    Int other(*this, shuffleXor(channel.materialize(*this), mask));
    Int theirs(*this, shuffleXor(differs, mask));
    differs =
        (Int(*this, differs) | theirs | (channel ^ other)).materialize(*this);
    for (Value &total : totals)
      total = apply<arith::AddFOp>(total, shuffleXor(total, mask));
  }
  Value isUniform = isBelow({*this, differs}, 1);
  Value adds =
      negate(both(isUniform, negate(isBelow(getThread() % warpLanes, 1))));
  for (auto [index, part] : llvm::enumerate(parts))
    addAtomically(locate(gridGradients, channel + channels * index),
                  select(isUniform, totals[index], part), adds);
}

void FakeQuantizeKernel::emit(FakeQuantizeVariant variant) {
  struct Element {
    Int index, channel;
    Value exists, x, outer, scale, zeroPoint;
  };
  // All loads come first, so that they are in flight together.
  SmallVector<Element> elements;
  for (int64_t done = 0; done < variant.blockElements; done += blockThreads) {
    Element &own = elements.emplace_back();
    own.index = getBlockIndex() * variant.blockElements + getThread() + done;
    own.exists = isBelow(own.index, size);
    Int index = min(own.index, size - 1);
    if (variant.isPerChannel)
      own.channel = {*this, apply<arith::RemUIOp>(
                                apply<arith::DivUIOp>(index.materialize(*this),
                                                      inner.materialize(*this)),
                                channels.materialize(*this))};
    own.x = read(input, index);
    own.outer = variant.isBackward ? read(gradient, index) : Value();
    own.scale = read(scales, own.channel);
    own.zeroPoint = read(zeroPoints, own.channel);
  }

  Value zero = getFloat(0),
        floor = getFloat(variant.isRectified ? 0 : -INFINITY);
  Values sums(2, zero);
  for (auto [index, channel, exists, x, outer, scale, zeroPoint] : elements) {
    Value steps = apply<arith::DivFOp>(limit(Predicate::OLT, x, floor), scale);
    Value rounded = instruction("cvt.rni.f32.f32", getF32Type(), steps);
    Value kept = limit(Predicate::OLT, rounded,
                       apply<arith::SubFOp>(getFloat(variant.min), zeroPoint));
    kept = limit(Predicate::OGT, kept,
                 apply<arith::SubFOp>(getFloat(variant.max), zeroPoint));
    if (!variant.isBackward) {
      store(locate(result, index), apply<arith::MulFOp>(kept, scale), exists);
      continue;
    }
    Value isInside = apply<arith::CmpFOp>(Predicate::OEQ, kept, rounded);
    Value passes =
        both(isInside, apply<arith::CmpFOp>(Predicate::OGT, x, floor));
    store(locate(result, index), select(passes, outer, zero), exists);
    if (!variant.hasGridGradients)
      continue;

    Value slopes[] = {apply<arith::SubFOp>(kept, select(isInside, steps, zero)),
                      select(isInside, zero, apply<arith::NegFOp>(scale))};
    for (auto [sum, slope] : llvm::zip_equal(sums, slopes))
      sum = apply<arith::AddFOp>(
          sum, select(exists, apply<arith::MulFOp>(outer, slope), zero));
    if (variant.isPerChannel)
      addToGrid(channel, std::exchange(sums, Values(2, zero)));
  }
  if (variant.hasGridGradients && !variant.isPerChannel)
    addToGrid(0, sums);
}

OwningOpRef<ModuleOp>
cuda::buildFakeQuantizeProgram(MLIRContext *context,
                               FakeQuantizeVariant variant) {
  StateProgram program(context, /*bytes=*/1);
  program.launch<FakeQuantizeKernel>(
      "fake_quantize", /*blocks=*/1,
      [&](FakeQuantizeKernel &kernel) { kernel.emit(variant); });
  return program.finish();
}
