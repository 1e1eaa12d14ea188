// Calibration, the pipeline, and export or compilation.

#include "qfuse/Driver/Driver.h"

#include "ErrorBudget.h"
#include "Models.h"
#include "Reference.h"
#include "Repair.h"
#include "qfuse/Calibration/Calibration.h"
#include "qfuse/Dialect/Names.h"
#include "qfuse/Dialect/Ops.h"
#include "qfuse/Policy/Recipe.h"
#include "qfuse/Support/Files.h"
#include "qfuse/Target/ONNX/Export.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace qfuse;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;

/// How many samples a result is judged on: to report its error, and to decide
/// by it.
constexpr size_t samplesToReport = 4, samplesToDecide = 32;

namespace {
/// What a command learns of a model before it runs the pipeline.
class Job {
public:
  Job(StringRef input, PipelineOptions pipeline, Host *host)
      : input(input), pipeline(std::move(pipeline)), host(host) {}

  /// Reads the files of ranges, and writes the reference if there are samples.
  /// What is wrong with an option is found here, before any sample runs.
  Error open();
  Error collect();
  /// Gives the pipeline statistics, unless it has some or there are no samples.
  Error calibrate();
  /// Moves to an opset that has the grids which the pipeline will add.
  Error raiseOpset();

  /// Repairs a fresh copy of the model and measures it if there are samples.
  /// `finish` sees the result last.
  Expected<Report> attempt(ArrayRef<std::string> denied,
                           function_ref<LogicalResult(ModuleOp)> finish = {});

  std::string input;
  PipelineOptions pipeline;
  Host *host;
  size_t judgedSamples = 0;
  Calibration calibration;
  std::optional<Reference> reference;

private:
  Error checkNames(ModuleOp module) const;

  Scratch scratch;
  TargetTraits traits;
  int64_t opset = 0;
};
} // namespace

static LogicalResult fail(ModuleOp module, Error error) {
  return emitError(module.getLoc(), toString(std::move(error)));
}

static Expected<std::string> getFingerprint(StringRef path) {
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                          /*RequiresNullTerminator=*/false);
  if (!file)
    return llvm::createFileError(path, file.getError());
  return llvm::utohexstr(llvm::xxh3_64bits((*file)->getBuffer()),
                         /*LowerCase=*/true, /*Width=*/16);
}

Error Job::checkNames(ModuleOp module) const {
  auto isEncoded = [&](Value value) {
    StringAttr id = getId(value);
    return id && calibration.findEncoding(id);
  };
  Block &body = getBody(module);
  if (calibration.encodings.empty() ||
      llvm::any_of(body.getArguments(), isEncoded) ||
      llvm::any_of(body, [&](Operation &op) {
        return llvm::any_of(op.getResults(), isEncoded);
      }))
    return Error::success();
  return createStringError("the given ranges are for tensors such as '" +
                           calibration.encodings.begin()->first +
                           "', of which the model has none");
}

Error Job::open() {
  if (Error error = Calibration::load(pipeline.stats, pipeline.calibrator)
                        .moveInto(calibration))
    return error;
  if (!pipeline.config.empty())
    if (Error error = Recipe::load(pipeline.config).takeError())
      return error;
  if (Error error = readTarget(pipeline.target, traits))
    return error;
  bool hasSamples = host && host->hasSamples();
  if (!hasSamples && calibration.empty() && !traits.usesFloat16)
    return Error::success();

  Expected<std::string> path = scratch.getPath("reference.onnx");
  if (!path)
    return path.takeError();
  if (Error error =
          withModel(input, {.freezeDefaults = true}, [&](ModuleOp module) {
            opset = getOnnxOpset(module);
            if (Error error = checkNames(module))
              return fail(module, std::move(error));
            if (hasSamples)
              reference = Reference::write(module, *path);
            return success(!hasSamples || reference);
          }))
    return error;

  Statistics own;
  if (Error error = getFingerprint(input).moveInto(own.model))
    return error;
  if (llvm::errorToBool(calibration.statistics.merge(std::move(own))))
    return createStringError("the statistics were collected on another file "
                             "than '" +
                             input + "'; calibrate this one");
  return Error::success();
}

Error Job::collect() {
  return calibration.statistics.merge(reference->collect(*host, judgedSamples));
}

Error Job::calibrate() {
  if (!reference || !calibration.statistics.tensors.empty())
    return Error::success();
  Expected<std::string> path = scratch.getPath("statistics.json");
  if (!path)
    return path.takeError();
  if (Error error = collect())
    return error;
  pipeline.stats.push_back(*path);
  return writeText(*path, calibration.statistics.toJson());
}

Error Job::raiseOpset() {
  // Scales per channel came with opset 13, those in float16 with 19, and other
  // widths than 8 with 21.
  int64_t needed = traits.usesFloat16 ? 19 : pipeline.quantize ? 13 : 0;
  for (const Encoding &encoding :
       llvm::make_second_range(calibration.encodings))
    if (!encoding.channels.empty() && encoding.channels[0].storage.bits != 8)
      needed = 21;
  if (!host || opset == 0 || opset >= needed)
    return Error::success();
  Expected<std::string> path = scratch.getPath("converted.onnx");
  if (!path)
    return path.takeError();
  host->convert(input, *path, needed);
  input = *path;
  return Error::success();
}

Expected<Report> Job::attempt(ArrayRef<std::string> denied,
                              function_ref<LogicalResult(ModuleOp)> finish) {
  PipelineOptions options = pipeline;
  llvm::append_range(options.keep, denied);
  std::string probed;
  if (reference)
    if (Error error = scratch.getPath("result.onnx").moveInto(probed))
      return error;

  Report report;
  auto judge = [&](ModuleOp module) {
    SmallVector<Value> results;
    module.walk([&](WeightedOpInterface layer) {
      StringAttr id = getId(layer->getResult(0));
      if (!finish || !id || !reference->hasTensor(id))
        return;
      results.push_back(layer->getResult(0));
      Report::Layer &entry =
          report.layers.emplace_back(Report::Layer{id.str()});
      for (StringAttr name : getNodeNames(layer.getLoc()))
        entry.nodes.push_back(name.str());
    });
    if (failed(exportOnnxFile(module, probed, results)))
      return failure();
    reference->judge(*host, probed, judgedSamples, report);
    return success();
  };
  // Weights that a caller may override cannot be quantized.
  ImportOptions import{.freezeDefaults = pipeline.quantize,
                       .floatMoves = traits.floatMoves};
  if (Error error = withModel(input, import, [&](ModuleOp module) {
        FailureOr<Report> made = repair(module, options);
        if (failed(made))
          return failure();
        report = std::move(*made);
        if (Error error = denied.empty() ? checkKept(report, pipeline.keep)
                                         : Error::success())
          return fail(module, std::move(error));
        if (reference && failed(judge(module)))
          return failure();
        return finish ? finish(module) : success();
      }))
    return error;
  report.samples = calibration.statistics.samples;
  return report;
}

Expected<Report> qfuse::optimizeModel(StringRef input, StringRef output,
                                      const OptimizeOptions &options) {
  if (!llvm::is_contained(aimetVersions, options.encodingsVersion))
    return createStringError("encodings can be written in the versions " +
                             llvm::join(ArrayRef(aimetVersions), ", "));
  Job job(input, options.pipeline, options.host);
  job.judgedSamples = options.maxError ? samplesToDecide : samplesToReport;
  // Encodings describe the tensors as the input has them.
  job.pipeline.equalize &= options.encodings.empty();
  if (Error error = job.open())
    return error;
  if (options.maxError && !job.reference)
    return createStringError(
        "--max-error needs --data to measure the error on");
  if (job.pipeline.quantize && !job.reference && job.calibration.empty())
    return createStringError("quantizing needs --data or --ranges");
  if (Error error = job.raiseOpset())
    return error;
  if (Error error = job.calibrate())
    return error;

  std::vector<std::string> denied;
  auto trial = [&](ArrayRef<std::string> ids) { return job.attempt(ids); };
  if (options.maxError)
    if (Error error =
            findCostlyEdits(trial, *options.maxError).moveInto(denied))
      return error;

  Expected<Report> report = job.attempt(denied, [&](ModuleOp module) {
    if (!options.encodings.empty())
      if (Error error = writeText(
              options.encodings, writeAimetEncodings(getEncodings(module),
                                                     options.encodingsVersion)))
        return fail(module, std::move(error));
    return exportOnnxFile(module, output);
  });
  if (report)
    for (const std::string &id : denied)
      if (llvm::is_contained(llvm::map_range(report->refusals,
                                             std::mem_fn(&Report::Entry::id)),
                             id))
        report->denied.push_back(id);
  return report;
}

static LogicalResult checkStaticInputs(ModuleOp module) {
  for (BlockArgument input : getBody(module).getArguments())
    if (auto type = dyn_cast<TensorType>(input.getType());
        type && !type.hasStaticShape())
      return emitError(module.getLoc())
             << "an engine needs static shapes, but the input '"
             << getId(input).getValue() << "' is " << type
             << "; fix it with --input-shape " << getId(input).getValue()
             << "=AxBx...";
  return success();
}

static LogicalResult writeEngine(ModuleOp module, StringRef output,
                                 const CompileOptions &given, Report &report) {
  module.getContext()->enableMultithreading();
  CudaOptions options = given.cuda;
  if (given.tuning && failed(tune(module, *given.tuning, options)))
    return failure();
  EngineInfo info;
  FailureOr<runtime::Engine> engine = compileToEngine(module, options, &info);
  if (failed(engine))
    return failure();
  for (auto [kind, launch] : llvm::zip_equal(info.launches, engine->launches))
    report.launches.push_back({kind.family, launch.label, kind.onTensorCores});
  report.arenaBytes = engine->arenaBytes;
  report.liveBytes = info.liveBytes;
  try {
    engine->save(output.str());
  } catch (const runtime::Error &error) {
    return emitError(module->getLoc()) << error.what();
  }
  return success();
}

Expected<Report> qfuse::compileModel(StringRef input, StringRef output,
                                     const CompileOptions &options) {
  Job job(input, options.pipeline, options.host);
  if (Error error = job.open())
    return error;
  if (Error error = job.calibrate())
    return error;

  Report report;
  if (Error error = withModel(input, options.import, [&](ModuleOp module) {
        if (failed(checkStaticInputs(module)))
          return failure();
        // An engine is not bound by the file's opset.
        module->removeAttr(QFuseDialect::perTensorOnlyAttrName);
        FailureOr<Report> made = repair(module, job.pipeline);
        if (failed(made))
          return failure();
        report = std::move(*made);
        if (Error error = checkKept(report, job.pipeline.keep))
          return fail(module, std::move(error));
        return writeEngine(module, output, options, report);
      }))
    return error;
  report.samples = job.calibration.statistics.samples;
  return report;
}

Expected<uint64_t> qfuse::calibrateModel(StringRef input, StringRef output,
                                         Host &host,
                                         ArrayRef<std::string> shards) {
  Job job(input, {.stats = llvm::to_vector(shards)}, &host);
  if (Error error = job.open())
    return error;
  if (!job.calibration.encodings.empty())
    return createStringError(
        "only statistics can be merged, and not encodings");
  if (!job.reference && shards.empty())
    return createStringError("calibrating needs --data or --ranges");
  if (Error error = job.reference ? job.collect() : Error::success())
    return error;
  if (Error error = writeText(output, job.calibration.statistics.toJson()))
    return error;
  return job.calibration.statistics.samples;
}
