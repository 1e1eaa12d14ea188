// Probing a model, and collecting its statistics.

#include "Reference.h"

#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Dialect/Names.h"
#include "qfuse/Dialect/Ops.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/ThreadPool.h"

using namespace mlir;
using namespace qfuse;

static bool holdsFloats(Value value) {
  Type element = getElementTypeOrSelf(value);
  return element.isF32() || element.isF16();
}

/// The floats that depend on an input, in program order.
static SmallVector<Value> findActivations(Block &block) {
  llvm::SetVector<Value> dependent(llvm::from_range, block.getArguments());
  for (Operation &op : block)
    if (llvm::any_of(op.getOperands(), [&](Value operand) {
          return dependent.contains(operand);
        }))
      dependent.insert_range(op.getResults());
  return llvm::filter_to_vector(dependent, [](Value value) {
    return holdsFloats(value) && getId(value) && !value.use_empty();
  });
}

llvm::Expected<Reference> Reference::write(ModuleOp module, Scratch &scratch,
                                           bool calibrates) {
  Block &body = getBody(module);
  Reference reference;
  reference.numOutputs = body.getTerminator()->getNumOperands();
  reference.checkpoints = findCheckpoints(body);
  reference.inputs = findInputRanges(body);
  llvm::StringSet<> checked;
  for (const Checkpoint &checkpoint : reference.checkpoints)
    if (!checkpoint.output)
      checked.insert(checkpoint.label.name);

  DenseMap<Value, std::pair<int, size_t>> channels;
  for (auto layer : body.getOps<WeightedOpInterface>())
    if (std::optional<InputChannels> inputs = layer.getInputChannels()) {
      auto weight = cast<ShapedType>(layer.getWeightMutable().get().getType());
      if (weight.hasStaticShape())
        channels.try_emplace(layer.getInputMutable().get(), inputs->inputAxis,
                             weight.getDimSize(inputs->weightAxis) *
                                 inputs->groups);
    }

  SmallVector<Value> values;
  for (Value value : findActivations(body)) {
    StringRef id = getId(value);
    if ((!calibrates && !checked.contains(id)) ||
        !reference.positions
             .try_emplace(id, reference.numOutputs + values.size())
             .second)
      continue;
    values.push_back(value);
    Probe &probe = reference.probes.emplace_back(Probe{id.str()});
    if (channels.contains(value))
      std::tie(probe.channelAxis, probe.numChannels) = channels.at(value);
  }
  std::erase_if(reference.checkpoints, [&](const Checkpoint &checkpoint) {
    return !checkpoint.output &&
           !reference.positions.contains(checkpoint.label.name);
  });
  if (llvm::Error error =
          scratch.write(module, values).moveInto(reference.path))
    return error;
  return reference;
}

static void add(const Host::Array &array, TensorStatistics &statistics) {
  statistics.histogram.add({array.values.data(), array.values.size()});
  ArrayRef<int64_t> shape = array.shape;
  size_t axis = statistics.channelAxis < 0 ? shape.size() - 1 : 1;
  if (array.values.empty() || axis >= shape.size() ||
      std::cmp_not_equal(shape[axis], statistics.channels.entries.size()))
    return;
  // Summing each sample by itself keeps its batch out of the result.
  size_t size = array.values.size() / (axis > 0 ? shape.front() : 1);
  for (size_t begin = 0; begin < array.values.size(); begin += size)
    statistics.channels.add(
        {&array.values[begin], size},
        ShapedType::getNumElements(shape.drop_front(axis + 1)));
}

Statistics Reference::collect(Host &host, bool keepsSome) const {
  Statistics statistics;
  std::vector<TensorStatistics *> tensors;
  for (const Probe &probe : probes) {
    TensorStatistics &tensor = statistics.tensors[probe.id];
    tensor.channelAxis = probe.channelAxis.value_or(tensor.channelAxis);
    tensor.channels.entries.resize(probe.numChannels);
    tensors.push_back(&tensor);
  }
  llvm::DefaultThreadPool pool;
  host.runAll(
      path, keepsSome, [&](ArrayRef<Host::Array> arrays, size_t samples) {
        statistics.samples += samples;
        std::atomic<size_t> next = 0;
        for (unsigned thread = 0; thread < pool.getMaxConcurrency(); ++thread)
          pool.async([&] {
            for (size_t i = next++; i < tensors.size(); i = next++)
              add(arrays[numOutputs + i], *tensors[i]);
          });
        pool.wait();
      });
  return statistics;
}
