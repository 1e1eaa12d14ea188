// Reading a target description, and matching its patterns.

#include "qfuse/Policy/Target.h"

#include "mlir/IR/Diagnostics.h"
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

namespace {
constexpr std::pair<StringLiteral, StringLiteral> builtinTargets[] = {
#include "qfuse/Policy/Targets.inc"
};

using Names = std::vector<std::string>;

/// The file as written, before names are looked up.
struct Description {
  static constexpr int currentVersion = 1;

  int version = 0;
  std::string name;
  std::map<std::string, Names> sets;
  std::vector<Names> supergroups;
  Names quantizedInputs;
  double maxLostBits = 2;
  bool obeysRecipe = false, symmetricWeights = false;
};

bool fromJSON(const json::Value &value, Description &out, json::Path path) {
  json::ObjectMapper object(value, path);
  if (!object || !object.map("version", out.version))
    return false;
  if (out.version != Description::currentVersion) {
    path.field("version").report("expected 1");
    return false;
  }
  for (const auto &[key, unused] : *value.getAsObject())
    if (!llvm::is_contained({"version", "name", "sets", "supergroups",
                             "quantized_inputs", "max_lost_bits",
                             "obeys_recipe", "symmetric_weights"},
                            StringRef(key))) {
      path.field(key).report("unknown key");
      return false;
    }
  return object.map("name", out.name) && object.mapOptional("sets", out.sets) &&
         object.map("supergroups", out.supergroups) &&
         object.mapOptional("quantized_inputs", out.quantizedInputs) &&
         object.mapOptional("max_lost_bits", out.maxLostBits) &&
         object.mapOptional("obeys_recipe", out.obeysRecipe) &&
         object.mapOptional("symmetric_weights", out.symmetricWeights);
}

/// Turns the names in a description into ops.
class Resolver {
public:
  Resolver(const Description &description, MLIRContext *context,
           function_ref<InFlightDiagnostic()> emitError)
      : description(description), context(context), emitError(emitError) {}

  FailureOr<Target> resolve() {
    Target target{.name = description.name,
                  .maxLostBits = description.maxLostBits,
                  .obeysRecipe = description.obeysRecipe,
                  .symmetricWeights = description.symmetricWeights};
    for (const std::string &name : description.quantizedInputs)
      if (failed(collect(name, target.quantizedInputs)))
        return failure();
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
  const auto *builtin = llvm::find_if(builtinTargets, [&](const auto &target) {
    return target.first == nameOrPath;
  });
  if (builtin == std::end(builtinTargets) && !llvm::sys::fs::exists(nameOrPath))
    return llvm::createStringError(
        "it is neither a file nor one of " +
        llvm::join(llvm::make_first_range(builtinTargets), ", "));
  llvm::Expected<std::string> text = builtin == std::end(builtinTargets)
                                         ? readText(nameOrPath)
                                         : builtin->second.str();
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
