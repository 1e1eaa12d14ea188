// The *baseline* is the model without the edits. The edited model runs beside
// it, cut after each layer: the layer's result is measured, and its readers go
// on from the baseline's. The error at a layer or an output is then that of the
// edits since the layers before it, as that layer feels them.
//
// Edits come in three stages, each with one such run: those that round a
// layer's operands, those that round its result, and the rest. A stage is
// charged what it adds to the squared error.

#include "Sensitivity.h"

#include "RelativeError.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "qfuse/Dialect/Names.h"
#include "qfuse/Dialect/Ops.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace qfuse;
using llvm::Error;
using llvm::Expected;

constexpr size_t batches = 2;

namespace {
enum Stage { Operands, Results, Others, NumStages };

/// An output or a layer's result.
struct Point {
  /// Empty for an output.
  std::string id;
  /// The products in each element, and then in all.
  double depth = 0, products = 0;
  /// The squared error that each stage adds.
  std::array<double, NumStages> costs{};
};

class Ranker {
public:
  Ranker(Job &job, ArrayRef<Report::Entry> edits) : job(job), edits(edits) {}
  Expected<std::vector<EditGroup>> rank();

private:
  /// What to deny so that the stages before `end` remain.
  std::vector<std::string> denyFrom(int end) const;
  Error measureStages(ModuleOp baseline);
  Error measureStage(ModuleOp module, Stage stage);
  std::vector<EditGroup> group(Block &baseline) const;

  Job &job;
  ArrayRef<Report::Entry> edits;
  std::string baselinePath;
  /// In the order of the baseline's outputs.
  std::vector<Point> points;
  size_t numOutputs = 0;
  DenseMap<Value, size_t> layerPoints;
};
} // namespace

static Stage getStage(const Report::Entry &edit) {
  StringRef rule = edit.getRule();
  return rule == "quantize-layer" || rule == "limit-pairs" ? Operands
         : rule == "quantize-output"                       ? Results
                                                           : Others;
}

/// How many products each element of the result sums.
static double estimateDepth(WeightedOpInterface layer) {
  constexpr double usualHead = 64;
  auto weight = cast<ShapedType>(layer.getWeightMutable().get().getType());
  std::optional<unsigned> axis = layer.getWeightChannelAxis();
  if (!weight.hasStaticShape() || !axis ||
      (isa<MatMulOp>(layer) && weight.getRank() > 2))
    return usualHead;
  return weight.getNumElements() /
         std::max<double>(weight.getDimSize(*axis), 1);
}

std::vector<std::string> Ranker::denyFrom(int end) const {
  // These would rename the results of layers, or hide them.
  llvm::StringSet<> rules{"fuse", "matmul-to-gemm", "transpose-to-conv"};
  for (const Report::Entry &edit : edits)
    if (getStage(edit) >= end)
      rules.insert(edit.getRule());
  return {rules.keys().begin(), rules.keys().end()};
}

Error Ranker::measureStage(ModuleOp module, Stage stage) {
  auto function = cast<func::FuncOp>(getBody(module).getParentOp());
  llvm::StringMap<Value> floats = findFloats(module);
  SmallVector<Value> probes;
  auto measured = llvm::to_vector(llvm::seq(numOutputs));
  for (size_t index : llvm::seq(numOutputs, points.size())) {
    Value result = floats.lookup(points[index].id);
    if (!result)
      continue;
    Builder builder(function);
    NamedAttribute name(QFuseDialect::idAttrName,
                        builder.getStringAttr("qfuse.cut." + Twine(index)));
    std::ignore = function.insertArgument(
        function.getNumArguments(), result.getType(),
        builder.getDictionaryAttr(name), result.getLoc());
    result.replaceUsesWithIf(
        function.getArguments().back(),
        [](OpOperand &use) { return !isa<func::ReturnOp>(use.getOwner()); });
    probes.push_back(result);
    measured.push_back(index);
  }
  Expected<std::string> path = job.scratch.write(module, probes);
  if (!path)
    return path.takeError();

  std::vector<RelativeError> errors(points.size());
  // An output counts with its worst part.
  std::vector<RelativeError> parts(job.reference->checkpoints.size());
  if (Error error = job.host->run(
          {{baselinePath}, {*path}}, batches,
          [&](ArrayRef<Host::Array> arrays, size_t) {
            ArrayRef<Host::Array> got = arrays.drop_front(points.size());
            for (auto [index, array] :
                 llvm::drop_begin(llvm::zip_equal(measured, got), numOutputs)) {
              errors[index].add(arrays[index], array);
              points[index].products =
                  points[index].depth * array.values.size();
            }
            for (auto [part, checkpoint] :
                 llvm::zip_equal(parts, job.reference->checkpoints))
              if (std::optional<size_t> index = checkpoint.output)
                part.add(arrays[*index], got[*index], checkpoint.label.slice,
                         checkpoint.zeroPoint);
          }))
    return error;
  job.scratch.remove(*path);

  auto charge = [&](Point &point, const RelativeError &error) {
    double earlier = llvm::sum_of(ArrayRef(point.costs).take_front(stage));
    point.costs[stage] = std::max(
        point.costs[stage], std::pow(error.get().value_or(0), 2) - earlier);
  };
  for (auto [point, error] : llvm::zip_equal(points, errors))
    charge(point, error);
  for (auto [part, checkpoint] :
       llvm::zip_equal(parts, job.reference->checkpoints))
    if (checkpoint.output)
      charge(points[*checkpoint.output], part);
  return Error::success();
}

Error Ranker::measureStages(ModuleOp baseline) {
  Block &body = getBody(baseline);
  numOutputs = body.getTerminator()->getNumOperands();
  points.resize(numOutputs);
  SmallVector<Value> probes;
  for (auto layer : body.getOps<WeightedOpInterface>())
    if (Value result = layer->getResult(0); getId(result)) {
      layerPoints[result] = points.size();
      points.push_back({getId(result).str(), estimateDepth(layer)});
      probes.push_back(result);
    }
  if (Error error = job.scratch.write(baseline, probes).moveInto(baselinePath))
    return error;
  for (Stage stage : {Operands, Results, Others})
    if (llvm::is_contained(llvm::map_range(edits, getStage), stage))
      if (Error error = job.run(denyFrom(stage + 1),
                                [&](ModuleOp module, Report &) {
                                  return measureStage(module, stage);
                                })
                            .takeError())
        return error;
  job.scratch.remove(baselinePath);
  return Error::success();
}

std::vector<EditGroup> Ranker::group(Block &baseline) const {
  // For each stage, the costliest point that a value reaches before any other.
  using Reach = std::array<std::optional<size_t>, NumStages>;
  DenseMap<Value, Reach> reaches;
  auto offer = [&](Reach &reach, const Reach &other) {
    for (auto [stage, best, point] : llvm::enumerate(reach, other))
      if (point &&
          (!best || points[*best].costs[stage] < points[*point].costs[stage]))
        best = point;
  };
  for (OpOperand &output : baseline.getTerminator()->getOpOperands()) {
    size_t index = output.getOperandNumber();
    offer(reaches[output.get()], {index, index, index});
  }
  llvm::StringMap<Value> values;
  llvm::StringMap<Reach> nodeReaches;
  for (Operation &op : llvm::reverse(baseline.without_terminator())) {
    Reach reach;
    for (Value result : op.getResults()) {
      auto own = layerPoints.find(result);
      offer(reach, own == layerPoints.end()
                       ? reaches.lookup(result)
                       : Reach{own->second, own->second, own->second});
      if (StringAttr id = getId(result))
        values[id] = result;
    }
    for (Value operand : op.getOperands())
      offer(reaches[operand], reach);
    for (StringAttr node : getNodeNames(op.getLoc()))
      offer(nodeReaches[node], reach);
  }

  struct Group {
    EditGroup ids;
    double cost = 0, products = 0;
  };
  std::map<std::pair<std::optional<size_t>, Stage>, Group> groups;
  llvm::StringMap<const Report::Entry *> layerEdits;
  for (const Report::Entry &edit : edits)
    if (edit.getRule() == "quantize-layer" && !edit.nodes.empty())
      layerEdits[edit.nodes.front()] = &edit;
  for (const Report::Entry &edit : edits) {
    Stage stage = getStage(edit);
    Reach reach;
    if (stage == Results)
      reach = reaches.lookup(values.lookup(edit.getSubject()));
    if (!reach[stage])
      for (const std::string &node : edit.nodes)
        offer(reach, nodeReaches.lookup(node));
    Group &own = groups[{reach[stage], stage}];
    own.cost = reach[stage] ? points[*reach[stage]].costs[stage] : 0;
    own.ids.push_back(edit.id);
    // A layer whose result stays float is no integer kernel, and is faster with
    // a float weight.
    const Report::Entry *layer = stage == Others || edit.nodes.empty()
                                     ? nullptr
                                     : layerEdits.lookup(edit.nodes.front());
    if (layer && layer != &edit && stage == Results)
      own.ids.push_back(layer->id);
    if (std::optional point =
            layer ? nodeReaches.lookup(layer->nodes.front())[Operands]
                  : std::nullopt)
      own.products += points[*point].products;
  }

  // Each denial also costs conversions, which are taken to weigh as much as
  // half an average layer.
  double least =
      llvm::sum_of(llvm::map_range(points, std::mem_fn(&Point::products))) /
          points.size() / 2 +
      1;
  auto sorted = llvm::to_vector(llvm::make_second_range(groups));
  auto rank = [&](const Group &own) {
    return std::tuple(-own.cost / (own.products + least), own.ids.front());
  };
  std::ranges::sort(sorted, {}, rank);
  std::vector<EditGroup> ranked;
  for (Group &own : sorted)
    ranked.push_back(std::move(own.ids));
  return ranked;
}

Expected<std::vector<EditGroup>> Ranker::rank() {
  std::vector<EditGroup> ranked;
  if (Error error = job.run(denyFrom(Operands),
                            [&](ModuleOp baseline, Report &) {
                              Error failure = measureStages(baseline);
                              ranked = group(getBody(baseline));
                              return failure;
                            })
                        .takeError())
    return error;
  return ranked;
}

Expected<std::vector<EditGroup>>
qfuse::rankEdits(Job &job, ArrayRef<Report::Entry> edits) {
  return Ranker(job, edits).rank();
}
