// Softmax and layer normalization.

#include "Codegen/Families.h"
#include "RowNorm.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

#include <cfloat>

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;

RowNorm::Team::Team(Emitter &emitter, const View &input, unsigned axis,
                    int64_t size, int64_t columns)
    : emitter(emitter), grid(Grid::of(input.element)),
      length(input.shape[axis]), size(size),
      passes(llvm::divideCeil(columns, size * width)),
      accessor(emitter, input, axis, passes * size * width),
      member(emitter.getThread() % size) {}

RowNorm::RowNorm(const Team &team, Int row)
    : team(team), emitter(team.emitter), row(row) {
  if (team.passes <= maxKeptPasses)
    kept = llvm::map_to_vector(llvm::seq(team.passes),
                               [&](int64_t pass) { return load(pass); });
}

Values RowNorm::load(Int pass) {
  if (!kept.empty())
    return kept[*pass.getConstant()];
  Values run = team.accessor.load(team.accessor.getRowOffset(row),
                                  getColumn(pass), width);
  if (!team.grid)
    return run;
  for (Value &element : run)
    element = emitDequantize(emitter, {emitter, element}, team.grid);
  return run;
}

Values RowNorm::forEachPass(Values carried,
                            function_ref<Values(Int, Values)> body) {
  if (kept.empty())
    return emitter.loop(team.passes, carried, body);
  for (int64_t pass : llvm::seq(team.passes))
    carried = body(pass, carried);
  return carried;
}

template <typename Op>
Value RowNorm::reduce(float neutral, function_ref<Value(Value)> map) {
  Value none = emitter.getFloat(neutral);
  Value total = forEachPass({none}, [&](Int pass, Values sofar) {
    bool isFull = (pass.getConstant().value_or(team.passes - 1) + 1) *
                      team.size * width <=
                  team.length;
    for (Values run = load(pass); auto [i, element] : llvm::enumerate(run)) {
      Value counts =
          isFull ? Value() : emitter.isBelow(getColumn(pass) + i, team.length);
      sofar[0] =
          apply<Op>(sofar[0], emitter.select(counts, map(element), none));
    }
    return sofar;
  })[0];
  for (int64_t mask = 1; mask < team.size; mask *= 2)
    total = apply<Op>(total, emitter.shuffleXor(total, mask));
  return total;
}

void RowNorm::emit(NormAttr norm, function_ref<void(Int, const Values &)> use) {
  bool isSoftmax = norm.isSoftmax(),
       isSafe = norm.getKind() == NormKind::SafeSoftmax;
  Value count = emitter.getFloat(team.length);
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

  forEachPass({}, [&](Int pass, const Values &) {
    Values run = load(pass);
    for (Value &element : run)
      element = apply<arith::MulFOp>(getNumerator(element), factor);
    use(getColumn(pass), run);
    return Values();
  });
}

int64_t cuda::emitNorm(Emitter &emitter, const Operands &operands,
                       const View &input, NormAttr norm) {
  int64_t rows = operands.getRows(),
          runs = llvm::divideCeil(input.shape[operands.axis], RowNorm::width);
  // Elements that are apart coalesce only across rows.
  int64_t teamSize =
      input.strides[operands.axis] != 1 && rows >= warpLanes
          ? 1
          : std::min<int64_t>(warpLanes, llvm::PowerOf2Ceil(runs));
  RowNorm::Team team(emitter, input, operands.axis, teamSize,
                     operands.getColumns());
  Int row = emitter.getBlockIndex() * (blockThreads / teamSize) +
            emitter.getThread() / teamSize;
  Value exists = emitter.isBelow(row, rows);
  row = min(row, rows - 1);
  Epilogue epilogue(emitter, operands, team.passes * teamSize * RowNorm::width);
  RowNorm(team, row).emit(norm, [&](Int column, const Values &run) {
    epilogue.finish(epilogue.begin(row, column, RowNorm::width, exists), run);
  });
  return llvm::divideCeil(rows, blockThreads / teamSize);
}
