// Explaining and comparing files.

#include "ModelLoader.h"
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
  Explanation explanation;
  if (Error error = withModel(
          path, {.floatMoves = traits.floatMoves}, [&](ModuleOp module) {
            FailureOr<Explanation> predicted = predict(module, target);
            if (succeeded(predicted))
              explanation = std::move(*predicted);
            return LogicalResult(predicted);
          }))
    return error;
  return explanation;
}
