// From kernels of ops to steps with costs, and from blames to findings.

#include "Prediction.h"

#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "qfuse/Analysis/Plan.h"
#include "qfuse/Analysis/Unmodelled.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Dialect/Names.h"
#include "qfuse/Target/ONNX/OpTable.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace qfuse;
using Step = Explanation::Step;

DenseSet<Operation *> qfuse::findStaticOps(Block &block) {
  DenseSet<Operation *> found;
  for (Operation &op : block.without_terminator())
    if (llvm::all_of(op.getOperands(), [&](Value operand) {
          return found.contains(operand.getDefiningOp());
        }))
      found.insert(&op);
  return found;
}

DenseSet<Operation *> qfuse::findOpsBeforeQuantizers(Block &block) {
  DenseSet<Operation *> found;
  for (Operation &op : llvm::reverse(block))
    if (llvm::any_of(op.getUsers(), [&](Operation *reader) {
          return isa<QuantizeOp>(reader) || found.contains(reader);
        }))
      found.insert(&op);
  return found;
}

void Prediction::addKernel(ArrayRef<Operation *> ops, bool isInteger) {
  for (Operation *op : ops)
    kernelOf[op] = kernels.size();
  kernels.push_back({Ops(ops), isInteger});
}

bool Prediction::runsAlone(DequantizeOp op) const {
  return !isInKernel(op) &&
         llvm::any_of(op->getUsers(), [&](Operation *reader) {
           return !takesCodes.contains(reader);
         });
}

void Prediction::blame(const Cause &cause, ArrayRef<Operation *> ops) {
  // The rules for 8-bit integers say nothing of such a layer.
  if (auto layer = dyn_cast_if_present<WeightedOpInterface>(ops.front());
      layer && &cause != &causes::otherFormat && readsOtherFormat(layer))
    return;
  Blame &blame = blames[&cause];
  ++blame.instances;
  for (Operation *op : ops)
    if (op) {
      blame.nodes.insert_range(getNodeNames(op->getLoc()));
      blame.places.insert(op->getLoc());
    }
}

void Prediction::checkAxes() {
  for (auto op : block.getOps<QuantizeOp>())
    if (!Grid::of(op.getType()).isPerTensor() && !isConstant(op))
      blame(causes::channelActivations, {op});
  for (auto layer : block.getOps<WeightedOpInterface>())
    if (auto source =
            layer.getWeightMutable().get().getDefiningOp<DequantizeOp>();
        source && isConstant(source))
      if (std::optional axis = Grid::of(source.getInput()).getAxis();
          axis && axis != layer.getWeightChannelAxis())
        blame(causes::weightAxis, {layer, source});
}

//===----------------------------------------------------------------------===//
// Costs
//===----------------------------------------------------------------------===//

/// An extent that is not known counts as 1.
static double countElements(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  double count = 1;
  for (int64_t extent : type ? type.getShape() : ArrayRef<int64_t>())
    count *= std::max<int64_t>(extent, 1);
  return count;
}

static double countBytes(Value value) {
  Type element = getElementTypeOrSelf(value);
  Grid grid = Grid::of(value);
  return countElements(value) / 8 *
         (grid                     ? grid.getStorage().bits
          : element.isIntOrFloat() ? element.getIntOrFloatBitWidth()
                                   : 32);
}

static double countProducts(WeightedOpInterface layer) {
  Value weight = layer.getWeightMutable().get();
  auto type = dyn_cast<RankedTensorType>(weight.getType());
  if (!type || type.getRank() < 2)
    return 0;
  auto extent = [&](int64_t axis) {
    return std::max<int64_t>(type.getDimSize(axis), 1);
  };
  if (auto matmul = dyn_cast<MatMulOp>(*layer))
    return countElements(matmul) *
           extent(type.getRank() - (matmul.getTransposeWeight() ? 1 : 2));
  Value swept =
      isa<ConvOp>(layer) ? layer->getResult(0) : layer.getInputMutable().get();
  return countElements(swept) * countElements(weight) / extent(0);
}

static std::string formatShape(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  SmallVector<std::string> extents;
  for (int64_t extent : type ? type.getShape() : ArrayRef<int64_t>())
    extents.push_back(extent < 0 ? "?" : std::to_string(extent));
  return llvm::join(extents, "x");
}

static std::string getLabel(Operation *op) {
  if (isa<ClampOp, MathOp, NormalizeOp, OpaqueOp, PickOp, ReduceOp>(op))
    return getOnnxOpType(op).str();
  if (isa<QuantizeOp, DequantizeOp>(op))
    return isa<QuantizeOp>(op) ? "Q" : "DQ";
  if (isa<MatMulOp>(op))
    return "MatMul";
  return llvm::convertToCamelFromSnakeCase(op->getName().stripDialect(), true);
}

/// Whether `op` only works out shapes or indices.
static bool isBookkeeping(Operation *op) {
  return op->getNumResults() > 0 &&
         llvm::all_of(op->getResultTypes(), [](Type type) {
           return getElementTypeOrSelf(type).isInteger(64);
         });
}

//===----------------------------------------------------------------------===//
// Steps
//===----------------------------------------------------------------------===//

namespace {
struct StepWriter {
  void addEnd(Step::Kind kind, StringAttr name, Value value);
  void add(ArrayRef<Operation *> ops, Step::Kind kind, bool isInteger);
  void addEdge(Value value, Step &step) const;
  void shareLaunches();

  const Machine &machine;
  const DenseSet<Operation *> &takesCodes;
  const std::optional<Prediction::Schedule> &schedule;
  std::vector<Step> steps;
  /// Per step, what it would cost on integers alone.
  std::vector<double> bestCosts;
  DenseMap<Value, size_t> writers{0};
  DenseMap<Location, SmallVector<size_t, 1>> stepsAt{0};
};
} // namespace

void StepWriter::addEdge(Value value, Step &step) const {
  auto writer = writers.find(value);
  if (writer == writers.end() ||
      llvm::any_of(step.inputs, [&](const Explanation::Edge &edge) {
        return edge.from == writer->second;
      }))
    return;
  step.inputs.push_back({writer->second,
                         !isa<FloatType>(getElementTypeOrSelf(value)),
                         formatShape(value)});
}

void StepWriter::addEnd(Step::Kind kind, StringAttr name, Value value) {
  Step step{.kind = kind, .nodes = {name ? name.str() : ""}};
  if (kind == Step::Input)
    writers[value] = steps.size();
  else
    addEdge(value, step);
  steps.push_back(std::move(step));
  bestCosts.push_back(0);
}

void StepWriter::add(ArrayRef<Operation *> ops, Step::Kind kind,
                     bool isInteger) {
  Step step{kind, isInteger};
  llvm::SetVector<Value> moved;
  llvm::SetVector<StringAttr> nodes;
  llvm::SetVector<size_t> launches;
  double products = 0;
  auto isOwn = [&](Operation *op) { return llvm::is_contained(ops, op); };
  for (Operation *op : ops) {
    if (ops.size() == 1 || !isa<DequantizeOp>(op)) {
      step.ops.push_back(getLabel(op));
      if (schedule)
        launches.insert_range(schedule->launchesOf.lookup(op));
    }
    nodes.insert_range(getNodeNames(op->getLoc()));
    stepsAt[op->getLoc()].push_back(steps.size());
    for (Value operand : op->getOperands()) {
      if (isOwn(operand.getDefiningOp()))
        continue;
      if (auto source = operand.getDefiningOp<DequantizeOp>();
          source && takesCodes.contains(op))
        operand = source.getInput();
      moved.insert(operand);
      addEdge(operand, step);
    }
    for (Value result : op->getResults())
      if (!llvm::all_of(result.getUsers(), isOwn))
        moved.insert(result);
    step.otherLayers += HiddenLayers::of(op).getTotal();
    step.otherFloatLayers += HiddenLayers::of(op).floats;
    if (auto layer = dyn_cast<WeightedOpInterface>(op)) {
      step.hasOtherFormat = readsOtherFormat(layer);
      products = countProducts(layer);
      step.layer.emplace();
      for (StringAttr name : getNodeNames(op->getLoc()))
        step.layer->push_back(name.str());
    }
  }
  for (StringAttr name : nodes)
    step.nodes.push_back(name.str());
  for (Operation *op : ops)
    for (Value result : op->getResults())
      writers[result] = steps.size();

  double bytes = 0, elements = 0;
  for (Value value : moved) {
    bytes += countBytes(value);
    elements += countElements(value);
  }
  step.launches.assign(launches.begin(), launches.end());
  if (schedule && (launches.empty() || kind == Step::View))
    step.kind = launches.empty() ? Step::View : Step::Reformat;
  if (step.kind != Step::View)
    step.cost = machine.launch + bytes / machine.bytes +
                products / (isInteger ? machine.integerProducts
                                      : machine.floatProducts);
  // Without a layer of its own, a step that is blamed would be fused away.
  bestCosts.push_back(step.layer ? machine.launch + elements / machine.bytes +
                                       products / machine.integerProducts
                                 : 0);
  steps.push_back(std::move(step));
}

/// Divides the estimate of each launch among its steps, by their rough costs.
void StepWriter::shareLaunches() {
  std::vector<double> totals(schedule->estimates.size());
  for (const Step &step : steps)
    for (size_t launch : step.launches)
      totals[launch] += step.cost;
  for (auto [step, best] : llvm::zip_equal(steps, bestCosts)) {
    double factor = 0;
    for (size_t launch : step.launches)
      factor += schedule->estimates[launch] / totals[launch];
    step.cost *= factor;
    best *= factor;
  }
}

Explanation Prediction::finish(const Machine &machine, StringRef basis) {
  StepWriter writer{machine, takesCodes, schedule};
  for (Value input : block.getArguments())
    writer.addEnd(Step::Input, getId(input), input);

  DenseSet<Operation *> statics = findStaticOps(block);
  for (Operation &op : block.without_terminator()) {
    if (auto found = kernelOf.find(&op); found != kernelOf.end()) {
      const Kernel &kernel = kernels[found->second];
      bool isFree = isa<ReshapeOp>(kernel.ops.front());
      if (&op == kernel.ops.back())
        writer.add(kernel.ops, isFree ? Step::View : Step::Kernel,
                   kernel.isInteger);
      continue;
    }
    auto dequantize = dyn_cast<DequantizeOp>(op);
    if (statics.contains(&op) || isBookkeeping(&op) ||
        (dequantize && !runsAlone(dequantize)))
      continue;
    writer.add(&op,
               isa<QuantizeOp, DequantizeOp>(op)   ? Step::Conversion
               : isa<ReshapeOp, ReinterpretOp>(op) ? Step::View
                                                   : Step::Kernel,
               op.getNumResults() > 0 && Grid::of(op.getResult(0)));
  }
  auto function = cast<FunctionOpInterface>(block.getParentOp());
  for (auto [index, value] :
       llvm::enumerate(block.getTerminator()->getOperands()))
    writer.addEnd(Step::Output,
                  function.getResultAttrOfType<StringAttr>(
                      index, QFuseDialect::idAttrName),
                  value);

  Explanation explanation{.basis = basis.str()};
  if (schedule) {
    writer.shareLaunches();
    explanation.launches = schedule->estimates.size();
  }
  std::vector<unsigned> numCauses(writer.steps.size());
  for (const auto &[cause, blame] : blames) {
    Explanation::Finding &finding =
        explanation.findings.emplace_back(Explanation::Finding{
            cause->name.str(), cause->reason.str(), cause->blocks.str(),
            cause->fix.str(), stringifyEditKind(cause->fixKind).str(),
            cause->blocks.empty(), blame.instances});
    for (StringAttr name : blame.nodes)
      finding.nodes.push_back(name.str());
    llvm::SetVector<size_t> steps;
    for (Location place : blame.places)
      steps.insert_range(writer.stepsAt.lookup(place));
    for (size_t step : steps) {
      finding.steps.push_back(step);
      numCauses[step] += !finding.isWarning;
    }
  }

  double total = 0;
  for (const Step &step : writer.steps)
    total += step.cost;
  for (Explanation::Finding &finding : explanation.findings)
    for (size_t step : finding.steps)
      if (double excess = writer.steps[step].cost - writer.bestCosts[step];
          !finding.isWarning && excess > 0)
        finding.cost += excess / numCauses[step] / total;
  for (Step &step : writer.steps)
    step.cost = step.cost > 0 ? step.cost / total : 0;
  llvm::sort(explanation.findings, [](const auto &a, const auto &b) {
    return std::tie(a.isWarning, a.cost, b.cause) >
           std::tie(b.isWarning, b.cost, a.cause);
  });
  explanation.steps = std::move(writer.steps);
  return explanation;
}
