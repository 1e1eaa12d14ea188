// Epilogues, and the scalar ops that need instructions of their own.

#include "Epilogue.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "qfuse/Kernel/IR/Ops.h"

#include <bit>
#include <numbers>

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;

int64_t Operands::getRows() const {
  return llvm::product_of(outputs.front().shape) / outputs.front().shape[axis];
}

int64_t Operands::getColumns() const {
  int64_t columns = 0;
  for (const View &output : outputs)
    columns = std::max(columns, output.padded[axis]);
  return columns;
}

int64_t Operands::getChunkColumns() const {
  int64_t columns = 0;
  for (const View &output : outputs)
    columns = std::max(columns, chunkBytes / output.getElementBytes());
  return columns;
}

/// Around 1.5 * 2^23 the floats are the integers, so adding to that float and
/// adding to its bits are the same.
constexpr float pivot = 3 * maxSmallInteger;
constexpr int32_t pivotBits = std::bit_cast<int32_t>(pivot);

static Value emitSmallToFloat(Emitter &emitter, Int integer) {
  Value shifted =
      arith::BitcastOp::create(emitter, emitter.getF32Type(),
                               (integer + pivotBits).materialize(emitter));
  return arith::SubFOp::create(emitter, shifted, emitter.getFloat(pivot));
}

/// Rounds half to even. What is too large stays too large.
static Int emitRoundSmall(Emitter &emitter, Value real) {
  Value shifted = arith::AddFOp::create(emitter, real, emitter.getFloat(pivot));
  return Int(emitter,
             arith::BitcastOp::create(emitter, emitter.getI32Type(), shifted)) -
         pivotBits;
}

static bool hasShortCodes(Value tensor) {
  Grid grid = Grid::of(tensor);
  return grid && grid.getStorage().bits <= 16;
}

/// Whether a scalar of an epilogue is a code of up to 16 bits, or a constant of
/// that size.
static bool isCode(Value scalar) {
  if (auto round = scalar.getDefiningOp<kernel::RoundOp>())
    return llvm::isInt<17>(round.getMin()) && llvm::isInt<17>(round.getMax());
  if (APInt constant; matchPattern(scalar, m_ConstantInt(&constant)))
    return constant.isSignedIntN(17);
  auto argument = dyn_cast<BlockArgument>(scalar);
  auto kernel = dyn_cast<kernel::KernelOpInterface>(
      scalar.getParentBlock()->getParentOp());
  if (!argument || !kernel)
    return false;
  size_t fromEnd =
      argument.getOwner()->getNumArguments() - argument.getArgNumber();
  return fromEnd <= kernel.getExtraInputs().size() &&
         hasShortCodes(kernel.getExtraInputs().take_back(fromEnd).front());
}

static bool isSmall(Value scalar, bool isSumSmall) {
  if (!scalar.getType().isInteger(32))
    return false;
  if (auto difference = scalar.getDefiningOp<arith::SubIOp>())
    return llvm::all_of(difference->getOperands(), isCode);
  auto argument = dyn_cast<BlockArgument>(scalar);
  return isCode(scalar) ||
         (isSumSmall && argument && argument.getArgNumber() == 0);
}

/// Limits the float before converting it, which keeps adding the zero point
/// from overflowing. A limit that the saturating store applies is left out.
static Value emitRound(Emitter &emitter, kernel::RoundOp round, Value input,
                       Int zeroPoint) {
  std::optional<int64_t> known = zeroPoint.getConstant();
  // Later cards round and pack in one instruction, if nothing comes between.
  bool adds = isCode(round) && (emitter.convertsSlowly || known != 0);
  bool skipLow = !adds && known && *known >= 0,
       skipHigh = adds || (known && *known <= 0);
  for (OpOperand &use : round->getUses()) {
    if (!isa<kernel::YieldOp>(use.getOwner())) {
      skipLow = skipHigh = false;
      break;
    }
    numerics::Storage storage = kernel::getStorage(
        round->getParentOp()->getResult(use.getOperandNumber()).getType());
    skipLow &= storage.bits == 8 && round.getMin() == storage.getMin();
    skipHigh &= storage.bits == 8 && round.getMax() == storage.getMax();
  }
  auto getLimit = [&](int64_t code) -> Value {
    if (known)
      return emitter.getFloat(code - *known);
    return arith::SIToFPOp::create(emitter, emitter.getF32Type(),
                                   (code - zeroPoint).materialize(emitter));
  };
  if (!skipLow)
    input = arith::MaxNumFOp::create(emitter, input, getLimit(round.getMin()));
  if (!skipHigh)
    input = arith::MinNumFOp::create(emitter, input, getLimit(round.getMax()));
  Int steps =
      adds ? emitRoundSmall(emitter, input)
           : Int(emitter, emitter.instruction("cvt.rni.s32.f32",
                                              emitter.getI32Type(), input));
  return (steps + zeroPoint).materialize(emitter);
}

Value cuda::emitExp(Emitter &emitter, Value x) {
  Value exponent = arith::MulFOp::create(
      emitter, x, emitter.getFloat(std::numbers::log2e_v<float>));
  return emitter.instruction("ex2.approx.ftz.f32", emitter.getF32Type(),
                             exponent);
}

Value cuda::emitDequantize(Emitter &emitter, Int code, Grid grid) {
  Int steps = code - grid.getChannel().zeroPoint;
  Value real = emitter.convertsSlowly && grid.getStorage().bits <= 16
                   ? emitSmallToFloat(emitter, steps)
                   : arith::SIToFPOp::create(emitter, emitter.getF32Type(),
                                             steps.materialize(emitter))
                         .getResult();
  return arith::MulFOp::create(emitter, real,
                               emitter.getFloat(grid.getChannel().scale));
}

/// Whether `op` is `1 / (exp(x) + y)`, which is approximate anyway.
static bool isLogisticQuotient(Operation *op) {
  return matchPattern(
      op, m_Op<arith::DivFOp>(
              m_OneFloat(),
              m_Op<arith::AddFOp>(m_Op<math::ExpOp>(), matchers::m_Any())));
}

/// A norm is approximate too, and so is a sum of FP8 products. Behind those, a
/// product stands in for a division by a constant. Returns its factor.
static std::optional<float> findReciprocal(Operation *op) {
  APFloat divisor(0.0F);
  if ((!isa<kernel::NormalizeOp>(op->getParentOp()) &&
       !kernel::getFloat8Type(op->getParentOp(), 0)) ||
      !matchPattern(op, m_Op<arith::DivFOp>(matchers::m_Any(),
                                            m_ConstantFloat(&divisor))))
    return std::nullopt;
  float factor = 1 / divisor.convertToFloat();
  return std::isnormal(factor) ? std::optional(factor) : std::nullopt;
}

/// Whether the result of `round` goes only to outputs of its format.
static bool isRoundedByStores(kernel::RoundFloat8Op round,
                              const Operands &operands) {
  return !operands.outputs.empty() &&
         llvm::all_of(round->getUses(), [&](OpOperand &use) {
           return isa<kernel::YieldOp>(use.getOwner()) &&
                  llvm::all_of(operands.outputs, [&](const Output &output) {
                    return output.result != use.getOperandNumber() ||
                           output.element == round.getFormat();
                  });
         });
}

/// The value of `op`, or null if a copy of it will do.
static Value emitSpecial(Emitter &emitter, Operation *op,
                         const IRMapping &mapping, const Operands &operands) {
  auto getOperand = [&](unsigned i) {
    return mapping.lookup(op->getOperand(i));
  };
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return emitter.getConstant(constant.getValue());
  if (auto round = dyn_cast<kernel::RoundOp>(op))
    return emitRound(emitter, round, getOperand(0), {emitter, getOperand(1)});
  if (auto round = dyn_cast<kernel::RoundFloat8Op>(op))
    return isRoundedByStores(round, operands)
               ? getOperand(0)
               : kernel::RoundFloat8Op::expand(emitter, getOperand(0),
                                               round.getFormat());
  if (isa<arith::SIToFPOp>(op) && emitter.convertsSlowly &&
      isSmall(op->getOperand(0), operands.isSumSmall))
    return emitSmallToFloat(emitter, {emitter, getOperand(0)});
  if (isa<math::ExpOp>(op))
    return emitExp(emitter, getOperand(0));
  if (isa<math::Exp2Op>(op))
    return emitter.instruction("ex2.approx.ftz.f32", emitter.getF32Type(),
                               getOperand(0));
  if (std::optional<float> factor = findReciprocal(op))
    return arith::MulFOp::create(emitter, getOperand(0),
                                 emitter.getFloat(*factor));
  if (isLogisticQuotient(op))
    return emitter.instruction("rcp.approx.ftz.f32", emitter.getF32Type(),
                               getOperand(1));
  return {};
}

Values
cuda::emitScalars(Emitter &emitter, Block &body, IRMapping &scalars,
                  function_ref<Value(kernel::ReadOp, ArrayRef<Value>)> read,
                  const Operands &operands) {
  auto lookUp = [&](ValueRange values) -> Values {
    return llvm::map_to_vector(
        values, [&](Value value) { return scalars.lookup(value); });
  };
  for (Operation &op : body.without_terminator()) {
    if (auto loop = dyn_cast<scf::ForOp>(op))
      scalars.map(loop.getResults(),
                  emitter.loop(*getConstantIntValue(loop.getUpperBound()),
                               lookUp(loop.getInitArgs()),
                               [&](Int index, const Values &carried) {
                                 scalars.map(loop.getInductionVar(),
                                             index.materialize(emitter));
                                 scalars.map(loop.getRegionIterArgs(), carried);
                                 return emitScalars(emitter, *loop.getBody(),
                                                    scalars, read);
                               }));
    else if (auto element = dyn_cast<kernel::ReadOp>(op))
      scalars.map(element.getResult(),
                  read(element, lookUp(element.getIndices())));
    else if (Value value = emitSpecial(emitter, &op, scalars, operands))
      scalars.map(op.getResult(0), value);
    else
      emitter.clone(op, scalars)->setLoc(emitter.getLoc());
  }
  return lookUp(body.getTerminator()->getOperands());
}

Epilogue::Epilogue(Emitter &emitter, const Operands &operands, int64_t columns)
    : emitter(emitter), operands(operands) {
  for (const View &extra : operands.extras) {
    extras.emplace_back();
    if (extra.buffer)
      extras.back().emplace(emitter, extra, operands.axis, columns);
  }
  for (const View &output : operands.outputs)
    if (output.buffer)
      outputs.emplace_back(emitter, output, operands.axis, columns);
}

Values Epilogue::evaluate(ArrayRef<Value> arguments) {
  if (!operands.epilogue)
    return Values(arguments);
  IRMapping mapping;
  mapping.map(operands.epilogue->getArguments(), arguments);
  return emitScalars(emitter, *operands.epilogue, mapping, {}, operands);
}

int64_t Epilogue::countWords(int64_t width) const {
  int64_t words = 0;
  for (const View &extra : operands.extras) {
    if (!extra.buffer)
      continue;
    int64_t perWord =
        extra.getElementBytes() > 1
            ? 1
            : extra.getAccessWidth(operands.axis, std::min<int64_t>(width, 4));
    words += extra.strides[operands.axis] == 0 ? 1 : width / perWord;
  }
  return words;
}

Epilogue::Run Epilogue::begin(Int row, Int column, int64_t width,
                              Value condition) {
  Run run{row, column, condition, width, SmallVector<Values>(extras.size())};
  for (auto [index, extra] : llvm::enumerate(extras)) {
    if (!extra)
      continue;
    Int offset = extra->getRowOffset(row);
    Values &values = loaded[{index, offset.materialize(emitter),
                             column.materialize(emitter)}];
    if (values.empty())
      values = extra->fetch(offset, column, width);
    run.extras[index] = values;
  }
  return run;
}

SmallVector<Values> Epilogue::compute(const Run &run, ArrayRef<Value> reduced) {
  SmallVector<Values> elements = run.extras, results;
  for (auto [extra, values] : llvm::zip_equal(extras, elements))
    if (extra)
      values = extra->unpack(values, run.width);
  for (int64_t i : llvm::seq(run.width)) {
    Values arguments;
    if (!reduced.empty())
      arguments.push_back(reduced[i]);
    for (const Values &values : elements)
      arguments.push_back(values[i]);
    Values yielded = evaluate(arguments);
    results.resize(yielded.size());
    for (auto [values, value] : llvm::zip_equal(results, yielded))
      values.push_back(value);
  }
  return results;
}

void Epilogue::finish(const Run &run, ArrayRef<Value> reduced) {
  SmallVector<Values> results = compute(run, reduced);
  for (auto [output, place] : llvm::zip_equal(outputs, operands.outputs))
    output.store(output.getRowOffset(run.row), run.column,
                 results[place.result], run.condition);
}
