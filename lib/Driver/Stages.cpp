// A stage takes the model's inputs and the tensors that earlier stages left
// with the host. It has its own copy of what is computed from constants.

#include "Stages.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"
#include "qfuse/Dialect/Names.h"
#include "qfuse/Dialect/Ops.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace qfuse;

/// A stage ends once its weights and its probes' needs exceed this.
constexpr size_t stageBytes = 64 << 20;

/// Whether the host can hold `value` as an array, and a file can name it.
static bool canCarry(Value value) {
  auto type = dyn_cast<TensorType>(value.getType());
  Type element = type ? type.getElementType() : Type();
  return element && getId(value) &&
         (isa<Float16Type, Float32Type, Float64Type>(element) ||
          (element.isInteger() &&
           (element.isInteger(1) || element.getIntOrFloatBitWidth() >= 8)));
}

static size_t getConstantBytes(Value value) {
  auto constant = value.getDefiningOp<ConstantOp>();
  ShapedType type = constant ? constant.getValue().getShapedType() : nullptr;
  return type ? type.getNumElements() * type.getElementTypeBitWidth() / 8 : 0;
}

/// The ops that depend on an input and that some probe needs, in order.
static SmallVector<Operation *>
findNeededOps(Block &body, const llvm::MapVector<Value, size_t> &probes) {
  DenseSet<Value> needed(llvm::from_range, probes.keys()),
      dependent(llvm::from_range, body.getArguments());
  auto holdsAny = [](const DenseSet<Value> &set, ValueRange values) {
    return llvm::any_of(values,
                        [&](Value value) { return set.contains(value); });
  };
  for (Operation &op : llvm::reverse(body))
    if (holdsAny(needed, op.getResults()))
      needed.insert_range(op.getOperands());
  SmallVector<Operation *> ops;
  for (Operation &op : body)
    if (holdsAny(needed, op.getResults()) &&
        holdsAny(dependent, op.getOperands())) {
      dependent.insert_range(op.getResults());
      ops.push_back(&op);
    }
  return ops;
}

std::vector<Stage>
qfuse::planStages(Block &body, const llvm::MapVector<Value, size_t> &probes) {
  SmallVector<Operation *> ops = findNeededOps(body, probes);
  DenseMap<Value, Operation *> lastReaders;
  for (Operation *op : ops)
    for (Value operand : op->getOperands())
      lastReaders[operand] = op;

  std::vector<Stage> stages(1);
  size_t bytes = 0;
  auto addProbes = [&](ValueRange values) {
    for (Value value : values)
      if (probes.contains(value)) {
        stages.back().probes.push_back(value);
        bytes += probes.lookup(value);
      }
  };
  addProbes(body.getArguments());
  llvm::SetVector<Value> live;
  for (Operation *op : ops) {
    if (bytes > stageBytes && llvm::all_of(live, canCarry)) {
      stages.back().carried = live;
      stages.emplace_back();
      bytes = 0;
    }
    stages.back().ops.push_back(op);
    for (Value operand : op->getOperands()) {
      bytes += getConstantBytes(operand);
      if (lastReaders.lookup(operand) == op)
        live.remove(operand);
    }
    for (Value result : op->getResults())
      if (lastReaders.contains(result))
        live.insert(result);
    addProbes(op->getResults());
  }
  std::erase_if(stages, [](const Stage &stage) {
    return stage.probes.empty() && stage.carried.empty();
  });
  return stages;
}

/// Ids need not be unique, so a carried tensor goes by its place in the model.
static DenseMap<Value, std::string> nameByPlace(Block &body) {
  DenseMap<Value, std::string> names;
  for (auto [place, op] : llvm::enumerate(body))
    for (OpResult result : op.getResults())
      names[result] = llvm::formatv("qfuse.carried.{0}.{1}", place,
                                    result.getResultNumber());
  return names;
}

/// The ops of `stage` and those on constants that they need, in order. `inputs`
/// gets what they read of earlier stages.
static SmallVector<Operation *> collectOps(Block &body, const Stage &stage,
                                           llvm::SetVector<Value> &inputs) {
  DenseSet<Operation *> statics, wanted(llvm::from_range, stage.ops);
  for (Operation &op : body)
    if (llvm::all_of(op.getOperands(), [&](Value operand) {
          return statics.contains(operand.getDefiningOp());
        }))
      statics.insert(&op);
  SmallVector<Operation *> ops;
  for (Operation &op : llvm::reverse(body)) {
    if (!wanted.contains(&op))
      continue;
    ops.push_back(&op);
    for (Value operand : op.getOperands()) {
      Operation *source = operand.getDefiningOp();
      if (statics.contains(source))
        wanted.insert(source);
      else if (source && !wanted.contains(source))
        inputs.insert(operand);
    }
  }
  std::ranges::reverse(ops);
  return ops;
}

static OwningOpRef<ModuleOp>
extract(ModuleOp module, const Stage &stage,
        const DenseMap<Value, std::string> &names) {
  Block &body = getBody(module);
  auto whole = cast<func::FuncOp>(body.getParentOp());
  llvm::SetVector<Value> inputs(llvm::from_range, body.getArguments());
  SmallVector<Operation *> ops = collectOps(body, stage, inputs);

  OwningOpRef<ModuleOp> part = ModuleOp::create(module.getLoc());
  (*part)->setAttrs(module->getAttrs());
  auto builder = OpBuilder::atBlockEnd(part->getBody());
  auto function = func::FuncOp::create(
      builder, whole.getLoc(), whole.getName(),
      builder.getFunctionType(ValueRange(inputs.getArrayRef()).getTypes(), {}));
  builder.setInsertionPointToEnd(function.addEntryBlock());
  IRMapping mapping;
  mapping.map(inputs, function.getArguments());
  for (auto [index, input] : llvm::enumerate(inputs))
    if (index < whole.getNumArguments())
      function.setArgAttrs(index, whole.getArgAttrDict(index));
    else
      function.setArgAttr(index, QFuseDialect::idAttrName,
                          builder.getStringAttr(names.at(input)));
  for (Operation *op : ops)
    builder.clone(*op, mapping);

  SmallVector<Value> results;
  SmallVector<std::string> ids;
  for (Value probe : stage.probes) {
    ids.push_back("qfuse.probe." + std::to_string(results.size()));
    results.push_back(mapping.lookup(probe));
  }
  for (Value value : stage.carried)
    if (mapping.contains(value) && !inputs.contains(value)) {
      ids.push_back(names.at(value));
      results.push_back(mapping.lookup(value));
    }
  func::ReturnOp::create(builder, whole.getLoc(), results);
  function.setType(builder.getFunctionType(function.getArgumentTypes(),
                                           ValueRange(results).getTypes()));
  for (auto [index, id] : llvm::enumerate(ids))
    function.setResultAttr(index, QFuseDialect::idAttrName,
                           builder.getStringAttr(id));
  return part;
}

llvm::Error qfuse::runStage(ModuleOp module, const Stage &stage, Host &host,
                            Scratch &scratch, bool keepsSome,
                            Host::Visitor visit) {
  DenseMap<Value, std::string> names = nameByPlace(getBody(module));
  llvm::Expected<std::string> path =
      scratch.write(*extract(module, stage, names), {});
  if (!path)
    return path.takeError();
  llvm::Error error = host.runStage(
      *path,
      llvm::map_to_vector(stage.carried,
                          [&](Value value) { return names.at(value); }),
      keepsSome, visit);
  scratch.remove(*path);
  return error;
}
