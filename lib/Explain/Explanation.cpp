// An explanation as counts and as JSON.

#include "qfuse/Explain/Explanation.h"

#include "qfuse/Support/Files.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

using namespace llvm;
using namespace qfuse;
using Step = Explanation::Step;

KernelCounts Explanation::count() const {
  DenseSet<size_t> withKernels;
  for (const Step &step : steps)
    if (step.kind == Step::Kernel)
      withKernels.insert_range(step.launches);
  auto isShared = [&](size_t launch) { return withKernels.contains(launch); };
  KernelCounts counts;
  for (const Step &step : steps) {
    counts.kernels += step.kind >= Step::Kernel;
    counts.conversions +=
        step.kind == Step::Conversion && none_of(step.launches, isShared);
    counts.layers += step.layer.has_value() + step.otherLayers;
    counts.floatLayers +=
        (step.layer && !step.isInteger && !step.hasOtherFormat) +
        step.otherFloatLayers;
  }
  counts.kernels = launches.value_or(counts.kernels);
  return counts;
}

/// PyTorch's exporter calls a node of `layer1.0.conv1`
/// "/layer1/layer1.0/conv1/Conv".
static std::string getModule(StringRef node) {
  SmallVector<StringRef> scopes, parts;
  if (!node.consume_front("/"))
    return "";
  node.split(scopes, '/');
  scopes.pop_back();
  for (StringRef scope : scopes) {
    if (!parts.empty() && scope.starts_with((parts.back() + ".").str()))
      parts.pop_back();
    parts.push_back(scope);
  }
  return join(parts, ".");
}

static json::Array toJson(ArrayRef<std::string> names) {
  return json::Array(map_range(names, toText));
}

static json::Value toJson(const Step &step) {
  constexpr StringLiteral kinds[] = {"input",  "output",     "view",
                                     "kernel", "conversion", "reformat"};
  json::Array inputs;
  for (const Explanation::Edge &edge : step.inputs)
    inputs.push_back(json::Object{{"step", edge.from},
                                  {"integer", edge.isInteger},
                                  {"shape", edge.shape}});
  return json::Object{
      {"kind", kinds[step.kind]},    {"integer", step.isInteger},
      {"anchor", !!step.layer},      {"ops", toJson(step.ops)},
      {"nodes", toJson(step.nodes)}, {"cost", step.cost},
      {"inputs", std::move(inputs)}, {"launches", json::Array(step.launches)}};
}

static json::Value toJson(const Explanation::Finding &finding) {
  StringSet<> seen{""};
  json::Array modules;
  for (const std::string &node : finding.nodes)
    if (std::string module = getModule(node); seen.insert(module).second)
      modules.push_back(toText(module));
  return json::Object{{"cause", finding.cause},
                      {"warning", finding.isWarning},
                      {"instances", finding.instances},
                      {"cost", finding.cost},
                      {"reason", finding.reason},
                      {"blocks", finding.blocks},
                      {"fix", finding.fix},
                      {"fix_kind", finding.fixKind},
                      {"nodes", toJson(finding.nodes)},
                      {"modules", std::move(modules)},
                      {"steps", json::Array(finding.steps)}};
}

json::Object Explanation::toJson() const {
  KernelCounts counts = count();
  auto toArray = [](const auto &rows) {
    return json::Array(
        map_range(rows, [](const auto &row) { return ::toJson(row); }));
  };
  return json::Object{{"version", 1},
                      {"basis", basis},
                      {"measured", isMeasured},
                      {"kernels", counts.kernels},
                      {"conversions", counts.conversions},
                      {"anchors", counts.layers},
                      {"float_anchors", counts.floatLayers},
                      {"findings", toArray(findings)},
                      {"steps", toArray(steps)}};
}
