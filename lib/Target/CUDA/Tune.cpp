// The search over tiles, and its cache.

#include "qfuse/Target/CUDA/Tune.h"

#include "qfuse/Conversion/GPU/Passes.h"
#include "qfuse/Support/Files.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using namespace qfuse;
namespace json = llvm::json;

namespace {
/// Tiles by problem.
using Winners = std::map<std::string, std::string>;
/// By card and architecture.
using Cache = std::map<std::string, Winners>;
} // namespace

constexpr int cacheVersion = 1;

static llvm::Expected<Cache> readCache(StringRef path) {
  Cache cache;
  if (!llvm::sys::fs::exists(path))
    return cache;
  llvm::Expected<std::string> text = readText(path);
  llvm::Expected<json::Value> value =
      text ? parseJson(*text) : text.takeError();
  if (!value)
    return value.takeError();
  json::Path::Root root;
  json::ObjectMapper mapper(*value, root);
  int version = 0;
  if (!mapper || !mapper.map("version", version) || !mapper.map("cards", cache))
    return root.getError();
  if (version != cacheVersion)
    return llvm::createStringError("its version is not 1");
  return cache;
}

static llvm::Error writeCache(StringRef path, const Cache &cache) {
  json::Object cards;
  for (const auto &[card, winners] : cache) {
    json::Object tiles;
    for (const auto &[problem, tile] : winners)
      tiles[problem] = tile;
    cards[toText(card)] = std::move(tiles);
  }
  if (std::error_code error =
          llvm::sys::fs::create_directories(llvm::sys::path::parent_path(path)))
    return llvm::createFileError(path, error);
  json::Value value =
      json::Object{{"version", cacheVersion}, {"cards", std::move(cards)}};
  return writeText(path, llvm::formatv("{0:2}\n", value).str());
}

Tuning Tuning::onGpu(std::string cache) {
  runtime::SessionOptions gpu{runtime::Device::Gpu};
  std::string device;
  try {
    device = runtime::Session::findDevice(gpu);
  } catch (const runtime::Error &error) {
    throw runtime::Error(std::string("tuning needs a GPU: ") + error.what());
  }
  return {std::move(cache), device, [gpu](const runtime::Engine &engine) {
            return runtime::Session(engine, gpu).timeLaunches();
          }};
}

static LogicalResult search(ModuleOp module, const Tuning &tuning,
                            CudaOptions options, Winners &winners) {
  options.survey = true;
  std::map<std::string, double> least;
  for (const std::string &tile : cuda::getTileNames()) {
    options.tiles = {tile};
    EngineInfo info;
    FailureOr<runtime::Engine> engine = compileToEngine(module, options, &info);
    if (failed(engine))
      return failure();
    if (info.launches.empty())
      continue;
    for (std::vector<double> costs = tuning.measure(*engine);
         auto [launch, cost] : llvm::zip_equal(info.launches, costs))
      if (auto [best, isNew] = least.try_emplace(launch.problem, cost);
          isNew || cost < best->second) {
        best->second = cost;
        winners[launch.problem] = tile;
      }
  }
  return success();
}

LogicalResult qfuse::tune(ModuleOp module, const Tuning &tuning,
                          CudaOptions &options) {
  auto refuse = [&](llvm::Error error) -> LogicalResult {
    return emitError(module.getLoc(), "the tuning cache '")
           << tuning.cache << "': " << toString(std::move(error));
  };
  llvm::Expected<Cache> cache = readCache(tuning.cache);
  if (!cache)
    return refuse(cache.takeError());
  Winners &winners = (*cache)[tuning.device + ", " + options.arch];

  CudaOptions apart = options;
  apart.pack = false;
  EngineInfo info;
  if (failed(compileToEngine(module, apart, &info)))
    return failure();
  std::vector<std::string> names = cuda::getTileNames();
  auto isKnown = [&](const LaunchInfo &launch) {
    auto found = winners.find(launch.problem);
    return found != winners.end() && llvm::is_contained(names, found->second);
  };
  llvm::erase_if(info.launches,
                 [](const LaunchInfo &launch) { return launch.tile.empty(); });
  if (!llvm::all_of(info.launches, isKnown)) {
    try {
      if (failed(search(module, tuning, apart, winners)))
        return failure();
    } catch (const runtime::Error &error) {
      return emitError(module.getLoc(), "cannot tune: ") << Twine(error.what());
    }
    if (llvm::Error error = writeCache(tuning.cache, *cache))
      return refuse(std::move(error));
  }
  for (const LaunchInfo &launch :
       llvm::make_filter_range(info.launches, isKnown))
    options.tiles.push_back(launch.problem + "=" + winners[launch.problem]);
  return success();
}
