// The driver's commands, and a host that is a Python object.

#include "qfuse/Driver/Compile.h"

#include "Bindings.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;
using namespace qfuse;
using std::filesystem::path;

namespace {
/// Calls a `qfuse._host.Host`. The driver runs without the interpreter's lock.
class PythonHost final : public Host {
public:
  explicit PythonHost(nb::handle host)
      : host(host), samples(nb::cast<bool>(host.attr("has_samples"))) {}

  bool hasSamples() const override { return samples; }
  void runAll(const std::string &model, bool keepsSome,
              Visitor visit) override {
    nb::gil_scoped_acquire locked;
    host.attr("run_all")(path(model), keepsSome, wrap(visit));
  }
  llvm::Error runStage(const std::string &model,
                       llvm::ArrayRef<std::string> carried, bool keepsSome,
                       Visitor visit) override {
    nb::gil_scoped_acquire locked;
    host.attr("run_stage")(path(model), carried.vec(), keepsSome, wrap(visit));
    return llvm::Error::success();
  }
  void unload() override {
    nb::gil_scoped_acquire locked;
    host.attr("unload")();
  }
  llvm::Expected<std::string>
  keepSamples(const std::string &reference,
              llvm::ArrayRef<InputRange> inputs) override {
    nb::gil_scoped_acquire locked;
    nb::dict ranges;
    for (const InputRange &input : inputs)
      ranges[nb::bytes(input.name.data(), input.name.size())] =
          nb::make_tuple(input.low, input.high, input.shape);
    if (llvm::Error error =
            toError(host.attr("keep_samples")(path(reference), ranges)))
      return error;
    return nb::cast<std::string>(host.attr("origin"));
  }
  void keepMore() override {
    nb::gil_scoped_acquire locked;
    host.attr("keep_more")();
  }
  llvm::Error run(llvm::ArrayRef<Model> models, size_t batches,
                  Visitor visit) override {
    nb::gil_scoped_acquire locked;
    nb::list files;
    for (const Model &model : models)
      files.append(nb::make_tuple(path(model.path), model.isOptimized));
    return toError(host.attr("run")(files, batches, wrap(visit)));
  }
  llvm::Error runWith(const std::string &model, size_t batch,
                      llvm::ArrayRef<Feed> feeds, Visitor visit) override {
    nb::gil_scoped_acquire locked;
    nb::dict arrays;
    for (const auto &[name, array] : feeds) {
      llvm::SmallVector<size_t> shape(array.shape.begin(), array.shape.end());
      arrays[name.c_str()] =
          nb::ndarray<nb::numpy, const float>(array.values.data(), shape.size(),
                                              shape.data())
              .cast(nb::rv_policy::reference);
    }
    return toError(
        host.attr("run_with")(path(model), batch, arrays, wrap(visit)));
  }
  std::optional<double> compareTimes(const std::string &given,
                                     const std::string &result) override {
    nb::gil_scoped_acquire locked;
    return nb::cast<std::optional<double>>(
        host.attr("compare_times")(path(given), path(result)));
  }

private:
  /// The host returns a message, or None.
  static llvm::Error toError(nb::handle message) {
    return message.is_none()
               ? llvm::Error::success()
               : llvm::createStringError(nb::cast<std::string>(message));
  }

  static nb::object wrap(Visitor visit) {
    using Floats = nb::ndarray<const float, nb::c_contig, nb::device::cpu>;
    auto take = [visit](const std::vector<Floats> &outputs, size_t count) {
      std::vector<Array> arrays;
      arrays.reserve(outputs.size());
      for (const Floats &output : outputs)
        arrays.push_back(
            {{output.data(), output.size()},
             {output.shape_ptr(), output.shape_ptr() + output.ndim()}});
      nb::gil_scoped_release unlocked;
      visit(arrays, count);
    };
    return nb::cpp_function(take);
  }

  nb::handle host;
  bool samples;
};
} // namespace

template <typename Result>
static Result unlocked(llvm::function_ref<llvm::Expected<Result>()> command) {
  nb::gil_scoped_release unlocked;
  llvm::Expected<Result> result = command();
  if (result.template errorIsA<UnreadableModel>())
    throw runtime::ModelError(toString(result.takeError()));
  if (!result)
    throw runtime::Error(toString(result.takeError()));
  return std::move(*result);
}

static llvm::SmallVector<std::string> toPaths(nb::handle paths) {
  llvm::SmallVector<std::string> strings;
  for (const path &each : nb::cast<std::vector<path>>(paths))
    strings.push_back(each);
  return strings;
}

/// Reads a `qfuse._api.Pipeline`.
static PipelineOptions toPipeline(nb::handle given) {
  auto names = [&](const char *key) {
    return llvm::to_vector(nb::cast<std::vector<std::string>>(given.attr(key)));
  };
  auto flag = [&](const char *key) { return nb::cast<bool>(given.attr(key)); };
  return {.target = nb::cast<path>(given.attr("target")),
          .exact = flag("exact"),
          .keep = names("keep"),
          .stats = toPaths(given.attr("ranges")),
          .calibrator = nb::cast<std::string>(given.attr("calibrator")),
          .quantize = flag("quantize"),
          .config = nb::cast<path>(given.attr("config")),
          .exclude = names("exclude"),
          .equalize = flag("equalize"),
          .correctBias = flag("correct_bias"),
          .weights = nb::cast<std::string>(given.attr("weights")),
          .activations = nb::cast<std::string>(given.attr("activations")),
          .blockSize = nb::cast<int64_t>(given.attr("block_size")),
          .rounding = nb::cast<std::string>(given.attr("rounding")),
          .moments = toPaths(given.attr("moments"))};
}

static VerifyOptions toVerification(nb::handle pipeline, Host &host) {
  return {&host, nb::cast<bool>(pipeline.attr("verify")),
          nb::cast<std::optional<double>>(pipeline.attr("max_error"))};
}

static std::string optimize(const path &model, const path &output,
                            nb::handle pipeline, nb::handle host,
                            const path &encodings, const std::string &version) {
  PythonHost wrapped(host);
  OptimizeOptions options{toVerification(pipeline, wrapped),
                          toPipeline(pipeline), encodings, version};
  return unlocked<Report>([&] {
           return optimizeModel(model.native(), output.native(), options);
         })
      .toJson();
}

static std::string compile(
    const path &model, const path &output, nb::handle pipeline, nb::handle host,
    const std::string &arch, const std::string &ptxas,
    const std::vector<std::map<std::string, std::vector<int64_t>>> &inputShapes,
    bool float16, const std::vector<float> &means,
    const std::vector<float> &deviations, const path &tuningCache) {
  PythonHost wrapped(host);
  CompileOptions options{toVerification(pipeline, wrapped)};
  options.pipeline = toPipeline(pipeline);
  options.cuda = {.arch = arch, .ptxas = ptxas, .float16 = float16};
  options.import.inputShapes = inputShapes.at(0);
  options.otherShapes.assign(inputShapes.begin() + 1, inputShapes.end());
  if (!means.empty())
    options.pixels = {llvm::to_vector(means), llvm::to_vector(deviations)};
  if (!tuningCache.empty())
    options.tuning = Tuning::onGpu(tuningCache);
  return unlocked<Report>([&] {
           return compileModel(model.native(), output.native(), options);
         })
      .toJson();
}

static uint64_t calibrate(const path &model, const path &output,
                          nb::handle host, nb::handle shards) {
  PythonHost wrapped(host);
  llvm::SmallVector<std::string> paths = toPaths(shards);
  return unlocked<uint64_t>([&] {
    return calibrateModel(model.native(), output.native(), wrapped, paths);
  });
}

static std::string place(const path &model, nb::handle pipeline) {
  PipelineOptions options = toPipeline(pipeline);
  return unlocked<std::string>(
      [&] { return placeQuantizers(model.native(), options); });
}

static Explanation explainOne(const path &file, const path &target,
                              const path &profile) {
  return unlocked<Explanation>([&] {
    return explainFile(file.native(), target.native(), profile.native());
  });
}

static std::string explain(const path &file, const path &target,
                           const path &profile) {
  return llvm::formatv(
      "{0}", llvm::json::Value(explainOne(file, target, profile).toJson()));
}

static std::string compare(const path &a, const path &b, const path &target,
                           const path &ourProfile, const path &theirProfile) {
  Explanation ours = explainOne(a, target, ourProfile);
  return llvm::formatv("{0}", llvm::json::Value(diff(
                                  ours, explainOne(b, target, theirProfile))));
}

void qfuse::bindDriver(nb::module_ &module) {
  module.def("optimize", optimize);
  module.def("compile", compile);
  module.def("calibrate", calibrate);
  module.def("place", place);
  module.def("explain", explain);
  module.def("diff", compare);
}
