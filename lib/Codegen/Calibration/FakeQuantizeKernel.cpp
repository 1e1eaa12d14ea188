// The arithmetic of Numerics/FakeQuantize.cpp, with each warp on adjacent
// floats.

#include "qfuse/Codegen/FakeQuantizeKernel.h"

#include "Codegen/StateProgram.h"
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
        mask(addParameter(state)), size(addNumber(state)),
        channels(addNumber(state)), inner(addNumber(state)) {}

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

  Value input, gradient, result, scales, zeroPoints, gridGradients, mask;
  Int size, channels, inner;
};
} // namespace

/// A warp that is all in one channel adds once.
void FakeQuantizeKernel::addToGrid(Int channel, ArrayRef<Value> parts) {
  Value differs = getInt(0);
  Values totals(parts);
  for (int64_t bit = 1; bit < warpLanes; bit *= 2) {
    Int other(*this, shuffleXor(channel.materialize(*this), bit));
    Int theirs(*this, shuffleXor(differs, bit));
    differs =
        (Int(*this, differs) | theirs | (channel ^ other)).materialize(*this);
    for (Value &total : totals)
      total = apply<arith::AddFOp>(total, shuffleXor(total, bit));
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
    own.outer = variant.isBackward ? read(gradient, index) : Value();
    if (variant.isBackward && variant.hasMask) {
      own.x = load(advance(mask, index), getI8Type(), 1).front();
      continue;
    }
    if (variant.isPerChannel)
      own.channel = {*this, apply<arith::RemUIOp>(
                                apply<arith::DivUIOp>(index.materialize(*this),
                                                      inner.materialize(*this)),
                                channels.materialize(*this))};
    own.x = read(input, index);
    own.scale = read(scales, own.channel);
    own.zeroPoint = read(zeroPoints, own.channel);
  }

  Value zero = getFloat(0),
        floor = getFloat(variant.isRectified ? 0 : -INFINITY);
  if (variant.isBackward && variant.hasMask) {
    for (const Element &own : elements) {
      Value passes = apply<arith::TruncIOp>(Type(getI1Type()), own.x);
      store(locate(result, own.index), select(passes, own.outer, zero),
            own.exists);
    }
    return;
  }

  Values sums(2, zero);
  for (auto [index, channel, exists, x, outer, scale, zeroPoint] : elements) {
    Value steps = apply<arith::DivFOp>(limit(Predicate::OLT, x, floor), scale);
    Value rounded = instruction("cvt.rni.f32.f32", getF32Type(), steps);
    Value kept = limit(Predicate::OLT, rounded,
                       apply<arith::SubFOp>(getFloat(variant.min), zeroPoint));
    kept = limit(Predicate::OGT, kept,
                 apply<arith::SubFOp>(getFloat(variant.max), zeroPoint));
    Value isInside = apply<arith::CmpFOp>(Predicate::OEQ, kept, rounded);
    Value passes =
        both(isInside, apply<arith::CmpFOp>(Predicate::OGT, x, floor));
    if (variant.hasMask)
      store(advance(mask, index), select(passes, getInt(1), getInt(0)), exists,
            /*bytes=*/1);
    if (!variant.isBackward) {
      store(locate(result, index), apply<arith::MulFOp>(kept, scale), exists);
      continue;
    }

    store(locate(result, index), select(passes, outer, zero), exists);
    Value slopes[] = {apply<arith::SubFOp>(kept, select(isInside, steps, zero)),
                      select(isInside, zero, apply<arith::NegFOp>(scale))};
    for (auto [sum, slope] : llvm::zip_equal(sums, slopes))
      sum = apply<arith::AddFOp>(
          sum, select(exists, apply<arith::MulFOp>(outer, slope), zero));
    if (variant.isPerChannel)
      addToGrid(channel, std::exchange(sums, Values(2, zero)));
  }
  if (variant.isBackward && !variant.isPerChannel)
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
