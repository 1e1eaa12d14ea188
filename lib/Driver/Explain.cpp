// Explaining and comparing files.

#include "Launches.h"
#include "ModelLoader.h"
#include "qfuse/Dialect/Names.h"
#include "qfuse/Driver/Driver.h"
#include "qfuse/Explain/Predict.h"
#include "qfuse/Support/Files.h"
#include "llvm/Support/FileSystem.h"

using namespace mlir;
using namespace qfuse;
using llvm::Error;
using llvm::Expected;
namespace json = llvm::json;

static Expected<json::Value> readJson(StringRef path) {
  Expected<std::string> text = readText(path);
  Expected<json::Value> value = text ? parseJson(*text) : text.takeError();
  if (!value)
    return llvm::createFileError(path, value.takeError());
  return value;
}

static Expected<Explanation> readEngine(StringRef path, std::string profile) {
  // The names that NVIDIA's engine explorer gives the two files.
  if (StringRef stem = path; profile.empty() &&
                             stem.consume_back(".graph.json") &&
                             llvm::sys::fs::exists(stem + ".profile.json"))
    profile = (stem + ".profile.json").str();
  Expected<json::Value> layers = readJson(path);
  if (!layers)
    return layers.takeError();
  Expected<json::Value> times =
      profile.empty() ? json::Value(nullptr) : readJson(profile);
  if (!times)
    return times.takeError();
  Expected<Explanation> explanation = readTensorRtLayers(*layers, *times);
  if (!explanation)
    return llvm::createFileError(path, explanation.takeError());
  return explanation;
}

/// Has `options` read the file as an engine does, for one sample if only the
/// first axis of an input is open.
static Error fixBatch(StringRef path, ImportOptions &options) {
  options.freezeDefaults = true;
  return withModel(path, ImportOptions(options), [&](ModuleOp module) {
    for (Value input : getBody(module).getArguments()) {
      auto type = dyn_cast<RankedTensorType>(input.getType());
      if (!type || type.getNumDynamicDims() != 1 || !type.isDynamicDim(0))
        continue;
      std::vector<int64_t> &shape = options.inputShapes[getId(input).str()];
      shape = type.getShape().vec();
      shape.front() = 1;
    }
    return success();
  });
}

Expected<Explanation> qfuse::explainFile(StringRef path, StringRef target,
                                         StringRef profile) {
  if (path.ends_with_insensitive(".json"))
    return readEngine(path, profile.str());
  if (!profile.empty())
    return llvm::createStringError("a profile belongs with a .json file of "
                                   "layers, and not with '" +
                                   path + "'");
  TargetTraits traits;
  if (Error error = readTarget(target, traits))
    return error;
  ImportOptions options{.floatMoves = traits.floatMoves};
  if (target == "cuda")
    if (Error error = fixBatch(path, options))
      return error;
  Explanation explanation;
  if (Error error = withModel(path, options, [&](ModuleOp module) {
        FailureOr<Explanation> predicted =
            predict(module, target, getScheduler());
        if (succeeded(predicted))
          explanation = std::move(*predicted);
        return LogicalResult(predicted);
      }))
    return error;
  return explanation;
}
