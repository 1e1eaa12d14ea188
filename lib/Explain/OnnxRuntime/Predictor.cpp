// ONNX Runtime's CPU provider on x86 and Arm, with its default optimizations.
//
// It moves pairs across a few ops, drops the clamps that quantizers imply, and
// on x86 turns int8 into uint8 where a pair has one reader. An op then runs on
// integers if each input comes from a DQ and its result goes to one Q.

#include "Explain/Prediction.h"
#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Analysis/InnerPairs.h"
#include "qfuse/Analysis/Ranges.h"
#include "qfuse/Analysis/WeightPairs.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Target/ONNX/Import.h"
#include "qfuse/Target/ONNX/OpTable.h"

using namespace mlir;
using namespace qfuse;
using numerics::Quantizer;

constexpr Machine cpu{
    .floatProducts = 3e4, .integerProducts = 1e5, .bytes = 8e3, .launch = 1};

static QuantizeOp getOnlyQuantizer(Value value) {
  return value.hasOneUse() ? dyn_cast<QuantizeOp>(*value.user_begin())
                           : QuantizeOp();
}

static Operation *getOnlyReader(Operation *op) {
  return op->hasOneUse() ? *op->user_begin() : nullptr;
}

static bool isNamed(Operation *op, ArrayRef<StringRef> types) {
  return llvm::is_contained(types, getOnnxOpType(op));
}

//===----------------------------------------------------------------------===//
// Its rewrites
//===----------------------------------------------------------------------===//

static int64_t getOpset(Operation *op) {
  return getOnnxOpset(op->getParentOfType<ModuleOp>());
}

static bool isPropagatedAcross(Operation *op) {
  return ((isa<MaxPoolOp>(op) && getOpset(op) >= 12) || isa<TransposeOp>(op) ||
          (isa<ReshapeOp>(op) && !wasFlatten(op)) ||
          isNamed(op, {"Reshape", "Slice", "Squeeze", "Unsqueeze"})) &&
         op->getNumOperands() > 0 && op->getNumResults() == 1 &&
         isa<FloatType>(getElementTypeOrSelf(op->getOperand(0)));
}

/// Puts a pair between `floats` and its readers, or only that of `use`.
static QuantizeOp insertPair(Value floats, Grid grid, Location location,
                             OpOperand *use = nullptr) {
  OpBuilder builder(floats.getContext());
  builder.setInsertionPointAfterValue(floats);
  auto codes =
      QuantizeOp::create(builder, location, grid.shapedLike(floats), floats);
  Value rounded =
      DequantizeOp::create(builder, location, floats.getType(), codes);
  if (use)
    use->set(rounded);
  else
    floats.replaceAllUsesExcept(rounded, codes);
  return codes;
}

/// Import has put some ops on codes that the file has between a DQ and a Q.
static void putBackOnFloats(Block &block) {
  for (auto op : llvm::to_vector(block.getOps<CommutingOpInterface>())) {
    if (!Grid::of(op->getResult(0)) || wasOnIntegers(op))
      continue;
    OpBuilder builder(op);
    auto getFloats = [&](Value codes) {
      return cast<TensorType>(codes.getType())
          .cloneWith(std::nullopt, builder.getF32Type());
    };
    for (OpOperand *use : op.getDataOperands())
      use->set(DequantizeOp::create(builder, op.getLoc(), getFloats(use->get()),
                                    use->get()));
    builder.setInsertionPointAfter(op);
    for (Value result : op->getResults()) {
      auto codes =
          QuantizeOp::create(builder, op.getLoc(), result.getType(), result);
      result.replaceAllUsesExcept(codes, codes);
      result.setType(getFloats(result));
    }
  }
}

/// Returns the quantizers that it adds.
static SmallVector<QuantizeOp> propagate(Block &block) {
  SmallVector<Operation *> ops = llvm::filter_to_vector(
      llvm::make_pointer_range(block), isPropagatedAcross);
  SmallVector<QuantizeOp> added;
  for (Operation *op : llvm::reverse(ops))
    if (QuantizeOp next = getOnlyQuantizer(op->getResult(0));
        next && Grid::of(next.getType()).isPerTensor() &&
        !op->getOperand(0).getDefiningOp<DequantizeOp>())
      added.push_back(insertPair(op->getOperand(0), Grid::of(next.getType()),
                                 next.getLoc(), &op->getOpOperand(0)));
  for (Operation *op : ops)
    if (auto source = op->getOperand(0).getDefiningOp<DequantizeOp>();
        source && Grid::of(source.getInput()).isPerTensor() &&
        llvm::none_of(op->getUsers(), llvm::IsaPred<QuantizeOp>))
      added.push_back(insertPair(op->getResult(0), Grid::of(source.getInput()),
                                 source.getLoc()));
  return added;
}

static void mergeDoublePairs(Prediction &prediction) {
  for (auto second :
       llvm::make_early_inc_range(prediction.block.getOps<QuantizeOp>())) {
    std::optional<DoublePair> pair = findDoublePair(second);
    if (!pair)
      continue;
    QuantizeOp first = pair->first;
    auto middle = second.getInput().getDefiningOp<DequantizeOp>();
    if (Grid::of(first.getType()) != Grid::of(second.getType()))
      prediction.blame(causes::mergedPairs, {first, second});
    pair->merge();
    middle.erase();
    first.erase();
  }
}

/// Equal quantizers on one tensor are a common subexpression.
static void mergeEqualQuantizers(Block &block) {
  DenseMap<std::pair<Value, Type>, Value> firsts;
  for (auto op : llvm::make_early_inc_range(block.getOps<QuantizeOp>()))
    if (auto [first, isNew] =
            firsts.try_emplace({op.getInput(), op.getType()}, op);
        !isNew) {
      op.replaceAllUsesWith(first->second);
      op.erase();
    }
}

static void dropImpliedClamps(Block &block) {
  for (auto clamp : llvm::make_early_inc_range(block.getOps<ClampOp>())) {
    QuantizeOp quantize = getOnlyQuantizer(clamp);
    if (!quantize || !Grid::of(quantize.getType()).isPerTensor())
      continue;
    numerics::Range own = Grid::of(quantize.getType()).getChannel().getRange();
    constexpr float slack = std::numeric_limits<float>::epsilon();
    if (clamp.getBounds().low - own.low > slack ||
        own.high - clamp.getBounds().high > slack)
      continue;
    quantize.getInputMutable().assign(clamp.getInput());
    clamp.erase();
  }
}

//===----------------------------------------------------------------------===//
// Its kernels
//===----------------------------------------------------------------------===//

namespace {
class Selector {
public:
  explicit Selector(Prediction &prediction)
      : prediction(prediction), statics(findStaticOps(prediction.block)),
        beforeQuantizers(findOpsBeforeQuantizers(prediction.block)),
        plan(prediction.block, prediction.target), ranges(plan) {}
  void run();

private:
  using Faults = SmallVector<std::pair<const Cause *, Ops>>;

  void selectLayer(WeightedOpInterface layer);
  void selectOther(Operation *op);
  void findOutputFaults(Operation *op, Faults &faults) const;
  void warnOfFusedLayer(WeightedOpInterface layer, Value bias);
  void addIntegerKernel(Ops ops);
  SmallVector<numerics::Storage> getRuntimeTypes(ArrayRef<Value> codes) const;

  Prediction &prediction;
  DenseSet<Operation *> statics, beforeQuantizers;
  Plan plan;
  Ranges ranges;
};
} // namespace

/// Arm has kernels for int8 activations, which x86 lacks.
static bool isArm(const Target &target) {
  return target.predictor == Target::Predictor::OnnxRuntimeArm;
}

/// The type that `codes` have once, on x86, int8 pairs with one reader are
/// uint8.
static numerics::Storage getRuntimeType(Value codes, const Target &target) {
  numerics::Storage storage = Grid::of(codes).getStorage();
  if (isArm(target))
    return storage;
  auto quantize = codes.getDefiningOp<QuantizeOp>();
  if (quantize && storage.bits == 8 && Grid::of(codes).isPerTensor() &&
      !isConstant(codes))
    if (auto next = dyn_cast_if_present<DequantizeOp>(getOnlyReader(quantize));
        // In the file, a SiLU is two readers.
        next && next->hasOneUse() && !isa<SiluOp>(*next->user_begin()))
      storage.isSigned = false;
  return storage;
}

SmallVector<numerics::Storage>
Selector::getRuntimeTypes(ArrayRef<Value> codes) const {
  return llvm::map_to_vector(codes, [&](Value each) {
    return getRuntimeType(each, prediction.target);
  });
}

/// The codes that `floats` is dequantized from, or null.
static Value getCodes(Value floats) {
  auto source = floats ? floats.getDefiningOp<DequantizeOp>() : DequantizeOp();
  return source ? source.getInput() : Value();
}

/// Whether `bias` is stored at another scale than the sum of `layer` has.
static bool isOffScale(Value bias, WeightedOpInterface layer) {
  Value input = getCodes(layer.getInputMutable().get()),
        weight = getCodes(layer.getWeightMutable().get());
  if (!input || !weight || !getCodes(bias))
    return false;
  Grid own = Grid::of(getCodes(bias)), grid = Grid::of(weight);
  return llvm::any_of(llvm::seq(own.getNumChannels()), [&](size_t channel) {
    float wanted = Grid::of(input).getChannel().scale *
                   grid.getChannel(channel % grid.getNumChannels()).scale;
    return std::abs(own.getChannel(channel).scale - wanted) > 1e-2 * wanted;
  });
}

void Selector::addIntegerKernel(Ops ops) {
  for (Operation *op : ops)
    prediction.takeCodes(op);
  for (Value result : ops.back()->getResults())
    if (QuantizeOp quantize = getOnlyQuantizer(result))
      ops.push_back(quantize);
  llvm::sort(ops, std::mem_fn(&Operation::isBeforeInBlock));
  prediction.addKernel(ops, /*isInteger=*/true);
}

/// Walks from `op` to its quantizer, and notes each thing in the way.
void Selector::findOutputFaults(Operation *op, Faults &faults) const {
  Operation *last = op;
  if (auto norm = dyn_cast_if_present<BatchNormOp>(getOnlyReader(last)))
    faults.push_back({&causes::batchNorm, {last = norm}});
  auto clamp = dyn_cast_if_present<ClampOp>(getOnlyReader(last));
  if (clamp)
    last = clamp;
  Ops quantizers =
      llvm::filter_to_vector<4>(last->getUsers(), llvm::IsaPred<QuantizeOp>);
  if (clamp && !quantizers.empty())
    faults.push_back({&causes::clamp, {clamp, quantizers.front()}});

  auto readers = last->getUsers();
  auto other = llvm::find_if_not(readers, llvm::IsaPred<QuantizeOp>);
  if (other == readers.end()) {
    if (quantizers.size() > 1)
      faults.push_back({&causes::siblingScales, quantizers});
  } else if (!quantizers.empty()) {
    faults.push_back(
        {isa<AddOp>(*other) ? &causes::floatSkip : &causes::floatReader,
         {*other, quantizers.front()}});
  } else if (plan.getMovable(*other) &&
             ranges.getTrainedGrid(last->getResult(0))) {
    faults.push_back({&causes::lateQuantizer, {*other}});
  } else {
    faults.push_back({&causes::floatOutput, {}});
  }
}

void Selector::warnOfFusedLayer(WeightedOpInterface layer, Value bias) {
  if (auto product = dyn_cast<MatMulOp>(*layer);
      product && findUnfitScales(product))
    prediction.blame(causes::productScales, {layer});
  Value weight = getCodes(layer.getWeightMutable().get());
  if (!weight) {
    if (isConstant(layer.getWeightMutable().get()))
      prediction.blame(causes::weightAtLoad, {layer});
    return;
  }
  Grid grid = Grid::of(weight);
  if (isa<ConvOp>(layer) &&
      !llvm::all_equal(llvm::map_to_vector(grid.getChannels(),
                                           std::mem_fn(&Quantizer::zeroPoint))))
    prediction.blame(causes::weightZeroPoints, {layer});
  if (grid.getStorage().isSigned &&
      (exceedsWeightCodes(layer, prediction.target) ||
       exceedsPairSum(layer, prediction.target)))
    prediction.blame(causes::saturation, {layer});
  if (isOffScale(bias, layer))
    prediction.blame(causes::biasScale, {layer, bias.getDefiningOp()});
}

void Selector::selectLayer(WeightedOpInterface layer) {
  Ops ops{layer};
  Value input = layer.getInputMutable().get(),
        weight = layer.getWeightMutable().get();
  Value bias = layer.getBiasMutable().empty() ? Value()
                                              : layer.getBiasMutable()[0].get();
  auto matmul = dyn_cast<MatMulOp>(*layer);
  bool isGemm = matmul && (bias || matmul.getTransposeWeight() ||
                           matmul.getTransposeInput());
  bool isReshaped = false;
  // A product with a matrix and the sum after it become a Gemm.
  if (auto add = dyn_cast_if_present<AddOp>(getOnlyReader(layer));
      add && matmul && !isGemm && layer.getInputChannels() &&
      matmul.getType().hasRank() && add.getType() == matmul.getType()) {
    Value other = add->getOperand(add.getLhs() == matmul);
    auto type = dyn_cast<RankedTensorType>(other.getType());
    if (matmul.getType().getRank() == 2 ||
        (matmul.getType().hasStaticShape() && type && type.getRank() == 1)) {
      ops.push_back(add);
      bias = other;
      isGemm = true;
      isReshaped = matmul.getType().getRank() > 2;
    }
  }

  // A batch norm folds into a convolution's float constants.
  if (auto norm = dyn_cast_if_present<BatchNormOp>(getOnlyReader(layer));
      norm && isa<ConvOp>(layer) && weight.getDefiningOp<ConstantOp>() &&
      !getCodes(bias))
    ops.push_back(norm);

  Faults faults;
  QuantizeOp quantize = getOnlyQuantizer(ops.back()->getResult(0));
  if (!quantize && (!matmul || llvm::any_of(ops.back()->getUsers(),
                                            llvm::IsaPred<QuantizeOp>)))
    findOutputFaults(ops.back(), faults);
  if (isa<ConvTransposeOp>(layer))
    faults.push_back({&causes::transposedConv, {}});
  if (isGemm && bias && layer.getBiasFactor() != 1)
    faults.push_back({&causes::gemmBeta, {}});
  if (isGemm && bias && !matmul.getAlpha().isExactlyValue(1))
    faults.push_back({&causes::gemmAlpha, {}});

  // It quantizes a float weight or bias of a Conv or Gemm, if a quantizer
  // follows and the bias is no int32 already.
  bool completes = quantize && (!matmul || isGemm) && !getCodes(bias);
  auto isCompleted = [&](Value value) {
    return completes && value.getDefiningOp<ConstantOp>();
  };
  Grid weightGrid = statics.contains(weight.getDefiningOp())
                        ? ranges.getGrid(weight)
                    : getCodes(weight) ? Grid::of(getCodes(weight))
                                       : Grid();
  if (!weightGrid && !isCompleted(weight))
    faults = {{statics.contains(weight.getDefiningOp()) ? &causes::floatWeight
                                                        : &causes::floatProduct,
               {}}};
  else if (!getCodes(input))
    faults.push_back({&causes::floatInput, {}});
  if (bias &&
      (getCodes(bias) ? Grid::of(getCodes(bias)).getStorage().bits != 32
       : matmul       ? !isCompleted(bias)
                      : !isConstant(bias)) &&
      weightGrid)
    faults.push_back({&causes::biasType, {}});
  else if (isa<ConvOp>(layer) && isOffScale(bias, layer))
    faults.push_back({&causes::biasScale, {bias.getDefiningOp()}});

  SmallVector<Value, 2> activations;
  if (getCodes(input))
    activations.push_back(getCodes(input));
  if (quantize)
    activations.push_back(quantize);
  auto types = getRuntimeTypes(activations);
  // The Reshapes around such a Gemm bring pairs that have no other reader.
  if (isReshaped && !isArm(prediction.target))
    for (numerics::Storage &type : types)
      type.isSigned = false;
  bool takesSigned =
      isGemm || (isArm(prediction.target) &&
                 (!weightGrid || weightGrid.getStorage().isSigned));
  if ((weightGrid && weightGrid.getStorage().bits != 8) ||
      llvm::any_of(types,
                   [](numerics::Storage type) { return type.bits != 8; }))
    faults.push_back({&causes::wideCodes, {}});
  else if (!(takesSigned && llvm::all_equal(types)))
    for (auto [codes, type] : llvm::zip_equal(activations, types))
      if (type.isSigned)
        faults.push_back({&causes::signedCodes, {codes.getDefiningOp()}});

  if (faults.empty() || wasQOperator(layer)) {
    warnOfFusedLayer(layer, bias);
    return addIntegerKernel(ops);
  }
  DenseSet<const Cause *> seen;
  for (auto &[cause, others] : faults) {
    others.insert(others.begin(), {layer, input.getDefiningOp<DequantizeOp>()});
    if (seen.insert(cause).second)
      prediction.blame(*cause, others);
  }
  if (Operation *next = getOnlyReader(ops.back());
      isa_and_present<ClampOp, LeakyReluOp, SigmoidOp, TanhOp, HardSigmoidOp>(
          next))
    ops.push_back(next);
  prediction.addKernel(ops, /*isInteger=*/false);
}

void Selector::selectOther(Operation *op) {
  bool computes = isa<AddOp, MulOp, ConcatOp, SigmoidOp, LeakyReluOp, AvgPoolOp,
                      GlobalAvgPoolOp>(op) ||
                  isNamed(op, {"Softmax", "Where"});
  bool moves = isa<ReshapeOp, SplitOp, TransposeOp>(op) ||
               (isa<MaxPoolOp>(op) && getOpset(op) >= 12) ||
               isNamed(op, {"DepthToSpace", "Expand", "Gather", "ReduceMax",
                            "ReduceMin", "Reshape", "Resize", "Slice",
                            "Squeeze", "Tile", "Unsqueeze"});
  if ((!computes && !moves) || op->getNumResults() == 0 ||
      Grid::of(op->getResult(0)))
    return;
  SmallVector<Value> codes;
  if (auto commuting = dyn_cast<CommutingOpInterface>(op))
    for (OpOperand *operand : commuting.getDataOperands())
      codes.push_back(getCodes(operand->get()));
  else
    for (Value operand : op->getOperands().take_front(moves ? 1 : 2))
      codes.push_back(getCodes(operand));
  bool hasInputs = !llvm::is_contained(codes, Value());
  for (Value result : op->getResults()) {
    QuantizeOp quantize = getOnlyQuantizer(result);
    codes.push_back(quantize ? quantize.getResult() : Value());
  }
  if (!llvm::is_contained(codes, Value())) {
    bool hasOneGrid = llvm::all_equal(
        llvm::map_range(codes, [](Value each) { return Grid::of(each); }));
    auto types = getRuntimeTypes(codes);
    if (llvm::all_equal(types) &&
        (computes ? types[0].bits == 8 : hasOneGrid)) {
      if (isa<ConcatOp>(op) && !hasOneGrid)
        prediction.blame(causes::concatScales, op);
      return addIntegerKernel({op});
    }
    if (types[0].bits == 8)
      prediction.blame(llvm::all_equal(types) ? causes::requantize
                                              : causes::signedCodes,
                       {op, op->getOperand(0).getDefiningOp(),
                        codes.back().getDefiningOp()});
  } else if (hasInputs && computes &&
             !isa<OpaqueOp, MathOp, NormalizeOp, ConcatOp>(op) &&
             llvm::any_of(op->getUsers(), llvm::IsaPred<ClampOp, QuantizeOp>) &&
             beforeQuantizers.contains(op)) {
    Faults faults;
    findOutputFaults(op, faults);
    for (auto &[cause, others] : faults) {
      others.insert(others.begin(), op);
      prediction.blame(*cause, others);
    }
  }
}

void Selector::run() {
  for (Operation &op : prediction.block) {
    if (statics.contains(&op) || prediction.isInKernel(&op))
      continue;
    if (auto layer = dyn_cast<WeightedOpInterface>(op))
      selectLayer(layer);
    else
      selectOther(&op);
  }
  for (InnerPair pair : findInnerPairs(plan))
    prediction.blame(causes::innerPair, {pair.quantize, pair.reader});
}

Explanation qfuse::predictOnnxRuntime(Prediction &prediction) {
  prediction.checkAxes();
  putBackOnFloats(prediction.block);
  mergeDoublePairs(prediction);
  mergeEqualQuantizers(prediction.block);
  for (QuantizeOp op : propagate(prediction.block))
    if (getOpset(op) >= 21 && getRuntimeType(op, prediction.target) !=
                                  Grid::of(op.getType()).getStorage())
      prediction.blame(causes::propagatedType, {op});
  dropImpliedClamps(prediction.block);
  Selector(prediction).run();
  return prediction.finish(
      cpu, isArm(prediction.target)
               ? "the rules of ONNX Runtime on Arm, as a prediction"
               : "the rules of ONNX Runtime on x86, as a prediction");
}
