// The patterns for TOSA's ops. Its layers have the channels last, so each comes
// between two transposes.

#include "Raiser.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/Dialect/Tosa/Utils/ConversionUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Conversion/FromUpstream/Passes.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace qfuse;
using enum MathKind;

static constexpr int64_t toChannelsFirst[] = {0, 3, 1, 2},
                         toChannelsLast[] = {0, 2, 3, 1};

static bool holdsFloats(Value tensor) {
  return getElementTypeOrSelf(tensor).isF32();
}

static bool keepsNan(Operation *op) {
  auto mode = op->getAttrOfType<tosa::NanPropagationModeAttr>("nan_mode");
  return !mode || mode.getValue() == tosa::NanPropagationMode::PROPAGATE;
}

/// The ops that are one function of `qfuse.math`. Further operands are zero
/// points or a shift.
static std::optional<MathKind> findFunction(StringRef name) {
  static const llvm::StringMap<MathKind> functions = {
      {"abs", Abs},
      {"add", Add},
      {"ceil", Ceil},
      {"cos", Cos},
      {"equal", Equal},
      {"erf", Erf},
      {"exp", Exp},
      {"floor", Floor},
      {"greater", Greater},
      {"greater_equal", GreaterEqual},
      {"log", Log},
      {"logical_and", And},
      {"logical_not", Not},
      {"logical_or", Or},
      {"logical_xor", Xor},
      {"maximum", Max},
      {"minimum", Min},
      {"mul", Mul},
      {"negate", Neg},
      {"pow", Pow},
      {"reciprocal", Reciprocal},
      {"select", Select},
      {"sin", Sin},
      {"sub", Sub},
  };
  auto found = functions.find(name);
  return found == functions.end() ? std::nullopt : std::optional(found->second);
}

static bool areZero(ValueRange tensors) {
  return llvm::all_of(tensors,
                      [](Value tensor) { return readSplat(tensor) == 0; });
}

static Value raiseFunction(Raiser &raiser, Operation *op) {
  std::optional<MathKind> kind = findFunction(op->getName().stripDialect());
  unsigned arity = kind ? MathOp::getArity(*kind) : 0;
  // A product of narrow integers is wider than they are.
  if (!kind || !areZero(op->getOperands().drop_front(arity)) ||
      (!MathOp::givesBooleans(*kind) &&
       getElementTypeOrSelf(op->getOperand(arity - 1)) !=
           getElementTypeOrSelf(op->getResult(0))))
    return {};
  return raiser.apply(*kind, op->getOperands().take_front(arity));
}

/// A float becomes the nearest integer that the type holds.
static Value raiseCast(Raiser &raiser, tosa::CastOp op) {
  Value x = op.getInput();
  Type to = getElementTypeOrSelf(op.getType());
  if (!holdsFloats(x) || to.isF32() || to.isInteger(1))
    return raiser.convert(x, to);
  numerics::Storage storage{to.getIntOrFloatBitWidth(), true};
  if (storage.bits > 16)
    return {};
  numerics::Range bounds{static_cast<float>(storage.getMin()),
                         static_cast<float>(storage.getMax())};
  return raiser.convert(ClampOp::create(raiser.rewriter, raiser.location,
                                        raiser.apply(Round, x), bounds),
                        to);
}

static Value raiseClamp(Raiser &raiser, tosa::ClampOp op) {
  if (!holdsFloats(op.getInput()))
    return {};
  auto read = [](Attribute bound) {
    return cast<FloatAttr>(bound).getValue().convertToFloat();
  };
  return ClampOp::create(
      raiser.rewriter, raiser.location, op.getInput(),
      numerics::Range{read(op.getMinVal()), read(op.getMaxVal())});
}

/// TOSA lists the pads as top, bottom, left and right.
static WindowAttr getWindow(Operation *op, ArrayRef<int64_t> kernel,
                            ArrayRef<int64_t> strides,
                            ArrayRef<int64_t> dilations,
                            ArrayRef<int64_t> pads) {
  return WindowAttr::get(op->getContext(), kernel, strides, dilations,
                         {pads[0], pads[2], pads[1], pads[3]},
                         WindowMode::Floor);
}

/// Builds `Op` on the input of `op`, with the channels first for as long as it
/// runs.
template <typename Op, typename... Arguments>
static Value createWindowed(Raiser &raiser, Operation *op,
                            const Arguments &...arguments) {
  RankedTensorType type = getTensorType(op->getResult(0));
  Value input = raiser.transpose(op->getOperand(0), toChannelsFirst);
  return raiser.transpose(
      raiser.create<Op>(
          type.clone(applyPermutation(type.getShape(), toChannelsFirst)), input,
          arguments...),
      toChannelsLast);
}

template <typename Op>
static Value raiseConvolution(Raiser &raiser, Op op) {
  constexpr bool isDepthwise = std::is_same_v<Op, tosa::DepthwiseConv2DOp>;
  if (!holdsFloats(op.getInput()) ||
      !getTensorType(op.getWeight()).hasStaticShape())
    return {};
  Value weight = raiser.transpose(
      op.getWeight(),
      isDepthwise ? Shape{2, 3, 0, 1} : Shape(ArrayRef(toChannelsFirst)));
  Shape filter(getTensorType(weight).getShape());
  uint64_t groups = isDepthwise ? filter[0] : 1;
  if (isDepthwise)
    weight = raiser.reshape(weight,
                            {filter[0] * filter[1], 1, filter[2], filter[3]});
  WindowAttr window = getWindow(op, ArrayRef(filter).drop_front(2),
                                op.getStride(), op.getDilation(), op.getPad());
  Value result =
      createWindowed<ConvOp>(raiser, op, weight, Value(), window, groups);
  return areZero(op.getBias()) ? result
                               : raiser.apply(Add, {result, op.getBias()});
}

template <typename Own, typename Op>
static Value raisePool(Raiser &raiser, Op op) {
  bool seesInput = llvm::all_of(llvm::enumerate(op.getPad()), [&](auto pad) {
    return pad.value() < op.getKernel()[pad.index() / 2];
  });
  if (!holdsFloats(op.getInput()) || !seesInput)
    return {};
  return createWindowed<Own>(
      raiser, op,
      getWindow(op, op.getKernel(), op.getStride(), {}, op.getPad()));
}

static Value raisePad(Raiser &raiser, tosa::PadOp op) {
  Shape pairs;
  double fill = readSplat(op.getPadConst()).value_or(NAN);
  if (!holdsFloats(op.getInput1()) || std::isnan(fill) ||
      !tosa::getConstShapeValues(op.getPadding().getDefiningOp(), pairs) ||
      llvm::any_of(pairs, [](int64_t pad) { return pad < 0; }))
    return {};
  Shape pads(pairs.size());
  for (auto [index, pad] : llvm::enumerate(pairs))
    pads[index % 2 * pairs.size() / 2 + index / 2] = pad;
  return raiser.create<PadOp>(op.getType(), op.getInput1(), ArrayRef(pads),
                              PadMode::Constant,
                              APFloat(static_cast<float>(fill)));
}

/// Null, with nothing built, if `op` stays.
static Value raise(Raiser &raiser, Operation *op) {
  Value x = op->getOperand(0);
  RankedTensorType type = getTensorType(op->getResult(0));
  auto reduce = [&](ReduceKind kind, int64_t axis) {
    return holdsFloats(x) && !getTensorType(x).isDynamicDim(axis)
               ? raiser.reduce(kind, x, axis)
               : Value();
  };
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](tosa::CastOp own) { return raiseCast(raiser, own); })
      .Case([&](tosa::ClampOp own) { return raiseClamp(raiser, own); })
      .Case([&](tosa::RsqrtOp) {
        return raiser.apply(Reciprocal, raiser.apply(Sqrt, x));
      })
      .Case([&](tosa::SigmoidOp) { return raiser.create<SigmoidOp>(type, x); })
      .Case([&](tosa::TanhOp) { return raiser.create<TanhOp>(type, x); })
      .Case<tosa::Conv2DOp, tosa::DepthwiseConv2DOp>(
          [&](auto own) { return raiseConvolution(raiser, own); })
      .Case([&](tosa::AvgPool2dOp own) {
        return raisePool<AvgPoolOp>(raiser, own);
      })
      .Case([&](tosa::MaxPool2dOp own) {
        return raisePool<MaxPoolOp>(raiser, own);
      })
      .Case([&](tosa::MatMulOp own) {
        if (!holdsFloats(x))
          return Value();
        // Front ends give a layer's weight a batch of one.
        ArrayRef<int64_t> shape = getTensorType(own.getB()).getShape();
        Value weight = shape[0] == 1
                           ? raiser.reshape(own.getB(), shape.drop_front())
                           : own.getB();
        return raiser.create<MatMulOp>(type, SmallVector<Value>{x, weight});
      })
      .Case([&](tosa::ReduceSumOp own) {
        return reduce(ReduceKind::Sum, own.getAxis());
      })
      .Case([&](tosa::ReduceMaxOp own) {
        return reduce(ReduceKind::Max, own.getAxis());
      })
      .Case([&](tosa::PadOp own) { return raisePad(raiser, own); })
      .Case([&](tosa::ReshapeOp) { return raiser.reshape(x, type.getShape()); })
      .Case([&](tosa::TransposeOp own) {
        return raiser.transpose(x, llvm::to_vector_of<int64_t>(own.getPerms()));
      })
      .Case([&](tosa::ConcatOp own) {
        return raiser.create<ConcatOp>(type, own.getInput1(),
                                       uint64_t{own.getAxis()});
      })
      .Default([&](Operation *) { return raiseFunction(raiser, op); });
}

namespace {
struct RaiseTosaOp final : OpInterfaceRewritePattern<tosa::TosaOp> {
  using Base::Base;

  LogicalResult matchAndRewrite(tosa::TosaOp op,
                                PatternRewriter &rewriter) const override {
    auto tensors = llvm::filter_to_vector<4>(op->getOperandTypes(),
                                             llvm::IsaPred<TensorType>);
    auto isStatic = [](Type type) {
      return cast<ShapedType>(type).hasStaticShape();
    };
    if (op->getNumResults() != 1 || tensors.empty() ||
        !llvm::all_of(tensors, isRaisable) ||
        !isRaisable(op->getResult(0).getType()) || !keepsNan(op) ||
        llvm::all_of(tensors, isStatic) != isStatic(op->getResult(0).getType()))
      return rewriter.notifyMatchFailure(
          op, "it has tensors that the dialect does not take");
    Raiser raiser(rewriter, op);
    Value result = raise(raiser, op);
    if (!result)
      return rewriter.notifyMatchFailure(op, "it has no equal in the dialect");
    rewriter.replaceOp(op, result);
    return success();
  }
};
} // namespace

void qfuse::populateTosaToQFusePatterns(RewritePatternSet &patterns) {
  patterns.add<RaiseTosaOp>(patterns.getContext());
}
