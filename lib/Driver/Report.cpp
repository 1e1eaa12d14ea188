// A report as JSON.

#include "qfuse/Driver/Report.h"

#include "qfuse/Support/Files.h"

using namespace qfuse;
namespace json = llvm::json;

static void write(json::OStream &os, llvm::StringRef key,
                  const KernelCounts &counts) {
  os.attributeObject(key, [&] {
    os.attribute("kernels", counts.kernels);
    os.attribute("conversions", counts.conversions);
    os.attribute("anchors", counts.layers);
    os.attribute("float_anchors", counts.floatLayers);
  });
}

static void write(json::OStream &os, const Report::Entry &entry) {
  os.attribute("id", toText(entry.id));
  os.attribute("pass", entry.pass);
  os.attribute("kind", entry.kind);
  os.attribute("nodes", json::Array(llvm::map_range(entry.nodes, toText)));
  os.attribute("reason", toText(entry.reason));
}

static void write(json::OStream &os, const Report::Launch &launch) {
  os.attribute("family", launch.family);
  os.attribute("label", toText(launch.label));
  os.attribute("tensor_cores", launch.onTensorCores);
  os.attribute("estimated_us", launch.microseconds);
}

static void write(json::OStream &os, const Report::Output &output) {
  os.attribute("name", toText(output.name));
  if (output.slice) {
    os.attribute("axis", output.slice->axis);
    os.attribute("begin", output.slice->begin);
    os.attribute("end", output.slice->end);
  }
  os.attribute("error", output.error);
  if (!output.before.empty())
    os.attribute("before", output.before);
}

static void write(json::OStream &os, const Report::Layer &layer) {
  os.attribute("id", toText(layer.id));
  os.attribute("nodes", json::Array(llvm::map_range(layer.nodes, toText)));
  os.attribute("error", layer.error);
}

template <typename Row>
static void writeAll(json::OStream &os, llvm::StringRef key,
                     const std::vector<Row> &rows) {
  os.attributeArray(key, [&] {
    for (const Row &row : rows)
      os.object([&] { write(os, row); });
  });
}

double Judgement::getWorstError() const {
  double worst = 0;
  for (const Output &output : outputs)
    worst = std::max(worst, output.error);
  return worst;
}

std::string Report::toJson() const {
  std::string text;
  llvm::raw_string_ostream stream(text);
  json::OStream os(stream, /*IndentSize=*/1);
  os.object([&] {
    os.attribute("version", 1);
    os.attribute("target", toText(target));
    write(os, "before", before);
    write(os, "after", after);
    writeAll(os, "edits", edits);
    writeAll(os, "supergroups", supergroups);
    writeAll(os, "refusals", refusals);
    writeAll(os, "launches", launches);
    os.attribute("arena_bytes", arenaBytes);
    os.attribute("live_bytes", liveBytes);
    os.attribute("samples", samples);
    os.attribute("judged_samples", judgedSamples);
    os.attribute("judged_on", judgedOn);
    os.attribute("judged_optimized", judgedOptimized);
    os.attribute("unjudged", toText(unjudged));
    os.attribute("max_error", json::toJSON(maxError));
    os.attribute("calibrator", calibrator);
    os.attribute("rounding_noise", json::toJSON(roundingNoise));
    os.attribute("time_ratio", json::toJSON(timeRatio));
    os.attribute("input_bytes", inputBytes);
    os.attribute("output_bytes", outputBytes);
    os.attribute("missing_ranges", missingRanges);
    writeAll(os, "outputs", outputs);
    writeAll(os, "layers", layers);
    os.attribute("denied", json::Array(llvm::map_range(denied, toText)));
  });
  return text + "\n";
}
