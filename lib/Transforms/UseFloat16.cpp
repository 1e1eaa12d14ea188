// Moves what stays float to float16, for runtimes that keep a file's types.

#include "Placing.h"
#include "Weights.h"
#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Analysis/GridFinder.h"
#include "qfuse/Analysis/ScaleClasses.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Dialect/Names.h"

namespace qfuse {
#define GEN_PASS_DEF_USEFLOAT16PASS
#include "qfuse/Transforms/Passes.h.inc"
} // namespace qfuse

using namespace mlir;
using namespace qfuse;
using numerics::Quantizer;
using numerics::Range;

/// Half the largest float16, as room for inputs that calibration did not see.
constexpr float largest = 32752;

static bool isSingle(Value value) {
  return getElementTypeOrSelf(value).isF32();
}

static TensorType withElement(Value value, Type element) {
  return cast<TensorType>(value.getType()).cloneWith(std::nullopt, element);
}

/// The same grid with scales that are float16 values, and no finer ones.
static Grid roundScales(Grid grid) {
  MLIRContext *context = grid.getType().getContext();
  SmallVector<Quantizer> channels = grid.getChannels();
  for (Quantizer &channel : channels) {
    APFloat scale(channel.scale);
    bool isInexact = false;
    scale.convert(APFloat::IEEEhalf(), APFloat::rmTowardPositive, &isInexact);
    channel.scale = scale.convertToFloat();
  }
  return grid.isPerTensor() ? Grid::perTensor(context, channels.front())
                            : Grid::perAxis(context, channels, *grid.getAxis());
}

namespace {
class Float16Converter {
public:
  Float16Converter(Editor editor, const Calibration &calibration)
      : editor(editor), finder(editor.block, calibration),
        half(Float16Type::get(editor.block.getParentOp()->getContext())) {}
  void run();

private:
  bool fits(Value value) const;
  /// Those that share the op's float type. None if the op must stay as it is.
  SmallVector<OpOperand *> getFloatOperands(Operation *op) const;
  /// The same for an op whose second operand holds scales.
  SmallVector<OpOperand *> getScaledOperands(Operation *op) const;
  void feed(OpOperand &use, Type element);

  Editor editor;
  GridFinder finder;
  Type half;
  DenseMap<Value, Value> casts;
};
} // namespace

bool Float16Converter::fits(Value value) const {
  auto isSmall = [](float x) { return std::abs(x) <= largest; };
  if (std::optional floats = readFloats(value))
    return llvm::all_of(*floats, isSmall);
  Range range = finder.getRange(value);
  if (Grid grid = Grid::of(value))
    return llvm::all_of(grid.getChannels(), [&](const Quantizer &channel) {
      return isSmall(channel.getRange().low) &&
             isSmall(channel.getRange().high);
    });
  return !range.isFinite() || (isSmall(range.low) && isSmall(range.high));
}

SmallVector<OpOperand *>
Float16Converter::getScaledOperands(Operation *op) const {
  // Both ops of a pair decide by their scale, so they decide alike. It must
  // keep its value, to within the rounding of a normal float16.
  constexpr float tolerance = 0x1p-11, largestInt4 = 16, largestByte = 448;
  auto blocks = dyn_cast<DequantizeBlocksOp>(op);
  float largestCode =
      blocks && blocks.getCodes().getType().getElementTypeBitWidth() == 4
          ? largestInt4
          : largestByte;
  OpOperand &scales = op->getOpOperand(1);
  std::optional floats = readFloats(scales.get());
  if (!isSingle(scales.get()) || !floats ||
      llvm::any_of(*floats, [&](float scale) {
        return !(std::abs(scale) * largestCode <= largest) ||
               std::abs(roundTo(half, scale) - scale) >
                   tolerance * std::abs(scale);
      }))
    return {};
  if (isa<QuantizeFloat8Op>(op))
    return {&op->getOpOperand(0), &scales};
  return {&scales};
}

SmallVector<OpOperand *>
Float16Converter::getFloatOperands(Operation *op) const {
  // Other functions and sums may overflow, and other dialects keep their types.
  auto math = dyn_cast<MathOp>(op);
  auto norm = dyn_cast<NormalizeOp>(op);
  if (!isa_and_present<QFuseDialect>(op->getDialect()) ||
      isa<CumSumOp, GatherOp, OpaqueOp, ReduceOp, ScatterOp, SupergroupOp>(
          op) ||
      (math && math.getKind() != MathKind::Erf) || (norm && norm.getGroups()))
    return {};
  SmallVector<OpOperand *> operands;
  if (isa<DequantizeBlocksOp, DequantizeFloat8Op, QuantizeFloat8Op>(op))
    return getScaledOperands(op);
  if (auto commuting = dyn_cast<CommutingOpInterface>(op))
    operands = commuting.getDataOperands();
  else if (op->getNumResults() > 0)
    llvm::append_range(operands, llvm::make_pointer_range(op->getOpOperands()));
  auto suits = [&](Value value) {
    return fits(value) &&
           (isSingle(value) ||
            (isa<QuantizeOp, DequantizeOp>(op) && Grid::of(value)));
  };
  if (isa<ReinterpretOp>(op) || !llvm::all_of(op->getResults(), suits) ||
      !llvm::all_of(operands,
                    [&](OpOperand *use) { return suits(use->get()); }) ||
      (op->getNumResults() == 1 && isConstant(op->getResult(0))))
    return {};
  return operands;
}

void Float16Converter::feed(OpOperand &use, Type element) {
  Value value = use.get();
  if (Grid::of(value) || getElementTypeOrSelf(value) == element)
    return;
  OpBuilder builder(value.getContext());
  builder.setInsertionPointAfterValue(value);
  Location nowhere = builder.getUnknownLoc();
  if (std::optional floats = readFloats(value)) {
    auto source = value.getDefiningOp<DequantizeOp>();
    Grid grid = source ? Grid::of(source.getInput()) : Grid();
    ConstantOp constant =
        createConstant(builder, nowhere, withElement(value, element), *floats);
    setIds(constant, getId(value));
    use.set(constant);
    if (grid && grid.getStorage().bits <= 8)
      setConstant(use, *floats, roundScales(grid));
    return;
  }
  Value &cast = casts[value];
  if (!cast) {
    Operation *op = MathOp::create(
        builder, nowhere, withElement(value, element), MathKind::Cast, value);
    setIds(op, deriveId(value, element == half ? "_half" : "_single"));
    cast = op->getResult(0);
  }
  use.set(cast);
}

void Float16Converter::run() {
  llvm::MapVector<Operation *, SmallVector<OpOperand *>> halved;
  DenseSet<OpOperand *> halvedUses;
  for (Operation &op : editor.block)
    if (SmallVector<OpOperand *> uses = getFloatOperands(&op); !uses.empty()) {
      halvedUses.insert_range(uses);
      halved[&op] = std::move(uses);
    }
  if (halved.empty())
    return;
  Operation *first = halved.front().first;
  if (!editor.ledger.propose(EditKind::Requantizing,
                             {"use-float16", first->getResult(0), {first}},
                             Twine(halved.size()) + " ops now work in float16, "
                                                    "and so do their scales"))
    return;

  SmallVector<OpOperand *> singleUses;
  for (Operation *op : halved.keys())
    for (OpOperand &use : op->getUses())
      if (isSingle(use.get()) && !halvedUses.contains(&use))
        singleUses.push_back(&use);

  for (const CodeClass &codeClass : findCodeClasses(editor.block))
    if (!codeClass.isPinned &&
        llvm::all_of(codeClass.codes, [&](Value codes) { return fits(codes); }))
      for (Value codes : codeClass.codes)
        codes.setType(roundScales(Grid::of(codes)).shapedLike(codes));
  for (auto &[op, uses] : halved) {
    for (OpOperand *use : uses)
      feed(*use, half);
    for (Value result : op->getResults())
      if (isSingle(result))
        result.setType(withElement(result, half));
  }
  for (OpOperand *use : singleUses)
    feed(*use, Float32Type::get(half.getContext()));
}

namespace {
struct UseFloat16 final
    : PlacingPass<qfuse::impl::UseFloat16PassBase<UseFloat16>> {
  using Base::Base;

  bool concerns(const Target &target) const override {
    return target.allows("use-float16");
  }
  LogicalResult place(Editor editor, const Calibration &known) override {
    Float16Converter(editor, known).run();
    return success();
  }
};
} // namespace
