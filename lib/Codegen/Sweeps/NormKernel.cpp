// Softmax and layer normalization.

#include "Codegen/Families.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

#include <cfloat>

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;

namespace {
/// A team of adjacent lanes has one row, which it goes over three times: for
/// its largest or mean value, for a sum, and for the results. A short row stays
/// in registers.
class NormKernel {
public:
  NormKernel(Emitter &emitter, const Operands &operands, const View &input);
  int64_t emit(NormAttr norm);

private:
  static constexpr int64_t width = 4, maxKeptPasses = 8;

  template <typename Op>
  Value apply(Value lhs, Value rhs) {
    return Op::create(emitter, lhs, rhs);
  }
  Int getColumn(Int pass) const { return (pass * teamSize + member) * width; }
  Values load(Int pass);
  /// Folds `carried` over all passes.
  Values forEachPass(Values carried, function_ref<Values(Int, Values)> body);
  /// Combines `map` of each element of the row.
  template <typename Op>
  Value reduce(float neutral, function_ref<Value(Value)> map);

  Emitter &emitter;
  const Operands &operands;
  Grid grid;
  int64_t length, teamSize, passes;
  Accessor accessor;
  Int member, row;
  Value exists;
  SmallVector<Values> kept;
};
} // namespace

NormKernel::NormKernel(Emitter &emitter, const Operands &operands,
                       const View &input)
    : emitter(emitter), operands(operands), grid(Grid::of(input.element)),
      length(input.shape[operands.axis]),
      // Elements that are apart coalesce only across rows.
      teamSize(input.strides[operands.axis] != 1 &&
                       operands.getRows() >= warpLanes
                   ? 1
                   : std::min<int64_t>(
                         warpLanes,
                         llvm::PowerOf2Ceil(llvm::divideCeil(length, width)))),
      passes(llvm::divideCeil(operands.getColumns(), teamSize * width)),
      accessor(emitter, input, operands.axis, passes * teamSize * width),
      member(emitter.getThread() % teamSize),
      row(emitter.getBlockIndex() * (blockThreads / teamSize) +
          emitter.getThread() / teamSize),
      exists(emitter.isBelow(row, operands.getRows())) {
  row = min(row, operands.getRows() - 1);
  if (passes <= maxKeptPasses)
    kept = llvm::map_to_vector(llvm::seq(passes),
                               [&](int64_t pass) { return load(pass); });
}

Values NormKernel::load(Int pass) {
  if (!kept.empty())
    return kept[*pass.getConstant()];
  Values run =
      accessor.load(accessor.getRowOffset(row), getColumn(pass), width);
  if (!grid)
    return run;
  for (Value &element : run)
    element = emitDequantize(emitter, {emitter, element}, grid);
  return run;
}

Values NormKernel::forEachPass(Values carried,
                               function_ref<Values(Int, Values)> body) {
  if (kept.empty())
    return emitter.loop(passes, carried, body);
  for (int64_t pass : llvm::seq(passes))
    carried = body(pass, carried);
  return carried;
}

template <typename Op>
Value NormKernel::reduce(float neutral, function_ref<Value(Value)> map) {
  Value none = emitter.getFloat(neutral);
  Value total = forEachPass({none}, [&](Int pass, Values sofar) {
    bool isFull =
        (pass.getConstant().value_or(passes - 1) + 1) * teamSize * width <=
        length;
    for (Values run = load(pass); auto [i, element] : llvm::enumerate(run)) {
      Value counts =
          isFull ? Value() : emitter.isBelow(getColumn(pass) + i, length);
      sofar[0] =
          apply<Op>(sofar[0], emitter.select(counts, map(element), none));
    }
    return sofar;
  })[0];
  for (int64_t mask = 1; mask < teamSize; mask *= 2)
    total = apply<Op>(total, emitter.shuffleXor(total, mask));
  return total;
}

int64_t NormKernel::emit(NormAttr norm) {
  bool isSoftmax = norm.isSoftmax(),
       isSafe = norm.getKind() == NormKind::SafeSoftmax;
  Value count = emitter.getFloat(length);
  auto same = [](Value x) { return x; };
  Value centre;
  if (isSoftmax)
    centre = reduce<arith::MaxNumFOp>(isSafe ? -FLT_MAX : -INFINITY, same);
  else if (norm.getKind() == NormKind::Layer)
    centre = apply<arith::DivFOp>(reduce<arith::AddFOp>(0, same), count);
  // Common subexpressions are merged, so a kept row computes this once.
  auto getNumerator = [&](Value x) {
    Value distance = centre ? apply<arith::SubFOp>(x, centre) : x;
    return isSoftmax ? emitExp(emitter, distance) : distance;
  };
  Value sum = reduce<arith::AddFOp>(0, [&](Value x) {
    Value numerator = getNumerator(x);
    return isSoftmax ? numerator : apply<arith::MulFOp>(numerator, numerator);
  });
  // Only a row of minus infinities has a sum below 1.
  if (isSafe)
    sum = apply<arith::MaxNumFOp>(sum, emitter.getFloat(0.5));
  if (!isSoftmax)
    sum = apply<arith::AddFOp>(apply<arith::DivFOp>(sum, count),
                               emitter.getFloat(norm.getEpsilonValue()));
  Value factor =
      emitter.instruction(isSoftmax ? "rcp.approx.f32" : "rsqrt.approx.f32",
                          emitter.getF32Type(), sum);

  Epilogue epilogue(emitter, operands, passes * teamSize * width);
  forEachPass({}, [&](Int pass, const Values &) {
    Values run = load(pass);
    for (Value &element : run)
      element = apply<arith::MulFOp>(getNumerator(element), factor);
    epilogue.finish(epilogue.begin(row, getColumn(pass), width, exists), run);
    return Values();
  });
  return llvm::divideCeil(operands.getRows(), blockThreads / teamSize);
}

int64_t cuda::emitNorm(Emitter &emitter, const Operands &operands,
                       const View &input, NormAttr norm) {
  return NormKernel(emitter, operands, input).emit(norm);
}
