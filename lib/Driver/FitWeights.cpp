// The moments of a layer's input are as large as its weight, or larger. So they
// exist only while that layer's stage runs, and the weight is rounded at once.

#include "FitWeights.h"

#include "Stages.h"
#include "Transforms/LowPrecisionLayers.h"
#include "Transforms/WeightMatrices.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Pass/PassManager.h"
#include "qfuse/Calibration/MomentsFile.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Dialect/Names.h"
#include "llvm/Support/ThreadPool.h"

using namespace mlir;
using namespace qfuse;
using llvm::Error;
using numerics::InputMoments;
using numerics::WeightMatrix;

/// The moments of a deeper input would take over a gigabyte. Its weights are
/// rounded to nearest.
constexpr size_t maxDepth = 16384;

Error qfuse::checkRounding(const Job &job) {
  StringRef rounding = job.pipeline.rounding;
  bool hasMoments = !job.pipeline.moments.empty();
  if (hasMoments && !job.precision)
    return llvm::createStringError(
        "--moments has no use when --weights and --activations are both int8");
  if (rounding.empty())
    return Error::success();
  if (!llvm::is_contained({"nearest", "awq", "gptq", "awq+gptq"}, rounding))
    return llvm::createStringError(
        "--rounding must be nearest, awq, gptq or awq+gptq, not '" + rounding +
        "'");
  if (rounding == "nearest")
    return Error::success();
  if (!job.precision)
    return llvm::createStringError("--rounding must be nearest when --weights "
                                   "and --activations are both int8");
  if (!job.hasSamples() && !hasMoments)
    return llvm::createStringError("--rounding " + rounding +
                                   " needs --data or --moments");
  if (rounding.contains("awq") && !job.precision->allowsAwq())
    return llvm::createStringError(
        "--rounding awq needs integer weights and float activations");
  return Error::success();
}

namespace {
/// What is collected of one tensor, and made of that.
struct Observed {
  ArrayRef<MatMulOp> readers;
  std::optional<InputMoments> moments;
  numerics::Histogram *histogram = nullptr;

  std::vector<float> factors;
  std::vector<FittedWeights::Entry> weights;
};

class Fitter {
public:
  Fitter(Job &job, ModuleOp module, const Exclusions &exclusions);
  /// With `output`, the moments go there and no weight is rounded.
  Error run(llvm::raw_ostream *output);

private:
  llvm::MapVector<Value, size_t> findProbes();
  /// The depth of the moments that `input` needs, or 0.
  size_t getDepth(Value input);
  void fit(Observed &input) const;
  Error runStage(const Stage &stage, bool isFirst, llvm::raw_ostream *output);

  Job &job;
  ModuleOp module;
  LowPrecisionLayers layers;
  bool usesAwq, usesGptq, collectsRanges;
  std::vector<MomentsFile> shards;
  llvm::DefaultThreadPool pool;
};
} // namespace

Fitter::Fitter(Job &job, ModuleOp module, const Exclusions &exclusions)
    : job(job), module(module),
      layers(LowPrecisionLayers::find(getBody(module), *job.precision,
                                      exclusions)) {
  StringRef rounding = job.pipeline.rounding;
  bool isInt4 = job.precision->weights.kind == numerics::WeightFormat::Int4;
  usesAwq = rounding.empty() ? isInt4 && job.precision->allowsAwq()
                             : rounding.contains("awq");
  usesAwq &= !llvm::is_contained(job.pipeline.keep, "smooth-input");
  usesGptq = rounding.empty() || rounding.contains("gptq");
  collectsRanges = job.precision->needsRanges() && job.hasSamples() &&
                   job.calibration.statistics.tensors.empty();
}

size_t Fitter::getDepth(Value input) {
  auto *found = layers.products.find(input);
  if (found == layers.products.end() || !(usesAwq || usesGptq))
    return 0;
  MatMulOp layer = found->second.front();
  size_t depth =
      layer.getWeight().getType().getDimSize(layer.getTransposeWeight());
  return depth <= maxDepth ? depth : 0;
}

llvm::MapVector<Value, size_t> Fitter::findProbes() {
  llvm::MapVector<Value, size_t> probes;
  for (auto layer : getBody(module).getOps<WeightedOpInterface>())
    for (Value value :
         {layer.getInputMutable().get(), layer.getWeightMutable().get()})
      if (size_t depth = getDepth(value);
          getId(value) && !isConstant(value) && (collectsRanges || depth))
        probes[value] = depth * depth * sizeof(float);
  return probes;
}

void Fitter::fit(Observed &input) const {
  InputMoments &moments = *input.moments;
  if (!moments.isUsable())
    return;
  std::vector<WeightMatrix> matrices;
  for (MatMulOp layer : input.readers)
    matrices.push_back(readMatrix(layer));
  Value weight = MatMulOp(input.readers.front()).getWeight();
  numerics::WeightFormat format = fitScales(job.precision->weights, weight);
  // In float16, a scaled input could overflow.
  if (usesAwq && getElementTypeOrSelf(weight).isF32())
    input.factors = findAwqFactors(moments, matrices, format);
  if (!input.factors.empty()) {
    moments.divide(input.factors);
    for (WeightMatrix &matrix : matrices)
      matrix.scaleRows(input.factors);
  }
  std::optional<numerics::Gptq> gptq;
  if (usesGptq)
    gptq.emplace(moments);
  for (const WeightMatrix &matrix : matrices)
    input.weights.push_back(
        {hashMatrix(matrix), gptq ? gptq->round(matrix, format)
                                  : roundToNearest(matrix, format, &moments)});
}

Error Fitter::runStage(const Stage &stage, bool isFirst,
                       llvm::raw_ostream *output) {
  Calibration &calibration = job.calibration;
  std::vector<Observed> tensors(stage.probes.size());
  std::vector<numerics::Histogram> histograms(collectsRanges ? tensors.size()
                                                             : 0);
  for (auto [index, value, tensor] : llvm::enumerate(stage.probes, tensors)) {
    if (size_t depth = getDepth(value)) {
      tensor.readers = layers.products[value];
      tensor.moments.emplace(depth);
      for (const MomentsFile &shard : shards)
        if (Error error = shard.addTo(*tensor.moments, getId(value)))
          return error;
    }
    if (collectsRanges)
      tensor.histogram = &histograms[index];
  }
  uint64_t samples = 0;
  auto observe = [&](ArrayRef<Host::Array> arrays, size_t count) {
    samples += count;
    for (size_t index : llvm::seq(tensors.size()))
      pool.async([&tensor = tensors[index], values = arrays[index].values] {
        if (tensor.histogram)
          tensor.histogram->add({values.data(), values.size()});
        if (tensor.moments)
          tensor.moments->add({values.data(), values.size()});
      });
    pool.wait();
  };
  if (job.hasSamples())
    if (Error error = qfuse::runStage(module, stage, *job.host, job.scratch,
                                      job.verifies, observe))
      return error;
  if (isFirst && job.hasSamples())
    calibration.statistics.samples = samples;
  if (output) {
    for (const Observed &tensor : tensors)
      MomentsFile::write(*output, *tensor.moments);
    return Error::success();
  }

  for (Observed &tensor : tensors)
    if (tensor.moments)
      pool.async([this, &tensor] { fit(tensor); });
  pool.wait();
  for (auto [value, tensor] : llvm::zip_equal(stage.probes, tensors)) {
    std::string id = getId(value).str();
    if (tensor.histogram)
      calibration.statistics.tensors[id].histogram.merge(*tensor.histogram);
    if (!tensor.factors.empty())
      calibration.weights.factors[id] = std::move(tensor.factors);
    for (auto [layer, weight] : llvm::zip(tensor.readers, tensor.weights))
      if (StringAttr result = getId(layer->getResult(0)))
        calibration.weights.layers[result.str()] = std::move(weight);
  }
  return Error::success();
}

Error Fitter::run(llvm::raw_ostream *output) {
  std::string model;
  if (output || !job.pipeline.moments.empty())
    if (Error error = getFingerprint(job.input).moveInto(model))
      return error;
  for (StringRef path : job.pipeline.moments)
    if (Error error =
            MomentsFile::open(path, model).moveInto(shards.emplace_back()))
      return error;
  std::vector<Stage> stages = planStages(getBody(module), findProbes());
  if (output) {
    std::vector<MomentsFile::Entry> entries;
    for (const Stage &stage : stages)
      for (Value probe : stage.probes)
        entries.emplace_back(getId(probe).str(), getDepth(probe));
    MomentsFile::writeHeader(*output, model, entries);
  }
  for (auto [index, stage] : llvm::enumerate(stages))
    if (Error error = runStage(stage, index == 0, output))
      return error;
  return Error::success();
}

Error qfuse::fitWeights(Job &job, ModuleOp module, llvm::raw_ostream *moments) {
  FailureOr<Exclusions> exclusions = failure();
  if (Error error = captureError(module.getContext(), [&]() -> LogicalResult {
        PassManager manager(module.getContext());
        manager.enableVerifier(false);
        buildFoldingPipeline(manager, job.pipeline);
        if (failed(manager.run(module)))
          return failure();
        return exclusions = Exclusions::find(module, job.pipeline.exclude,
                                             /*mustMatch=*/true);
      }))
    return error;
  return Fitter(job, module, *exclusions).run(moments);
}
