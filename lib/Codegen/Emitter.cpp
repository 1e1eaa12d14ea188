// The ops behind index arithmetic, memory accesses and warp-wide instructions.

#include "Emitter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "qfuse/Kernel/IR/Ops.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace qfuse::cuda {

constexpr unsigned globalSpace = 1, sharedSpace = 3;

StringRef getFloat8Name(Type element) {
  return isa<Float8E4M3FNType>(element) ? "e4m3"
         : isa<Float8E5M2Type>(element) ? "e5m2"
                                        : "";
}

//===----------------------------------------------------------------------===//
// Int
//===----------------------------------------------------------------------===//

Int::Int(Emitter &emitter, Value value) {
  if (APInt number; matchPattern(value, m_ConstantInt(&number))) {
    constant = number.getSExtValue();
  } else {
    this->emitter = &emitter;
    this->value = value;
  }
}

Value Int::materialize(Emitter &emitter) const {
  return value ? value : emitter.getInt(constant);
}

template <typename Op, typename Fold>
Int Int::apply(Int lhs, Int rhs, Fold fold) {
  Emitter *emitter = lhs.emitter ? lhs.emitter : rhs.emitter;
  if (!emitter)
    return fold(lhs.constant, rhs.constant);
  Value left = lhs.materialize(*emitter), right = rhs.materialize(*emitter);
  return {*emitter, emitter->createOrFold<Op>(left, right)};
}

Int operator+(Int lhs, Int rhs) {
  return Int::apply<arith::AddIOp>(lhs, rhs, std::plus());
}
Int operator-(Int lhs, Int rhs) {
  return Int::apply<arith::SubIOp>(lhs, rhs, std::minus());
}
Int operator*(Int lhs, Int rhs) {
  return Int::apply<arith::MulIOp>(lhs, rhs, std::multiplies());
}
Int operator/(Int lhs, int64_t rhs) {
  return Int::apply<arith::DivUIOp>(lhs, rhs, std::divides());
}
Int operator%(Int lhs, int64_t rhs) {
  return Int::apply<arith::RemUIOp>(lhs, rhs, std::modulus());
}
Int operator&(Int lhs, Int rhs) {
  return Int::apply<arith::AndIOp>(lhs, rhs, std::bit_and());
}
Int operator|(Int lhs, Int rhs) {
  return Int::apply<arith::OrIOp>(lhs, rhs, std::bit_or());
}
Int operator^(Int lhs, Int rhs) {
  return Int::apply<arith::XOrIOp>(lhs, rhs, std::bit_xor());
}
Int operator<<(Int lhs, Int rhs) {
  return Int::apply<arith::ShLIOp>(lhs, rhs,
                                   [](int64_t a, int64_t b) { return a << b; });
}
Int operator>>(Int lhs, Int rhs) {
  return Int::apply<arith::ShRSIOp>(
      lhs, rhs, [](int64_t a, int64_t b) { return a >> b; });
}
Int min(Int lhs, Int rhs) {
  return Int::apply<arith::MinSIOp>(lhs, rhs, std::ranges::min);
}
Int max(Int lhs, Int rhs) {
  return Int::apply<arith::MaxSIOp>(lhs, rhs, std::ranges::max);
}

Int getOffset(Int index, ArrayRef<Dimension> dimensions) {
  SmallVector<Dimension> merged = collapse(dimensions);
  Int offset;
  while (merged.size() > 1) {
    Dimension inner = merged.pop_back_val();
    offset = offset + index % inner.extent * inner.stride;
    index = index / inner.extent;
  }
  return merged.empty() ? offset : offset + index * merged.front().stride;
}

//===----------------------------------------------------------------------===//
// Scalars
//===----------------------------------------------------------------------===//

Emitter::Emitter(Location location, bool startsEarly)
    : ImplicitLocOpBuilder(location, location.getContext()),
      startsEarly(startsEarly) {
  createBlock(&body);
}

Value Emitter::addParameter(const View &view) {
  parameters.push_back(view);
  return body.addArgument(LLVM::LLVMPointerType::get(context, globalSpace),
                          getLoc());
}

Value Emitter::allocateShared(int64_t bytes) {
  sharedBytes = std::max(sharedBytes, bytes);
  return LLVM::AddressOfOp::create(
      *this, LLVM::LLVMPointerType::get(context, sharedSpace), sharedName);
}

Int Emitter::getThread() {
  auto range = LLVM::ConstantRangeAttr::get(context, 32, 0, threads);
  return {*this, NVVM::ThreadIdXOp::create(*this, getI32Type(), range)};
}

Int Emitter::getBlockIndex() {
  return {*this, NVVM::BlockIdXOp::create(*this, getI32Type())};
}

Value Emitter::getConstant(TypedAttr value) {
  Value &constant = constants[value];
  if (!constant) {
    InsertionGuard guard(*this);
    setInsertionPointToStart(&body.front());
    constant = arith::ConstantOp::create(*this, value);
  }
  return constant;
}

Value Emitter::getInt(int64_t value) {
  return getConstant(getI32IntegerAttr(static_cast<int32_t>(value)));
}

Value Emitter::getFloat(float value) {
  return getConstant(getF32FloatAttr(value));
}

Value Emitter::isBelow(Int value, Int limit) {
  Value lhs = value.materialize(*this), rhs = limit.materialize(*this);
  return arith::CmpIOp::create(*this, arith::CmpIPredicate::ult, lhs, rhs);
}

Value Emitter::both(Value lhs, Value rhs) {
  if (!lhs || !rhs)
    return lhs ? lhs : rhs;
  return arith::AndIOp::create(*this, lhs, rhs);
}

Value Emitter::negate(Value condition) {
  return arith::XOrIOp::create(*this, condition,
                               getConstant(getIntegerAttr(getI1Type(), -1)));
}

Value Emitter::select(Value condition, Value yes, Value no) {
  return condition ? arith::SelectOp::create(*this, condition, yes, no) : yes;
}

Int Emitter::select(Value condition, Int yes, Int no) {
  Value first = yes.materialize(*this), second = no.materialize(*this);
  return {*this, select(condition, first, second)};
}

static std::string getConstraint(Type type) {
  return type.isF32()         ? "f"
         : type.isInteger(1)  ? "b"
         : type.isInteger(16) ? "h"
         : type.isInteger(32) ? "r"
                              : "l";
}

static Value createAsm(Emitter &emitter, Type result, ValueRange operands,
                       StringRef text, ArrayRef<std::string> constraints,
                       bool hasEffects) {
  return LLVM::InlineAsmOp::create(
             emitter, result, operands, text, llvm::join(constraints, ","),
             hasEffects, /*is_align_stack=*/false, LLVM::TailCallKind::None,
             LLVM::AsmDialectAttr(), ArrayAttr())
      .getRes();
}

Type Emitter::getStructType(TypeRange types) {
  return types.size() == 1 ? types.front()
                           : LLVM::LLVMStructType::getLiteral(
                                 context, llvm::to_vector(types));
}

Values Emitter::unpackStruct(Value aggregate) {
  auto type = dyn_cast<LLVM::LLVMStructType>(aggregate.getType());
  if (!type)
    return {aggregate};
  return llvm::map_to_vector(
      llvm::seq<int64_t>(type.getBody().size()), [&](int64_t i) -> Value {
        return LLVM::ExtractValueOp::create(*this, aggregate, i);
      });
}

Values Emitter::inlinePtx(StringRef text, Values operands, Value condition,
                          ArrayRef<Value> initial) {
  std::string guarded = text.str();
  if (condition) {
    guarded =
        llvm::formatv("@${0} {1}", initial.size() + operands.size(), text);
    operands.push_back(condition);
  }
  SmallVector<std::string> constraints;
  for (Value result : initial)
    constraints.push_back("=" + getConstraint(result.getType()));
  for (Value operand : operands)
    constraints.push_back(getConstraint(operand.getType()));
  for (size_t i = 0; condition && i < initial.size(); ++i) {
    operands.push_back(initial[i]);
    constraints.push_back(std::to_string(i));
  }
  constraints.emplace_back("~{memory}");
  Type type =
      initial.empty() ? Type() : getStructType(ValueRange(initial).getTypes());
  Value results = createAsm(*this, type, operands, guarded, constraints,
                            /*hasEffects=*/true);
  return results ? unpackStruct(results) : Values();
}

/// "$first, ..., $last".
static std::string listOperands(size_t first, size_t last) {
  return llvm::join(
      llvm::map_to_vector(llvm::seq_inclusive(first, last),
                          [](size_t i) { return "$" + std::to_string(i); }),
      ", ");
}

Value Emitter::instruction(StringRef opcode, Type result, ValueRange operands) {
  SmallVector<std::string> constraints{"=" + getConstraint(result)};
  llvm::append_range(constraints,
                     llvm::map_range(operands.getTypes(), getConstraint));
  return createAsm(*this, result, operands,
                   opcode.str() + " " + listOperands(0, operands.size()) + ";",
                   constraints, /*hasEffects=*/false);
}

void Emitter::when(Value condition, function_ref<void()> buildBody) {
  InsertionGuard guard(*this);
  if (condition)
    setInsertionPointToStart(scf::IfOp::create(*this, condition).thenBlock());
  buildBody();
}

Values Emitter::loop(int64_t trips, ArrayRef<Value> carried,
                     function_ref<Values(Int, Values)> buildBody) {
  Value begin = getInt(0), end = getInt(trips), step = getInt(1);
  auto loop = scf::ForOp::create(*this, begin, end, step, carried);
  auto rolled = LLVM::LoopUnrollAttr::get(context, getBoolAttr(true), {}, {},
                                          {}, {}, {}, {});
  loop->setAttr("loop_annotation", LLVM::LoopAnnotationAttr::get(
                                       context, {}, {}, {}, rolled, {}, {}, {},
                                       {}, {}, {}, {}, {}, {}, {}, {}));
  InsertionGuard guard(*this);
  loop.getBody()->clear();
  setInsertionPointToStart(loop.getBody());
  scf::YieldOp::create(*this,
                       buildBody({*this, loop.getInductionVar()},
                                 Values(ValueRange(loop.getRegionIterArgs()))));
  return loop.getResults();
}

void Emitter::loopOver(int64_t trips,
                       function_ref<SmallVector<Value *>()> getCarried,
                       function_ref<void(Int)> buildBody) {
  auto save = [&] {
    return llvm::map_to_vector(getCarried(), [](Value *own) { return *own; });
  };
  auto restore = [&](const Values &values) {
    for (auto [own, value] : llvm::zip_equal(getCarried(), values))
      *own = value;
  };
  restore(loop(trips, save(), [&](Int trip, const Values &carried) {
    restore(carried);
    buildBody(trip);
    return save();
  }));
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

static bool isShared(Value pointer) {
  return cast<LLVM::LLVMPointerType>(pointer.getType()).getAddressSpace() ==
         sharedSpace;
}

bool Emitter::beginAccess(Value pointer) {
  if (isShared(pointer) || !startsEarly)
    return !isShared(pointer);
  while (auto step = pointer.getDefiningOp<LLVM::GEPOp>())
    pointer = step.getBase();
  if (parameters[cast<BlockArgument>(pointer).getArgNumber()].isConstant())
    return true;
  if (!std::exchange(hasWaited, true)) {
    InsertionGuard guard(*this);
    while (getBlock() != &body.front())
      setInsertionPoint(getBlock()->getParentOp());
    inlinePtx("griddepcontrol.wait;", {});
    inlinePtx("griddepcontrol.launch_dependents;", {});
  }
  return false;
}

Value Emitter::advance(Value pointer, Int bytes) {
  if (bytes.getConstant() == 0)
    return pointer;
  return LLVM::GEPOp::create(*this, pointer.getType(), getI8Type(), pointer,
                             ValueRange(bytes.materialize(*this)));
}

Values Emitter::load(Value pointer, Type scalar, int64_t count) {
  bool isInvariant = beginAccess(pointer);
  Value loaded = LLVM::LoadOp::create(
      *this, count == 1 ? scalar : VectorType::get(count, scalar), pointer,
      /*alignment=*/count * scalar.getIntOrFloatBitWidth() / 8,
      /*isVolatile=*/false, /*isNonTemporal=*/false, isInvariant);
  if (count == 1)
    return {loaded};
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t i) -> Value {
    return LLVM::ExtractElementOp::create(*this, loaded, getInt(i));
  });
}

// A predicate, unlike a branch, lets ptxas move later loads above the store.
void Emitter::store(Value pointer, ArrayRef<Value> words, Value condition,
                    int64_t bytes) {
  beginAccess(pointer);
  std::string text = isShared(pointer) ? "st.shared" : "st.global";
  if (words.size() == 1)
    text += llvm::formatv(".b{0} [$0], $1;", bytes * 8);
  else
    text += ".v" + std::to_string(words.size()) + ".b32 [$0], {" +
            listOperands(1, words.size()) + "};";
  Values operands{pointer};
  llvm::append_range(operands, words);
  inlinePtx(text, operands, condition);
}

void Emitter::addAtomically(Value pointer, Value value, Value condition) {
  beginAccess(pointer);
  inlinePtx("red.global.add.f32 [$0], $1;", {pointer, value}, condition);
}

Values Emitter::loadWords(Value pointer, int64_t count, Value condition,
                          int32_t fill, bool isFresh) {
  std::string text =
      beginAccess(pointer) && !isFresh ? "ld.global.nc" : "ld.global.cg";
  text += count == 1 ? ".b32 $0"
                     : ".v" + std::to_string(count) + ".b32 {" +
                           listOperands(0, count - 1) + "}";
  return inlinePtx(text + ", [$" + std::to_string(count) + "];", {pointer},
                   condition, Values(count, getInt(fill)));
}

void Emitter::copyAsync(Value to, Value from, int64_t bytes, Int read,
                        Value condition) {
  beginAccess(from);
  // Only whole chunks can bypass the L1 cache.
  auto caching = bytes == chunkBytes ? NVVM::LoadCacheModifierKind::CG
                                     : NVVM::LoadCacheModifierKind::CA;
  Value size = read.getConstant() == bytes ? Value() : read.materialize(*this);
  if (!condition) {
    NVVM::CpAsyncOp::create(*this, to, from, bytes, caching, size);
    return;
  }
  Values operands{to, from};
  if (size)
    operands.push_back(size);
  inlinePtx(llvm::formatv("cp.async.{0}.shared.global [$0], [$1], {1}{2};",
                          stringifyEnum(caching), bytes, size ? ", $2" : "")
                .str(),
            operands, condition);
}

void Emitter::commitCopies() { NVVM::CpAsyncCommitGroupOp::create(*this); }

void Emitter::awaitCopies(int64_t pending) {
  NVVM::CpAsyncWaitGroupOp::create(*this, static_cast<uint32_t>(pending));
}

void Emitter::barrier() { NVVM::Barrier0Op::create(*this); }

void Emitter::keepLastBlock(Value counter, int64_t count) {
  constexpr StringLiteral fence = "fence.acq_rel.gpu;";
  inlinePtx(fence, {});
  barrier();
  Value last = getInt(count - 1);
  Value earlier =
      inlinePtx("atom.acq_rel.gpu.global.inc.u32 $0, [$1], $2;",
                {counter, last}, isBelow(getThread(), 1), getInt(0))[0];
  inlinePtx("{ .reg .pred last; setp.eq.u32 last, $0, $1; "
            "bar.red.or.pred last, 0, last; @!last exit; }",
            {earlier, last});
  inlinePtx(fence, {});
}

//===----------------------------------------------------------------------===//
// Warps
//===----------------------------------------------------------------------===//

static Value shuffle(Emitter &emitter, NVVM::ShflKind kind, Value value,
                     int64_t lanes) {
  Value all = emitter.getInt(-1), offset = emitter.getInt(lanes),
        last = emitter.getInt(warpLanes - 1);
  return NVVM::ShflOp::create(emitter, value.getType(), all, value, offset,
                              last, kind, UnitAttr());
}

Value Emitter::shuffleXor(Value value, int64_t mask) {
  return shuffle(*this, NVVM::ShflKind::bfly, value, mask);
}

Value Emitter::shuffleDown(Value value, int64_t distance) {
  return shuffle(*this, NVVM::ShflKind::down, value, distance);
}

Values Emitter::loadMatrices(Value pointer, bool transposes) {
  return unpackStruct(NVVM::LdMatrixOp::create(
      *this, getStructType(SmallVector<Type>(4, getI32Type())), pointer,
      /*num=*/4, transposes ? NVVM::MMALayout::col : NVVM::MMALayout::row,
      NVVM::LdStMatrixShapeAttr::get(context, 8, 8),
      NVVM::LdStMatrixEltType::B16));
}

Values Emitter::multiplyMatrices(ArrayRef<int64_t> shape, ArrayRef<Value> a,
                                 Type aElement, ArrayRef<Value> b,
                                 Type bElement, ArrayRef<Value> sums) {
  if (!getFloat8Name(aElement).empty())
    return inlinePtx(
        ("mma.sync.aligned.m16n8k32.row.col.f32." + getFloat8Name(aElement) +
         "." + getFloat8Name(bElement) + ".f32 {" + listOperands(0, 3) +
         "}, {" + listOperands(4, 7) + "}, {" + listOperands(8, 9) + "}, {" +
         listOperands(10, 13) + "};")
            .str(),
        llvm::to_vector(llvm::concat<const Value>(a, b, sums)), {}, sums);
  using NVVM::MMALayout, NVVM::MMATypes;
  bool isHalf = aElement.isF16();
  auto getType = [&](Type element) {
    return isHalf                                 ? MMATypes::f16
           : kernel::getStorage(element).isSigned ? MMATypes::s8
                                                  : MMATypes::u8;
  };
  auto getOperands = [&](ArrayRef<Value> words) {
    return llvm::map_to_vector(words, [&](Value word) -> Value {
      return isHalf ? LLVM::BitcastOp::create(
                          *this, VectorType::get(2, aElement), word)
                    : word;
    });
  };
  Values left = getOperands(a), right = getOperands(b);
  return unpackStruct(NVVM::MmaOp::create(
      *this, getStructType(ValueRange(sums).getTypes()), left, right, sums,
      shape, std::nullopt,
      isHalf ? std::nullopt : std::optional(NVVM::MMAIntOverflow::wrapped),
      std::array{getType(aElement), getType(bElement)},
      std::array{MMALayout::row, MMALayout::col}));
}

} // namespace qfuse::cuda
