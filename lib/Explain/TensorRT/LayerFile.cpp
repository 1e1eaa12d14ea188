// Reads the layers of a built engine, as trtexec 8 to 11 describes them.

#include "qfuse/Explain/Explanation.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

using namespace llvm;
using namespace qfuse;
using Step = Explanation::Step;

static StringRef getText(const json::Object &object, StringRef key) {
  return object.getString(key).value_or("");
}

static SmallVector<const json::Object *> getObjects(const json::Array *array) {
  SmallVector<const json::Object *> objects;
  if (array)
    for (const json::Value &value : *array)
      if (const json::Object *object = value.getAsObject())
        objects.push_back(object);
  return objects;
}

static bool isInteger(const json::Object &tensor) {
  return any_of(ArrayRef<StringRef>{"Format/Datatype", "Datatype", "DataType"},
                [&](StringRef key) {
                  return getText(tensor, key).contains_insensitive("int8");
                });
}

static std::string formatShape(const json::Object &tensor) {
  SmallVector<std::string> extents;
  if (const json::Array *dimensions = tensor.getArray("Dimensions"))
    for (const json::Value &extent : *dimensions)
      extents.push_back(extent.getAsInteger().value_or(-1) < 0
                            ? "?"
                            : itostr(*extent.getAsInteger()));
  return join(extents, "x");
}

/// Newer files list a layer's nodes, and older ones join them into its name.
static std::vector<std::string> getNodes(const json::Object &layer) {
  std::vector<std::string> nodes;
  SmallVector<StringRef> parts;
  SplitString(getText(layer, "Metadata"), parts, "\x1E\x1F");
  for (StringRef part : parts)
    if (part.consume_front("[ONNX Layer: ") && part.consume_back("]"))
      nodes.push_back(part.str());
  if (nodes.empty())
    for (StringRef sibling : split(getText(layer, "Name"), " || "))
      for (StringRef node : split(sibling, " + "))
        nodes.push_back(node.str());
  return nodes;
}

/// The ops that a layer's names show. It often leaves out a fused activation.
static std::vector<std::string> getOps(const json::Object &layer,
                                       ArrayRef<std::string> nodes) {
  std::vector<std::string> ops;
  for (StringRef node : nodes) {
    StringRef op =
        node.substr(node.rfind('/') + 1).rtrim("0123456789").rtrim('_');
    if (!op.empty() && all_of(op, isAlpha) && op != "QuantizeLinear" &&
        op != "BatchNormalization")
      ops.push_back(op.str());
  }
  if (ops.empty())
    ops.push_back(getText(layer, "LayerType").str());
  if (!is_contained(ops, "Relu") &&
      (getText(layer, "Activation") == "RELU" ||
       getText(layer, "ConvActivation") == "RELU"))
    ops.insert(is_contained(ops, "Add") ? ops.end() : ops.begin() + 1, "Relu");
  return ops;
}

static Step readStep(const json::Object &layer,
                     const StringMap<size_t> &writers) {
  StringRef type = getText(layer, "LayerType");
  Step step{.nodes = getNodes(layer)};
  step.ops = getOps(layer, step.nodes);
  SmallVector<const json::Object *> inputs =
      getObjects(layer.getArray("Inputs"));
  for (const json::Object *input : inputs)
    if (auto writer = writers.find(getText(*input, "Name"));
        writer != writers.end())
      step.inputs.push_back(
          {writer->second, isInteger(*input), formatShape(*input)});
  step.isInteger = !inputs.empty() && isInteger(*inputs.front());
  // A kernel that TensorRT generates may do nothing but convert.
  SmallVector<const json::Object *> outputs =
      getObjects(layer.getArray("Outputs"));
  bool isLoneConversion =
      type == "kgen" && inputs.size() == 1 && outputs.size() == 1 &&
      step.isInteger != isInteger(*outputs.front()) &&
      layer.getString("Metadata") && all_of(step.nodes, [](StringRef node) {
        return node.contains_insensitive("quantizelinear");
      });

  if (type == "NoOp" || type == "Constant") {
    step.kind = Step::View;
  } else if (type == "Reformat" || isLoneConversion) {
    bool isConversion = isLoneConversion || getText(layer, "Origin") == "QDQ";
    step.kind = isConversion ? Step::Conversion : Step::Reformat;
    step.ops = {!isConversion ? "Reformat" : step.isInteger ? "DQ" : "Q"};
  } else if (any_of(ArrayRef<StringRef>{"conv", "correlation", "gemm",
                                        "matrixmul", "fullyconnected"},
                    [&](StringRef word) {
                      return type.contains_insensitive(word);
                    })) {
    // Exporters number their nodes anew in each file, but not their weights.
    step.layer.emplace();
    for (StringRef node : step.nodes)
      if (node.ends_with(".weight") || node.starts_with("/"))
        step.layer->push_back(node.str());
  }
  return step;
}

/// A conversion between two kernels, as opposed to one of the engine's input.
static void addFindings(Explanation &explanation) {
  const std::vector<Step> &steps = explanation.steps;
  Explanation::Finding finding{
      "conversion",
      "A quantize or dequantize runs by itself between two layers.",
      "layer + Q",
      "`qfuse explain --target tensorrt` on the ONNX model names the causes.",
      "requantizing"};
  for (auto [index, step] : enumerate(steps))
    if (step.kind == Step::Conversion && !step.inputs.empty()) {
      ++finding.instances;
      finding.cost += step.cost;
      append_range(finding.nodes, step.nodes);
      finding.steps.push_back(index);
    }
  if (finding.instances)
    explanation.findings.push_back(std::move(finding));
}

Expected<Explanation> qfuse::readTensorRtLayers(const json::Value &file,
                                                const json::Value &profile) {
  const json::Array *layers =
      file.getAsObject() ? file.getAsObject()->getArray("Layers") : nullptr;
  if (!layers)
    return createStringError("it has no 'Layers', so it is not from trtexec "
                             "--exportLayerInfo");
  if (getObjects(layers).size() != layers->size())
    return createStringError("its layers are only names; build the engine with "
                             "--profilingVerbosity=detailed");

  StringMap<double> times;
  for (const json::Object *row : getObjects(profile.getAsArray()))
    if (row->getString("name"))
      times[getText(*row, "name")] =
          row->getNumber("medianMs")
              .value_or(row->getNumber("averageMs").value_or(0));

  Explanation explanation{.basis = "an engine that TensorRT built"};
  StringMap<size_t> writers;
  for (const json::Object *layer : getObjects(layers)) {
    Step step = readStep(*layer, writers);
    step.cost = times.lookup(getText(*layer, "Name"));
    explanation.isMeasured |= times.contains(getText(*layer, "Name"));
    if (profile.kind() != json::Value::Null && step.kind >= Step::Kernel &&
        !times.contains(getText(*layer, "Name")))
      return createStringError("its profile has no time for the layer '" +
                               getText(*layer, "Name") + "'");
    for (const json::Object *output : getObjects(layer->getArray("Outputs")))
      writers[getText(*output, "Name")] = explanation.steps.size();
    explanation.steps.push_back(std::move(step));
  }
  addFindings(explanation);
  return explanation;
}
