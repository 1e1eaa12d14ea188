// Reading a target description, and matching its patterns.

#include "qfuse/Policy/Target.h"

#include "mlir/IR/Diagnostics.h"
#include "qfuse/Dialect/Ops.h"
#include "qfuse/Policy/Rules.h"
#include "qfuse/Support/Files.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"

#include <map>

using namespace mlir;
using namespace qfuse;
namespace json = llvm::json;

FusionPattern::State FusionPattern::skipOptional(State state) const {
  for (auto [index, step] : llvm::enumerate(steps))
    if (step.optional)
      state |= (state & State{1} << index) << 1;
  return state;
}

FusionPattern::State FusionPattern::advance(State state,
                                            OperationName op) const {
  State next = 0;
  for (auto [index, step] : llvm::enumerate(steps))
    if (state >> index & 1 && step.ops.contains(op))
      next |= State{1} << (step.repeats ? index : index + 1);
  return skipOptional(next);
}

bool Target::fuses(ArrayRef<OperationName> chain) const {
  return llvm::any_of(supergroups, [&](const FusionPattern &pattern) {
    FusionPattern::State state = pattern.start();
    for (OperationName op : chain)
      state = pattern.advance(state, op);
    return pattern.accepts(state);
  });
}

bool qfuse::isDepthwise(Operation *layer) {
  auto conv = dyn_cast<ConvOp>(layer);
  return conv && conv.getGroups() > 1 &&
         conv.getWeight().getType().getDimSize(1) == 1 &&
         std::cmp_equal(conv.getWeight().getType().getDimSize(0),
                        conv.getGroups());
}

int Target::getMaxWeightCode(Operation *layer) const {
  return isDepthwise(layer) ? 128 : maxWeightCode;
}

bool Target::fusesBlocks(StringRef type, int64_t size) const {
  auto listed = blockSizes.find(type.str());
  return listed == blockSizes.end() || llvm::is_contained(listed->second, size);
}

namespace {
constexpr std::pair<StringLiteral, StringLiteral> builtinTargets[] = {
#include "qfuse/Policy/Targets.inc"
};

using Names = std::vector<std::string>;

/// The file as written, before names are looked up.
struct Description {
  static constexpr int currentVersion = 1;

  /// All that needs no look-up.
  Target settings{.maxLostBits = 2};
  std::map<std::string, Names> sets;
  std::vector<Names> supergroups;
  Names quantizedInputs, quantizedOutputs, rewrites;
};

/// Reads the optional keys of an object, and knows which it has not read.
class Keys {
public:
  Keys(const json::Object &object, json::Path path)
      : unread(object), path(path) {}

  template <typename Field>
  bool read(StringLiteral key, Field &field) {
    const json::Value *value = unread.get(key);
    bool isValid = !value || fromJSON(*value, field, path.field(key));
    unread.erase(key);
    return isValid;
  }

  template <typename Field>
  bool choose(StringLiteral key, Field &field, StringLiteral expected,
              std::initializer_list<std::pair<StringRef, Field>> choices) {
    const json::Value *value = unread.get(key);
    if (!value)
      return true;
    for (const auto &[word, meaning] : choices)
      if (value->getAsString().value_or("").equals_insensitive(word)) {
        field = meaning;
        return unread.erase(key);
      }
    return refuse(key, expected);
  }

  bool refuse(StringRef key, StringLiteral why) {
    path.field(key).report(why);
    return false;
  }
  bool has(StringRef key) const { return unread.get(key); }

private:
  json::Object unread;
  json::Path path;
};

std::optional<StringRef> findBuiltin(StringRef name) {
  for (auto [own, text] : builtinTargets)
    if (name.equals_insensitive(own))
      return text;
  return std::nullopt;
}

bool fromJSON(const json::Value &value, Description &out, json::Path path) {
  using BiasType = Target::BiasType;
  using Predictor = Target::Predictor;
  Target &settings = out.settings;
  json::ObjectMapper required(value, path);
  int version = 0;
  std::string base;
  if (!required || !required.map("version", version))
    return false;
  Keys keys(*value.getAsObject(), path);
  if (version != Description::currentVersion)
    return keys.refuse("version", "expected 1");
  if (!keys.read("base", base))
    return false;
  if (!base.empty() && !findBuiltin(base))
    return keys.refuse("base", "expected the name of a built-in target");
  if (!base.empty())
    fromJSON(cantFail(json::parse(*findBuiltin(base))), out, path);

  if (!(keys.read("version", version) && keys.read("name", settings.name) &&
        keys.read("sets", out.sets) &&
        keys.read("supergroups", out.supergroups) &&
        keys.read("quantized_inputs", out.quantizedInputs) &&
        keys.read("quantized_outputs", out.quantizedOutputs) &&
        keys.read("rewrites", out.rewrites) &&
        keys.read("max_lost_bits", settings.maxLostBits) &&
        keys.read("max_weight_code", settings.maxWeightCode) &&
        keys.read("max_pair_sum", settings.maxPairSum) &&
        keys.read("obeys_recipe", settings.obeysRecipe) &&
        keys.read("symmetric_weights", settings.symmetricWeights) &&
        keys.read("symmetric_activations", settings.symmetricActivations) &&
        keys.read("integer_moves", settings.integerMoves) &&
        keys.read("block_sizes", settings.blockSizes) &&
        keys.read("dynamic_kernels", settings.dynamicKernels) &&
        keys.choose("activation_type", settings.activationType,
                    "expected int8, uint8 or any",
                    {{"int8", numerics::Storage{8, true}},
                     {"uint8", numerics::Storage{8, false}},
                     {"any", std::nullopt}}) &&
        keys.choose("bias_type", settings.biasType,
                    "expected float, int32 or any",
                    {{"float", BiasType::Float},
                     {"int32", BiasType::Int32},
                     {"any", BiasType::Any}}) &&
        keys.choose("predictor", settings.predictor,
                    "expected fused, onnxruntime, onnxruntime-arm or tensorrt",
                    {{"fused", Predictor::Fused},
                     {"onnxruntime", Predictor::OnnxRuntime},
                     {"onnxruntime-arm", Predictor::OnnxRuntimeArm},
                     {"tensorrt", Predictor::TensorRt}})))
    return false;
  for (const auto &[key, unused] : *value.getAsObject())
    if (keys.has(key))
      return keys.refuse(key, "unknown key");
  if (settings.maxWeightCode < 1 || settings.maxWeightCode > 128)
    return keys.refuse("max_weight_code", "expected 1 to 128");
  if (settings.maxPairSum.value_or(128) < 128)
    return keys.refuse("max_pair_sum", "expected at least 128");
  for (const auto &[type, sizes] : settings.blockSizes)
    if ((type != "int4" && type != "int8") ||
        llvm::any_of(sizes, [](int64_t size) { return size < 2; }))
      return keys.refuse("block_sizes",
                         "expected sizes of at least 2, for int4 or int8");
  return required.map("name", settings.name) &&
         (!base.empty() || required.map("supergroups", out.supergroups));
}

/// Turns the names in a description into ops.
class Resolver {
public:
  Resolver(const Description &description, MLIRContext *context,
           function_ref<InFlightDiagnostic()> emitError)
      : description(description), context(context), emitError(emitError) {}

  FailureOr<Target> resolve() {
    Target target = description.settings;
    for (const std::string &name : description.quantizedInputs)
      if (failed(collect(name, target.quantizedInputs)))
        return failure();
    for (const std::string &name : description.quantizedOutputs)
      if (failed(collect(name, target.quantizedOutputs)))
        return failure();
    for (const std::string &rule : description.rewrites) {
      if (findRule(rule) != RuleKind::OnRequest)
        return emitError() << "'" << rule << "' is not one of the rewrites "
                           << llvm::join(getRules(RuleKind::OnRequest), ", ");
      target.rewrites.insert(rule);
    }
    for (const Names &chain : description.supergroups) {
      if (chain.empty() || chain.size() > FusionPattern::maxSteps)
        return emitError() << "a supergroup needs 1 to "
                           << FusionPattern::maxSteps << " steps";
      SmallVector<FusionPattern::Step> steps;
      for (StringRef name : chain) {
        FusionPattern::Step &step = steps.emplace_back();
        step.repeats = name.consume_back("*");
        step.optional = step.repeats || name.consume_back("?");
        if (failed(collect(name.str(), step.ops)))
          return failure();
        target.fusedOps.insert_range(step.ops);
      }
      target.supergroups.emplace_back(std::move(steps));
    }
    return target;
  }

private:
  /// Adds the op of this name, or all the ops of the set of this name.
  LogicalResult collect(const std::string &root, OpSet &ops) {
    llvm::SmallSetVector<StringRef, 16> names;
    names.insert(root);
    for (size_t i = 0; i < names.size(); ++i) {
      StringRef name = names[i];
      if (auto set = description.sets.find(name.str());
          set != description.sets.end()) {
        names.insert_range(set->second);
        continue;
      }
      // An op of another dialect may not be loaded yet, so it is not checked.
      bool foreign = name.contains('.');
      OperationName op(foreign ? name.str() : "qfuse." + name.str(), context);
      if (!foreign && !op.isRegistered())
        return emitError() << "'" << name << "' is neither a set nor an op";
      ops.insert(op);
    }
    return success();
  }

  const Description &description;
  MLIRContext *context;
  function_ref<InFlightDiagnostic()> emitError;
};
} // namespace

static llvm::Expected<Description> readDescription(StringRef nameOrPath) {
  std::optional<StringRef> builtin = findBuiltin(nameOrPath);
  if (!builtin && !llvm::sys::fs::exists(nameOrPath))
    return llvm::createStringError(
        "it is neither a file nor one of " +
        llvm::join(llvm::make_first_range(builtinTargets), ", "));
  llvm::Expected<std::string> text =
      builtin ? builtin->str() : readText(nameOrPath);
  if (!text)
    return text.takeError();
  llvm::Expected<json::Value> value = parseJson(*text);
  if (!value)
    return value.takeError();
  json::Path::Root root("target");
  if (Description description; fromJSON(*value, description, root))
    return description;
  return root.getError();
}

FailureOr<Target> Target::load(StringRef nameOrPath, Location location) {
  auto emitError = [&] {
    return mlir::emitError(location) << "target '" << nameOrPath << "': ";
  };
  llvm::Expected<Description> description = readDescription(nameOrPath);
  if (!description)
    return emitError() << toString(description.takeError());
  return Resolver(*description, location.getContext(), emitError).resolve();
}
