// Options, calibration, and a fresh import for each run.

#include "Job.h"

#include "FitWeights.h"
#include "Repair.h"
#include "qfuse/Analysis/GridFinder.h"
#include "qfuse/Dialect/Names.h"
#include "qfuse/Dialect/Ops.h"
#include "qfuse/Policy/Recipe.h"
#include "qfuse/Support/Files.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace qfuse;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;

/// The runtime takes minutes to load a graph with more ops.
constexpr size_t maxVerifiedOps = 20000;
constexpr StringLiteral freezeRule = "freeze-weights",
                        formatRule = "convert-format";

static Expected<std::string> hashFile(StringRef path) {
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                          /*RequiresNullTerminator=*/false);
  if (!file)
    return llvm::createFileError(path, file.getError());
  return llvm::utohexstr(llvm::xxh3_64bits((*file)->getBuffer()),
                         /*LowerCase=*/true, /*Width=*/16);
}

Expected<std::string> qfuse::getFingerprint(StringRef path) {
  std::vector<std::string> parts = findExternalFiles(path);
  parts.insert(parts.begin(), path.str());
  for (std::string &part : parts)
    if (Error error = hashFile(part).moveInto(part))
      return error;
  return llvm::join(parts, "+");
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

Error Job::inspect(ModuleOp module) {
  if (Error error = checkNames(module))
    return error;
  Block &body = getBody(module);
  if (verifies && !host)
    unjudged = "there is no runtime to run the model";
  else if (verifies && !hasSamples() &&
           body.getOperations().size() > maxVerifiedOps)
    unjudged = "the graph has over " + std::to_string(maxVerifiedOps) +
               " ops and constants";
  else if (bool calibrates = hasSamples() && !precision; verifies || calibrates)
    if (Error error =
            Reference::write(module, scratch, calibrates).moveInto(reference))
      return error;
  if (!reference)
    return Error::success();
  GridFinder finder(body, calibration);
  for (auto [range, input] :
       llvm::zip_equal(reference->inputs, body.getArguments())) {
    if (auto fixed = import.inputShapes.find(range.name);
        fixed != import.inputShapes.end())
      range.shape = fixed->second;
    if (numerics::Range known = finder.getRange(input); known.isFinite())
      std::tie(range.low, range.high) = std::pair(known.low, known.high);
  }
  return Error::success();
}

Error Job::choosePrecision() {
  if (pipeline.quantize &&
      Precision::isLow(pipeline.weights, pipeline.activations,
                       pipeline.blockSize)) {
    if (!pipeline.config.empty() || !calibration.encodings.empty())
      return createStringError(
          "configs and encodings describe 8-bit grids, and do not go with "
          "other --weights, --activations or a --block-size");
    if (Error error = withTarget(pipeline.target, [&](const Target &target) {
          return Precision::choose(pipeline.weights, pipeline.activations,
                                   pipeline.blockSize, target)
              .moveInto(precision);
        }))
      return error;
  }
  return checkRounding(*this);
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
  if (Error error = choosePrecision())
    return error;
  if (!verifies && !hasSamples() && calibration.empty())
    return Error::success();
  if (Error error =
          withModel(input, {.freezeDefaults = true}, [&](ModuleOp module) {
            return toResult(module, inspect(module));
          }))
    return error;
  if (calibration.empty() && !hasSamples())
    return Error::success();

  Statistics own;
  if (Error error = getFingerprint(input).moveInto(own.model))
    return error;
  if (llvm::errorToBool(calibration.statistics.merge(std::move(own))))
    return createStringError("the statistics were collected on another file "
                             "than '" +
                             input +
                             "', or on other weights; calibrate this one");
  return Error::success();
}

Error Job::collect() {
  return calibration.statistics.merge(reference->collect(*host, verifies));
}

Error Job::calibrate(llvm::raw_ostream *moments) {
  if (precision && (hasSamples() || !pipeline.moments.empty()))
    return withModel(
        input, getReading(/*forEngine=*/false), [&](ModuleOp module) {
          return toResult(module, fitWeights(*this, module, moments));
        });
  if (!hasSamples() || !calibration.statistics.tensors.empty())
    return Error::success();
  return collect();
}

int64_t Job::getNeededOpset() const {
  // Scales per channel came with opset 13, those in float16 with 19, and other
  // widths than 8 and blocks with 21.
  if (precision)
    return 21;
  for (const Encoding &encoding :
       llvm::make_second_range(calibration.encodings))
    if (!encoding.channels.empty() && encoding.channels[0].storage.bits != 8)
      return 21;
  return traits.usesFloat16 ? 19 : pipeline.quantize ? 13 : 0;
}

static Error checkStaticInputs(ModuleOp module) {
  for (BlockArgument input : getBody(module).getArguments())
    if (auto type = dyn_cast<TensorType>(input.getType());
        type && !type.hasStaticShape())
      return createStringError(
          llvm::formatv("an engine needs static shapes, but the input '{0}' is "
                        "'{1}'; fix it with --input-shape {0}=AxBx...",
                        getId(input).getValue(), type));
  return Error::success();
}

/// The size of the file, or of its constants if those lie outside it.
static uint64_t measureSize(StringRef path, ModuleOp module) {
  uint64_t file = getFileSize(path), constants = 0;
  for (auto constant : getBody(module).getOps<ConstantOp>()) {
    ShapedType type = constant.getValue().getShapedType();
    constants += type.getNumElements() * type.getElementTypeBitWidth() / 8;
  }
  return constants > 2 * file ? file + constants : file;
}

ImportOptions Job::getReading(bool forEngine) const {
  ImportOptions reading = import;
  // Weights that a caller may override cannot be quantized or folded into.
  reading.freezeDefaults |= pipeline.quantize;
  reading.freezeWeights = !llvm::is_contained(pipeline.keep, freezeRule);
  reading.floatMoves = traits.floatMoves;
  reading.minOpset = getNeededOpset();
  if (!llvm::is_contained(pipeline.keep, formatRule)) {
    reading.expandsMicrosoft = traits.isTensorRt || forEngine;
    reading.dropsDynamic = !pipeline.exact && (traits.isTensorRt ||
                                               pipeline.activations == "int8");
  }
  if (!forEngine)
    reading.inputShapes.clear();
  return reading;
}

Expected<Report> Job::run(ArrayRef<std::string> denied, User use,
                          bool forEngine) {
  PipelineOptions options = pipeline;
  options.calibration = &calibration;
  options.keep.append(denied.begin(), denied.end());
  options.keep.append(alwaysDenied.begin(), alwaysDenied.end());
  // Other runtimes build an engine, whose size the file does not decide.
  for (StringRef id : ArrayRef(options.keep).drop_front(pipeline.keep.size()))
    if (!precision && traits.isOnnxRuntime && pipeline.config.empty() &&
        id.consume_front("quantize-layer:"))
      options.weightsAlone.push_back(id.str());
  ImportOptions reading = getReading(forEngine);

  Report report;
  auto process = [&](ModuleOp module) -> Error {
    report.inputBytes = inputBytes;
    if (Error error = options.keep.size() == pipeline.keep.size()
                          ? checkKept(report, pipeline.keep)
                          : Error::success())
      return error;
    if (SmallVector<StringRef> frozen = getFrozenInputs(module);
        !frozen.empty())
      report.edits.insert(
          report.edits.begin(),
          {freezeRule.str(),
           "import",
           "exact",
           "these inputs had default values, and are now constants",
           {frozen.begin(), frozen.end()}});
    if (SmallVector<StringRef> layers = getStandardizedLayers(module);
        !layers.empty())
      report.edits.insert(
          report.edits.begin(),
          {formatRule.str(),
           "import",
           reading.dropsDynamic ? "requantizing" : "rounding",
           "these layers were in ONNX Runtime's own formats, and now read a "
           "dequantized weight and a float input",
           {layers.begin(), layers.end()}});
    report.samples = calibration.statistics.samples;
    return use(module, report);
  };
  if (Error error = withModel(input, reading, [&](ModuleOp module) {
        inputBytes = measureSize(input, module);
        if (forEngine) {
          if (failed(toResult(module, checkStaticInputs(module))))
            return failure();
          module->removeAttr(QFuseDialect::perTensorOnlyAttrName);
        }
        Blobs floats = findBlobs(module);
        FailureOr<Report> made = repair(module, options);
        if (failed(made))
          return failure();
        freeUnusedBlobs(floats, module);
        report = std::move(*made);
        return toResult(module, process(module));
      }))
    return error;
  return report;
}

Error Job::prepare(const VerifyOptions &options) {
  if (options.maxError && !options.verify)
    return createStringError(
        "--max-error and --no-verify contradict each other");
  verifies = options.verify;
  if (Error error = open())
    return error;
  if (pipeline.quantize && !hasSamples() && calibration.empty() &&
      (!precision || precision->needsRanges()))
    return createStringError("quantizing needs --data or --ranges");
  return calibrate();
}

uint64_t qfuse::getFileSize(const Twine &path) {
  uint64_t bytes = 0;
  std::ignore = llvm::sys::fs::file_size(path, bytes);
  return bytes;
}
