// Runtimes that fuse the target's chains: qfuse's own back end, and TensorRT.
//
// TensorRT first moves quantizers up and dequantizers down, without changing a
// scale. Its kernels then have one type for their result and their side inputs,
// where qfuse's may mix floats and codes.

#include "Prediction.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"
#include "qfuse/Analysis/InnerPairs.h"
#include "qfuse/Analysis/Ranges.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Target/ONNX/Import.h"
#include "qfuse/Transforms/Passes.h"

using namespace mlir;
using namespace qfuse;

constexpr Machine gpu{
    .floatProducts = 4e7, .integerProducts = 1.6e8, .bytes = 1e6, .launch = 3};

static void warnOfOpaqueNode(Prediction &prediction, OpaqueOp op) {
  StringRef type = op.getOpType();
  if (llvm::is_contained({"ConvInteger", "DynamicQuantizeLinear",
                          "MatMulInteger", "QLinearConv", "QLinearMatMul"},
                         type))
    prediction.blame(causes::integerOps, {op});
  if (type != "QuantizeLinear" && type != "DequantizeLinear")
    return;
  if (std::optional scales =
          op.getNumOperands() > 1 ? readFloats(op.getOperand(1)) : std::nullopt;
      scales && llvm::any_of(*scales, [](float scale) { return scale <= 0; }))
    prediction.blame(causes::scaleSign, {op});
}

static bool isInt4Weight(DequantizeOp op) {
  auto isProduct = [](Operation *reader) {
    if (isa<TransposeOp>(reader) && reader->hasOneUse())
      reader = *reader->user_begin();
    return isa<MatMulOp>(reader);
  };
  return Grid::of(op.getInput()).getStorage().bits == 4 && isConstant(op) &&
         op.getType().getRank() > 0 &&
         op.getType().getShape().back() % 2 == 0 &&
         llvm::all_of(op->getUsers(), isProduct);
}

static void warnOfRefusals(Prediction &prediction) {
  const Target &target = prediction.target;
  prediction.checkAxes();
  for (Operation &op : prediction.block) {
    if (wasQOperator(&op) ||
        (!target.integerMoves && wasOnIntegers(&op) && !isa<ClampOp>(op)))
      prediction.blame(causes::integerOps, &op);
    if (auto opaque = dyn_cast<OpaqueOp>(op))
      warnOfOpaqueNode(prediction, opaque);
    auto dequantize = dyn_cast<DequantizeOp>(op);
    Grid grid = dequantize ? Grid::of(dequantize.getInput()) : Grid();
    if (!grid)
      continue;
    if (grid.getStorage().bits == 32)
      prediction.blame(causes::quantizedBias, &op);
    else if (grid.getStorage().bits < 8 && !isInt4Weight(dequantize))
      prediction.blame(causes::narrowCodes, &op);
    else if (grid.getStorage().bits > 8 ||
             llvm::any_of(grid.getChannels(), [](numerics::Quantizer channel) {
               return !channel.storage.isSigned || channel.zeroPoint != 0;
             }))
      prediction.blame(
          causes::asymmetric,
          {dequantize.getInput().getDefiningOp<QuantizeOp>(), &op});
  }
}

namespace {
class ChainPredictor {
public:
  explicit ChainPredictor(Prediction &prediction)
      : prediction(prediction), plan(prediction.block, prediction.target),
        ranges(plan), statics(findStaticOps(prediction.block)),
        beforeQuantizers(findOpsBeforeQuantizers(prediction.block)),
        mixesTypes(prediction.target.predictor == Target::Predictor::Fused) {}
  void run();

private:
  void addGroup(const Plan::Group &group);
  void blameQuantizer(QuantizeOp op);

  Prediction &prediction;
  Plan plan;
  Ranges ranges;
  DenseSet<Operation *> statics, beforeQuantizers;
  bool mixesTypes;
  /// For the last op of a group, an op of it that wants codes and reads floats.
  DenseMap<Operation *, Operation *> readsFloats;
};
} // namespace

static Operation *findFloatReader(Value value) {
  auto readers = value.getUsers();
  auto found = llvm::find_if(readers, [](Operation *reader) {
    return !isa<QuantizeOp>(reader) && !readsOnlyShape(reader);
  });
  return found == readers.end() ? nullptr : *found;
}

void ChainPredictor::addGroup(const Plan::Group &group) {
  if (statics.contains(group.back()))
    return;
  auto layer = dyn_cast<WeightedOpInterface>(group.front());
  bool hasCodes = true;
  Ops withCodes;
  for (Operation *op : ArrayRef(group).drop_front(layer ? 1 : 0))
    for (Value operand : op->getOperands()) {
      Operation *source = operand.getDefiningOp();
      if (statics.contains(source) || llvm::is_contained(group, source))
        continue;
      hasCodes &= !!ranges.getGrid(operand);
      if (ranges.getGrid(operand))
        withCodes.append({op, source});
      else if (prediction.target.wantsQuantizedInputs(op))
        readsFloats[group.back()] = op;
    }

  bool isInteger = hasCodes;
  if (layer) {
    bool hasWeight = !!ranges.getGrid(layer.getWeightMutable().get());
    isInteger = hasWeight && ranges.getGrid(layer.getInputMutable().get());
    if (!isInteger)
      prediction.blame(
          !statics.contains(layer.getWeightMutable().get().getDefiningOp())
              ? causes::floatProduct
          : hasWeight ? causes::floatInput
                      : causes::floatWeight,
          {layer});
  }

  Value result = group.back()->getResult(0);
  Ops quantizers =
      llvm::filter_to_vector<4>(result.getUsers(), llvm::IsaPred<QuantizeOp>);
  llvm::sort(quantizers, std::mem_fn(&Operation::isBeforeInBlock));
  bool isUniform = isInteger && hasCodes && quantizers.size() == 1 &&
                   !findFloatReader(result);
  Ops ops(group);
  if (mixesTypes || isUniform) {
    ops.append(quantizers);
    for (Operation *op : group)
      prediction.takeCodes(op);
  } else if (layer && isInteger) {
    prediction.takeCodes(layer);
  }
  prediction.addKernel(ops, isInteger && (layer || mixesTypes || isUniform));
  if (!mixesTypes && isInteger && quantizers.empty() && !withCodes.empty() &&
      beforeQuantizers.contains(group.back()) &&
      prediction.target.wantsQuantizedInputs(withCodes.front()))
    prediction.blame(causes::floatOutput, withCodes);
}

void ChainPredictor::blameQuantizer(QuantizeOp op) {
  Value input = op.getInput();
  Operation *producer = input.getDefiningOp();
  if (isa_and_present<DequantizeOp>(producer)) {
    auto joins =
        llvm::make_filter_range(op->getUsers(), llvm::IsaPred<ConcatOp>);
    if (joins.empty())
      prediction.blame(causes::requantize, {op, producer});
    else
      prediction.blame(causes::concatScales, {*joins.begin(), op, producer});
    return;
  }
  // It would run alone anyway after an input, or after an op such as Softmax.
  if (!prediction.isInKernel(producer) && !plan.getMovable(producer))
    return;

  Operation *reader = findFloatReader(input),
            *needy = readsFloats.lookup(producer);
  if (isa_and_present<AddOp>(reader) || isa_and_present<AddOp>(needy))
    prediction.blame(causes::floatSkip,
                     {isa_and_present<AddOp>(reader) ? reader : needy, op});
  else if (reader)
    prediction.blame(plan.getMovable(reader) ? causes::lateQuantizer
                                             : causes::floatReader,
                     {reader, op});
  else if (llvm::count_if(input.getUsers(), llvm::IsaPred<QuantizeOp>) > 1)
    prediction.blame(causes::siblingScales, {op});
  else if (needy)
    prediction.blame(causes::floatInput, {needy, op});
  else if (plan.getMovable(producer))
    prediction.blame(causes::lateQuantizer, {producer, op});
}

void ChainPredictor::run() {
  for (const Plan::Group &group : plan.getGroups())
    addGroup(group);
  for (auto op : prediction.block.getOps<QuantizeOp>())
    if (!prediction.isInKernel(op) && !statics.contains(op))
      blameQuantizer(op);
  if (prediction.target.allows("drop-pair"))
    for (InnerPair pair : findInnerPairs(plan))
      prediction.blame(causes::innerPair,
                       {pair.quantize, pair.reader, pair.sigmoid});
  if (mixesTypes)
    for (auto norm : prediction.block.getOps<BatchNormOp>())
      if (norm.getInput().getDefiningOp<WeightedOpInterface>())
        prediction.blame(causes::batchNorm, {norm});
}

FailureOr<Explanation> qfuse::predictChains(Prediction &prediction,
                                            StringRef targetName) {
  if (prediction.target.predictor == Target::Predictor::Fused) {
    ChainPredictor(prediction).run();
    if (prediction.schedule)
      return prediction.finish(
          gpu, "the launches that qfuse schedules for the file as it stands, "
               "and their estimated times on sm_80");
    return prediction.finish(
        gpu, "the target's supergroups" +
                 (prediction.obstacle.empty()
                      ? ""
                      : ", since qfuse " + prediction.obstacle));
  }
  warnOfRefusals(prediction);
  auto module = prediction.block.getParentOp()->getParentOfType<ModuleOp>();
  PassManager manager(module.getContext());
  manager.enableVerifier(false);
  manager.addPass(createPropagateQDQPass({.target = targetName.str()}));
  if (failed(manager.run(module)))
    return failure();
  ChainPredictor(prediction).run();
  return prediction.finish(
      gpu,
      "TensorRT's documented rules, as a prediction; TensorRT was not run");
}
