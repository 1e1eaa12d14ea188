// The *baseline* is the model without the edits. Each piece of the edited model
// has a cost in error, and goes away if certain edits are denied. Those edits
// have a price in time.

#include "Ranking.h"

#include "Sensitivity.h"
#include "qfuse/Analysis/Plan.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Dialect/Names.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace qfuse;
using llvm::Error;
using llvm::Expected;
using Ids = std::vector<std::string>;

/// Times, in multiplications of a layer: of moving or converting an element,
/// and of starting a kernel.
constexpr double elementTime = 32, kernelTime = 2e4;

/// These exact edits would rename or hide the tensors that cuts are made at.
constexpr StringLiteral renamingRules[] = {
    "absorb-clamp", "fuse",          "matmul-to-gemm",
    "pad-channels", "restore-layer", "transpose-to-conv"};
/// The rules that give a tensor a quantizer, and have its id for a subject.
/// Where one is denied, another would step in.
constexpr StringLiteral tensorRules[] = {"quantize-input", "quantize-skip",
                                         "quantize-output", "quantize-tensor"};

Ids qfuse::getRules(ArrayRef<Report::Entry> edits) {
  llvm::SetVector<StringRef> rules;
  for (const Report::Entry &edit : edits) {
    rules.insert(edit.getRule());
    if (llvm::is_contained(tensorRules, edit.getRule()))
      rules.insert_range(tensorRules);
  }
  return {rules.begin(), rules.end()};
}

static std::string getEditId(StringRef rule, Value subject) {
  StringAttr id = getId(subject);
  return (rule + ":" + (id ? id.getValue() : "")).str();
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

namespace {
/// Finds the edits that each piece depends on.
class Causes {
public:
  Causes(const Plan &plan, ArrayRef<Report::Entry> edits, ArrayRef<Cut> cuts);

  Ids find(const Cut &cut) const;
  double getPrice(const Cut &cut, ArrayRef<std::string> ids) const;

private:
  void addEditsOf(Operation *op, Ids &ids) const;
  /// Adds the edits between the nearest cut results and `operand`.
  void addEditsBefore(Value operand, Ids &ids) const;

  llvm::StringMap<SmallVector<const Report::Entry *, 2>> editsByNode;
  DenseSet<Value> results;
  /// For the result of a kernel that must write codes, the kernel's layer.
  DenseMap<Value, Operation *> writers;
  /// By the id of the edit that quantizes the layer.
  llvm::StringMap<double> layerTimes;
};
} // namespace

Causes::Causes(const Plan &plan, ArrayRef<Report::Entry> edits,
               ArrayRef<Cut> cuts) {
  for (const Report::Entry &edit : edits)
    if (!llvm::is_contained(tensorRules, edit.getRule()))
      for (const std::string &node : edit.nodes)
        editsByNode[node].push_back(&edit);
  for (const Plan::Group &group : plan.getGroups())
    if (isa<WeightedOpInterface>(group.front()) &&
        plan.getTarget().needsQuantizedOutput(group.front()))
      writers[group.back()->getResult(0)] = group.front();
  for (const Cut &cut : cuts) {
    if (cut.use)
      continue;
    results.insert(cut.value);
    if (auto layer = cut.value.getDefiningOp<WeightedOpInterface>())
      layerTimes[getEditId("quantize-layer", cut.value)] =
          cut.numElements * (estimateDepth(layer) + elementTime);
  }
}

void Causes::addEditsOf(Operation *op, Ids &ids) const {
  if (isa<WeightedOpInterface>(op))
    ids.push_back(getEditId("quantize-layer", op->getResult(0)));
  for (StringAttr node : getNodeNames(op->getLoc()))
    for (const Report::Entry *edit : editsByNode.lookup(node))
      ids.push_back(edit->id);
}

Ids Causes::find(const Cut &cut) const {
  Ids ids;
  if (!cut.use) {
    Operation *op = cut.value.getDefiningOp();
    addEditsOf(op, ids);
    if (cut.includesOperands)
      for (Value operand : op->getOperands())
        if (!isConstant(operand))
          addEditsBefore(operand, ids);
    return ids;
  }
  if (isa<WeightedOpInterface>(cut.use->getOwner()))
    ids.push_back(
        getEditId("quantize-layer", cut.use->getOwner()->getResult(0)));
  addEditsBefore(cut.value, ids);
  return ids;
}

void Causes::addEditsBefore(Value operand, Ids &ids) const {
  // A dense block's concats reach far back, and the nearest part stands for
  // all.
  constexpr size_t maxValues = 32;
  llvm::SetVector<Value> way;
  way.insert(operand);
  for (size_t next = 0; next < std::min(way.size(), maxValues); ++next) {
    Value value = way[next];
    for (StringRef rule : tensorRules)
      ids.push_back(getEditId(rule, value));
    // Such a layer is then no integer kernel, and faster with a float weight.
    if (Operation *writer = writers.lookup(value))
      ids.push_back(getEditId("quantize-layer", writer->getResult(0)));
    Operation *op = value.getDefiningOp();
    if (!op || results.contains(value))
      continue;
    addEditsOf(op, ids);
    way.insert_range(
        llvm::make_filter_range(op->getOperands(), std::not_fn(isConstant)));
  }
}

double Causes::getPrice(const Cut &cut, ArrayRef<std::string> ids) const {
  double price = kernelTime + elementTime * cut.numElements;
  for (const std::string &id : ids)
    price += layerTimes.lookup(id);
  return price;
}

namespace {
struct Piece {
  Ids causes;
  double price = 0, cost = 0;
};
} // namespace

static std::vector<Denial> order(std::vector<Piece> pieces,
                                 ArrayRef<Report::Entry> edits) {
  std::ranges::sort(pieces, {}, [](const Piece &piece) {
    return std::pair<double, const Ids &>(-piece.cost / piece.price,
                                          piece.causes);
  });
  double total =
      llvm::sum_of(llvm::map_range(pieces, std::mem_fn(&Piece::cost)));
  std::vector<Denial> denials;
  llvm::StringMap<size_t> steps;
  for (const Piece &piece : pieces) {
    if (piece.cost == 0 || piece.causes.empty())
      continue;
    size_t next = denials.size(), last = 0;
    Denial denial;
    for (const std::string &id : piece.causes) {
      auto [step, isNew] = steps.try_emplace(id, next);
      if (isNew)
        denial.ids.push_back(id);
      last = std::max(last, step->second);
    }
    if (last == next)
      denials.push_back(std::move(denial));
    denials[last].gain += piece.cost / total;
  }
  // What no piece accounts for goes last.
  Denial rest;
  for (const Report::Entry &edit : edits)
    if (!steps.contains(edit.id))
      rest.ids.push_back(edit.id);
  if (!rest.ids.empty())
    denials.push_back(std::move(rest));
  return denials;
}

Expected<std::vector<Denial>> qfuse::rankEdits(Job &job,
                                               ArrayRef<Report::Entry> edits,
                                               ArrayRef<size_t> batches) {
  Ids rules = getRules(edits);
  rules.insert(rules.end(), std::begin(renamingRules), std::end(renamingRules));

  std::vector<Piece> pieces;
  auto rank = [&](ModuleOp baseline, Report &) -> Error {
    std::vector<Cut> cuts;
    auto cut = [&](ModuleOp edited, Report &) {
      return measureCuts(job, baseline, edited, batches).moveInto(cuts);
    };
    if (Error error =
            job.run(Ids(std::begin(renamingRules), std::end(renamingRules)),
                    cut)
                .takeError())
      return error;
    FailureOr<Target> target =
        Target::load(job.pipeline.target, baseline.getLoc());
    if (failed(target))
      return llvm::createStringError("the target can no longer be read");
    Causes causes(Plan(getBody(baseline), *target), edits, cuts);
    for (const Cut &each : cuts) {
      Piece &piece = pieces.emplace_back(Piece{causes.find(each)});
      std::ranges::sort(piece.causes);
      piece.causes.erase(llvm::unique(piece.causes), piece.causes.end());
      piece.price = causes.getPrice(each, piece.causes);
    }
    Expected<std::vector<double>> costs =
        measureSensitivity(job, baseline, cuts, batches);
    if (!costs)
      return costs.takeError();
    for (auto [piece, cost] : llvm::zip_equal(pieces, *costs))
      piece.cost = cost;
    return Error::success();
  };
  if (Error error = job.run(rules, rank).takeError())
    return error;
  return order(std::move(pieces), edits);
}
