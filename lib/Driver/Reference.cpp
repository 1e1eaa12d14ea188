// Probing a model, collecting its statistics, and measuring errors against it.

#include "Reference.h"

#include "Models.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "qfuse/Analysis/Seams.h"
#include "qfuse/Dialect/Names.h"
#include "qfuse/Target/ONNX/Export.h"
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

FailureOr<Reference> Reference::write(ModuleOp module,
                                      const std::string &path) {
  Block &body = getBody(module);
  auto function = cast<FunctionOpInterface>(body.getParentOp());
  Reference reference;
  reference.path = path;
  reference.numOutputs = function.getNumResults();

  DenseMap<Value, Seams> seams = findSeams(body);
  for (auto [index, value] :
       llvm::enumerate(body.getTerminator()->getOperands())) {
    if (!holdsFloats(value))
      continue;
    std::string name =
        function
            .getResultAttrOfType<StringAttr>(index, QFuseDialect::idAttrName)
            .str();
    reference.parts.push_back({{name}, index});
    for (const auto &[axis, edges] : seams.lookup(value))
      for (auto [begin, end] : llvm::zip(edges, llvm::drop_begin(edges)))
        reference.parts.push_back(
            {{name, Report::Slice{axis, begin, end}}, index});
  }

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
    if (!reference.positions
             .try_emplace(id, reference.numOutputs + values.size())
             .second)
      continue;
    values.push_back(value);
    Probe &probe = reference.probes.emplace_back(Probe{id.str()});
    if (channels.contains(value))
      std::tie(probe.channelAxis, probe.numChannels) = channels.at(value);
  }
  if (failed(exportOnnxFile(module, path, values)))
    return failure();
  return reference;
}

//===----------------------------------------------------------------------===//
// Statistics
//===----------------------------------------------------------------------===//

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

Statistics Reference::collect(Host &host, size_t kept) const {
  Statistics statistics;
  std::vector<TensorStatistics *> tensors;
  for (const Probe &probe : probes) {
    TensorStatistics &tensor = statistics.tensors[probe.id];
    tensor.channelAxis = probe.channelAxis.value_or(tensor.channelAxis);
    tensor.channels.entries.resize(probe.numChannels);
    tensors.push_back(&tensor);
  }
  llvm::DefaultThreadPool pool;
  host.runAll(path, kept, [&](ArrayRef<Host::Array> arrays, size_t samples) {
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

//===----------------------------------------------------------------------===//
// Errors
//===----------------------------------------------------------------------===//

namespace {
/// The root mean square of a difference, relative to that of the reference.
class RelativeError {
public:
  void add(const Host::Array &wanted, const Host::Array &got,
           std::optional<Report::Slice> slice = std::nullopt) {
    // The number of a detector's boxes, for one, depends on their scores.
    if (wanted.shape != got.shape || wanted.values.size() != got.values.size())
      return;
    size_t size = wanted.values.size(), period = size, begin = 0, end = size;
    if (slice) {
      size_t run = ShapedType::getNumElements(
          ArrayRef(wanted.shape).drop_front(slice->axis + 1));
      period = run * wanted.shape[slice->axis];
      begin = run * slice->begin;
      end = run * slice->end;
    }
    for (size_t start = 0; start < size; start += period)
      for (size_t i = start + begin; i < start + end; ++i)
        if (double value = wanted.values[i]; std::isfinite(value)) {
          signal += value * value;
          noise += (value - got.values[i]) * (value - got.values[i]);
        }
    isKnown = true;
  }

  /// A NaN or an infinity in the result counts as the largest error.
  std::optional<double> get() const {
    constexpr double largest = 1e6;
    if (!isKnown)
      return std::nullopt;
    return noise == 0 ? 0 : std::fmin(std::sqrt(noise / signal), largest);
  }

private:
  double signal = 0, noise = 0;
  bool isKnown = false;
};
} // namespace

void Reference::judge(Host &host, const std::string &other, size_t samples,
                      Report &report) const {
  std::vector<RelativeError> outputs(parts.size()),
      layers(report.layers.size());
  report.judgedSamples = 0;
  host.runFirst(
      path, other, samples, [&](ArrayRef<Host::Array> arrays, size_t count) {
        report.judgedSamples += count;
        ArrayRef<Host::Array> got =
            arrays.drop_front(numOutputs + probes.size());
        for (auto [error, part] : llvm::zip_equal(outputs, parts))
          error.add(arrays[part.second], got[part.second], part.first.slice);
        for (auto [index, layer] : llvm::enumerate(report.layers))
          layers[index].add(arrays[positions.at(layer.id)],
                            got[numOutputs + index]);
      });

  for (auto [error, part] : llvm::zip_equal(outputs, parts))
    if (error.get())
      report.outputs.push_back(
          {part.first.name, part.first.slice, *error.get()});
  for (auto [error, layer] : llvm::zip_equal(layers, report.layers))
    layer.error = error.get().value_or(-1);
  llvm::erase_if(report.layers,
                 [](const Report::Layer &layer) { return layer.error < 0; });
}
