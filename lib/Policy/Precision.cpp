// The defaults of the formats, and which of them go together.

#include "qfuse/Policy/Precision.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace qfuse;
using llvm::createStringError;
using llvm::StringRef;
using numerics::WeightFormat;

constexpr int64_t defaultBlockSize = 32;

bool Precision::isLow(StringRef weights, StringRef activations,
                      int64_t blockSize) {
  auto isInt8 = [](StringRef word) { return word.empty() || word == "int8"; };
  return !isInt8(weights) || !isInt8(activations) || blockSize != 0;
}

WeightFormat qfuse::getUnsaturatedFormat(const Target &target) {
  return {.maxCode = std::min({target.maxWeightCode, 127,
                               target.maxPairSum.value_or(256) / 2})};
}

static llvm::Expected<int64_t> chooseBlockSize(StringRef weights, int64_t asked,
                                               const Target &target) {
  if (asked < 0 || asked == 1)
    return createStringError("a block holds at least 2 weights");
  if (asked == 0 && weights != "int4")
    return 0;
  if (weights == "fp8")
    return createStringError("fp8 weights have one scale, and no blocks");
  auto listed = target.blockSizes.find(weights.str());
  if (listed == target.blockSizes.end())
    return asked ? asked : defaultBlockSize;
  const std::vector<int64_t> &sizes = listed->second;
  if (sizes.empty())
    return createStringError("the target " + target.name + " has no " +
                             weights + " weights in blocks");
  if (asked && !llvm::is_contained(sizes, asked))
    return createStringError(llvm::formatv(
        "the target {0} fuses {1} weights in blocks of {2}, but not of {3}",
        target.name, weights, llvm::make_range(sizes.begin(), sizes.end()),
        asked));
  return asked ? asked : sizes.front();
}

llvm::Expected<Precision> Precision::choose(StringRef weights,
                                            StringRef activations,
                                            int64_t blockSize,
                                            const Target &target) {
  if (weights.empty())
    weights = activations == "fp8" ? "fp8" : "int8";
  if (activations.empty())
    activations = weights == "int4" || blockSize != 0 ? "float" : weights;
  auto kind = llvm::StringSwitch<std::optional<WeightFormat::Kind>>(weights)
                  .Case("int4", WeightFormat::Int4)
                  .Case("int8", WeightFormat::Int8)
                  .Case("fp8", WeightFormat::Float8)
                  .Default(std::nullopt);
  if (!kind)
    return createStringError("weights are int8, int4 or fp8, not '" + weights +
                             "'");
  auto inputs = llvm::StringSwitch<std::optional<Activations>>(activations)
                    .Case("float", Activations::Float)
                    .Case("dynamic", Activations::Dynamic)
                    .Case("int8", Activations::Int8)
                    .Case("fp8", Activations::Float8)
                    .Default(std::nullopt);
  if (!inputs)
    return createStringError(
        "activations are int8, fp8, dynamic or float, not '" + activations +
        "'");
  if (inputs != Activations::Float &&
      (weights == "fp8") != (activations == "fp8"))
    return createStringError("no kernel multiplies " + weights +
                             " weights by " + activations + " activations");
  // ONNX Runtime would take the scales of blocks for those of channels.
  if (inputs == Activations::Int8 && weights == "int8" && blockSize != 0)
    return createStringError(
        "int8 weights in blocks go with float or dynamic activations");
  if (inputs == Activations::Dynamic && !target.dynamicKernels)
    return createStringError("the target " + target.name +
                             " does not quantize activations at run time; "
                             "onnxruntime does");
  if (llvm::Error error =
          chooseBlockSize(weights, blockSize, target).moveInto(blockSize))
    return error;

  Precision precision{{*kind, static_cast<size_t>(blockSize)}, *inputs};
  precision.weights.hasZeroPoints =
      kind == WeightFormat::Int4 && !target.symmetricWeights;
  precision.weights.hasHalfScales = target.allows("use-float16");
  if (precision.spellsDynamic())
    precision.weights = getUnsaturatedFormat(target);
  return precision;
}

std::string qfuse::describe(const WeightFormat &format) {
  if (format.kind == WeightFormat::Float8)
    return "fp8 with one scale";
  std::string type = format.kind == WeightFormat::Int4 ? "int4" : "int8";
  return type + (format.blockSize
                     ? " in blocks of " + std::to_string(format.blockSize)
                     : " with a scale per channel");
}
