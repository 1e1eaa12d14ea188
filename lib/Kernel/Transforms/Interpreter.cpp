// Each op becomes a closure over numbered registers. MLIR's folders would keep
// an attribute for every value that ever occurs.

#include "Interpreter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Kernel/IR/Ops.h"
#include "llvm/ADT/StringMap.h"

#include <cmath>

using namespace mlir;
using namespace qfuse::kernel;

Scalar Table::read(ArrayRef<int64_t> index) const {
  int64_t offset = 0;
  for (auto [extent, at] :
       llvm::zip_equal(shape, index.take_back(shape.size())))
    offset = offset * extent + (extent == 1 ? 0 : at);
  return elements[offset];
}

/// Ops from floats to a float. Unused operands repeat the last.
using RealFunction = float (*)(float, float, float);
static RealFunction findRealFunction(StringRef name) {
  using F = float;
  static const llvm::StringMap<RealFunction> functions = {
      {"arith.addf", [](F a, F b, F) { return a + b; }},
      {"arith.divf", [](F a, F b, F) { return a / b; }},
      {"arith.maxnumf", [](F a, F b, F) { return std::fmax(a, b); }},
      {"arith.minnumf", [](F a, F b, F) { return std::fmin(a, b); }},
      {"arith.mulf", [](F a, F b, F) { return a * b; }},
      {"arith.negf", [](F a, F, F) { return -a; }},
      {"arith.subf", [](F a, F b, F) { return a - b; }},
      {"math.absf", [](F a, F, F) { return std::abs(a); }},
      {"math.atan", [](F a, F, F) { return std::atan(a); }},
      {"math.ceil", [](F a, F, F) { return std::ceil(a); }},
      {"math.copysign", [](F a, F b, F) { return std::copysign(a, b); }},
      {"math.cos", [](F a, F, F) { return std::cos(a); }},
      {"math.erf", [](F a, F, F) { return std::erf(a); }},
      {"math.exp", [](F a, F, F) { return std::exp(a); }},
      {"math.floor", [](F a, F, F) { return std::floor(a); }},
      {"math.fma", [](F a, F b, F c) { return std::fma(a, b, c); }},
      {"math.log", [](F a, F, F) { return std::log(a); }},
      {"math.powf", [](F a, F b, F) { return std::pow(a, b); }},
      {"math.roundeven", [](F a, F, F) { return std::nearbyint(a); }},
      {"math.sin", [](F a, F, F) { return std::sin(a); }},
      {"math.sqrt", [](F a, F, F) { return std::sqrt(a); }},
      {"math.tanh", [](F a, F, F) { return std::tanh(a); }},
  };
  return functions.lookup(name);
}

/// Ops that take integers, in the width of their first operand. The result is
/// cut to its own width later.
using WholeFunction = Scalar (*)(const APInt &, const APInt &);
static WholeFunction findWholeFunction(StringRef name) {
  using I = const APInt &;
  static const llvm::StringMap<WholeFunction> functions = {
      {"arith.addi", [](I a, I b) { return (a + b).getSExtValue(); }},
      {"arith.andi", [](I a, I b) { return (a & b).getSExtValue(); }},
      {"arith.divsi", [](I a, I b) { return a.sdiv(b).getSExtValue(); }},
      {"arith.divui", [](I a, I b) { return a.udiv(b).getSExtValue(); }},
      {"arith.extsi", [](I a, I) { return a.getSExtValue(); }},
      {"arith.extui", [](I a, I) -> Scalar { return a.getZExtValue(); }},
      {"arith.maxsi",
       [](I a, I b) { return (a.sgt(b) ? a : b).getSExtValue(); }},
      {"arith.minsi",
       [](I a, I b) { return (a.slt(b) ? a : b).getSExtValue(); }},
      {"arith.muli", [](I a, I b) { return (a * b).getSExtValue(); }},
      {"arith.ori", [](I a, I b) { return (a | b).getSExtValue(); }},
      {"arith.remui", [](I a, I b) { return a.urem(b).getSExtValue(); }},
      {"arith.shli", [](I a, I b) { return a.shl(b).getSExtValue(); }},
      {"arith.shrsi", [](I a, I b) { return a.ashr(b).getSExtValue(); }},
      {"arith.shrui", [](I a, I b) { return a.lshr(b).getSExtValue(); }},
      {"arith.sitofp", [](I a, I) { return toScalar(a.getSExtValue()); }},
      {"arith.subi", [](I a, I b) { return (a - b).getSExtValue(); }},
      {"arith.trunci", [](I a, I) { return a.getSExtValue(); }},
      {"arith.uitofp", [](I a, I) { return toScalar(a.getZExtValue()); }},
      {"arith.xori", [](I a, I b) { return (a ^ b).getSExtValue(); }},
  };
  return functions.lookup(name);
}

/// As a GPU does: the nearest value in range, and 0 for a NaN.
static Scalar toInteger(float real, unsigned bits, bool isSigned) {
  llvm::APSInt whole(bits, !isSigned);
  bool isExact = false;
  APFloat(real).convertToInteger(whole, APFloat::rmTowardZero, &isExact);
  return whole.getSExtValue();
}

SmallVector<size_t> Interpreter::getRegisters(ValueRange values) {
  return llvm::map_to_vector(values,
                             [&](Value value) { return getRegister(value); });
}

static void copy(Scalar *registers, ArrayRef<size_t> from,
                 ArrayRef<size_t> to) {
  auto values = llvm::map_to_vector(
      from, [&](size_t number) { return registers[number]; });
  for (auto [number, value] : llvm::zip_equal(to, values))
    registers[number] = value;
}

Interpreter::Step Interpreter::translate(Operation *op, double trips) {
  SmallVector<size_t> in = getRegisters(op->getOperands());
  size_t out = getRegister(op->getResult(0));
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    int64_t count = *getConstantIntValue(loop.getUpperBound());
    std::optional body = translate(*loop.getBody(), trips * count);
    if (!body)
      return {};
    return [=, index = getRegister(loop.getInductionVar()),
            carried = getRegisters(loop.getRegionIterArgs()),
            next = getRegisters(loop.getYieldedValues()),
            results = getRegisters(loop.getResults())](Scalar *r) {
      copy(r, ArrayRef(in).drop_front(3), carried);
      for (r[index] = 0; r[index] < count; ++r[index]) {
        for (const Step &step : *body)
          step(r);
        copy(r, next, carried);
      }
      copy(r, carried, results);
    };
  }
  if (auto read = dyn_cast<ReadOp>(op))
    return [=, table = tables.lookup(read.getTensor())](Scalar *r) {
      r[out] = table->read(llvm::map_to_vector(
          ArrayRef(in).drop_front(), [&](size_t number) { return r[number]; }));
    };
  if (APInt whole; matchPattern(op, m_ConstantInt(&whole)))
    return [=](Scalar *r) { r[out] = whole.getSExtValue(); };
  if (APFloat real(0.F); matchPattern(op, m_ConstantFloat(&real)))
    return [out, value = toScalar(real.convertToFloat())](Scalar *r) {
      r[out] = value;
    };

  size_t a = in.front(), b = in[std::min<size_t>(1, in.size() - 1)],
         c = in.back();
  unsigned from = op->getOperand(0).getType().getIntOrFloatBitWidth(),
           to = op->getResult(0).getType().getIntOrFloatBitWidth();
  auto get = [from](Scalar value) { return APInt(from, value, true, true); };
  if (RealFunction function = findRealFunction(op->getName().getStringRef()))
    return [=](Scalar *r) {
      r[out] = toScalar(function(toFloat(r[a]), toFloat(r[b]), toFloat(r[c])));
    };
  if (WholeFunction function = findWholeFunction(op->getName().getStringRef()))
    return [=](Scalar *r) {
      r[out] = llvm::SignExtend64(function(get(r[a]), get(r[b])), to);
    };
  if (isa<arith::SelectOp>(op))
    return [=](Scalar *r) { r[out] = r[a] ? r[b] : r[c]; };
  if (isa<arith::FPToSIOp, arith::FPToUIOp>(op))
    return [=, isSigned = isa<arith::FPToSIOp>(op)](Scalar *r) {
      r[out] = toInteger(toFloat(r[a]), to, isSigned);
    };
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return [=, how = compare.getPredicate()](Scalar *r) {
      r[out] = arith::applyCmpPredicate(how, get(r[a]), get(r[b]));
    };
  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    return [=, how = compare.getPredicate()](Scalar *r) {
      r[out] = arith::applyCmpPredicate(how, APFloat(toFloat(r[a])),
                                        APFloat(toFloat(r[b])));
    };
  if (auto round = dyn_cast<RoundOp>(op))
    return [=, low = round.getMin(), high = round.getMax()](Scalar *r) {
      r[out] = std::clamp<Scalar>(
          toInteger(std::nearbyint(toFloat(r[a])), 32, true) + r[b], low, high);
    };
  if (auto round = dyn_cast<RoundFloat8Op>(op)) {
    const llvm::fltSemantics &format =
        cast<FloatType>(round.getFormat()).getFloatSemantics();
    float largest = APFloat::getLargest(format).convertToFloat();
    return [=, type = round.getFormat()](Scalar *r) {
      r[out] =
          toScalar(roundTo(type, std::clamp(toFloat(r[a]), -largest, largest)));
    };
  }
  return {};
}

std::optional<std::vector<Interpreter::Step>>
Interpreter::translate(Block &block, double trips) {
  std::vector<Step> translated;
  for (Operation &op : block.without_terminator()) {
    steps += trips;
    if (!translated.emplace_back(translate(&op, trips)))
      return std::nullopt;
  }
  return translated;
}

std::optional<Interpreter> Interpreter::create(Block &body,
                                               ArrayRef<Table> tables) {
  Interpreter interpreter;
  interpreter.getRegisters(body.getArguments());
  for (auto [argument, table] :
       llvm::zip_equal(body.getArguments().take_back(tables.size()), tables))
    interpreter.tables[argument] = &table;
  std::optional program = interpreter.translate(body, 1);
  if (!program)
    return std::nullopt;
  interpreter.program = std::move(*program);
  interpreter.yielded =
      interpreter.getRegisters(body.getTerminator()->getOperands());
  interpreter.registers.resize(interpreter.numbers.size());
  return interpreter;
}

void Interpreter::run(ArrayRef<Scalar> arguments,
                      MutableArrayRef<Scalar> results) {
  llvm::copy(arguments, registers.begin());
  for (const Step &step : program)
    step(registers.data());
  for (auto [result, number] : llvm::zip_equal(results, yielded))
    result = registers[number];
}
