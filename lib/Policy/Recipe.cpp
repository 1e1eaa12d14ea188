// Reads AIMET's config. Beyond what AIMET takes, flags may be JSON booleans,
// and letter case does not matter.

#include "qfuse/Policy/Recipe.h"

#include "qfuse/Support/Files.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

using namespace llvm;
using namespace qfuse;

namespace {
/// A value in the file. Only the first error is kept, so a reader need not stop
/// at one.
class Node {
public:
  using Reader = std::function<void(const Node &)>;
  struct Field {
    StringRef key;
    Reader read;
    bool isRequired = false;
  };

  Node(const json::Value &value, std::string path, std::string &error)
      : value(value), path(std::move(path)), error(error) {}

  void fail(const Twine &why) const {
    if (error.empty())
      error = ((path.empty() ? "it" : path) + " " + why).str();
  }

  /// Visits the members of an object in the order of their keys.
  void readMap(function_ref<void(StringRef, const Node &)> visit) const {
    if (!value.getAsObject())
      return fail("must be an object");
    StringSet<> seen;
    for (const auto *member : json::sortedElements(*value.getAsObject())) {
      StringRef key = StringRef(member->first).trim();
      Node node(member->second, (path + (path.empty() ? "" : ".") + key).str(),
                error);
      if (!seen.insert(key.lower()).second)
        node.fail("is given twice");
      visit(key.lower(), node);
    }
  }

  void readFields(ArrayRef<Field> fields) const {
    StringSet<> seen;
    readMap([&](StringRef key, const Node &node) {
      seen.insert(key);
      if (const Field *field = node.choose(key, fields, "key"))
        field->read(node);
    });
    for (const Field &field : fields)
      if (field.isRequired && !seen.contains(field.key))
        fail("lacks the key '" + field.key + "'");
  }

  void readList(size_t least, function_ref<void(const Node &)> visit) const {
    const json::Array *array = value.getAsArray();
    if (!array || array->size() < least)
      return fail(least ? "must be a list of at least " + utostr(least)
                        : "must be a list");
    for (auto [index, element] : enumerate(*array))
      visit(Node(element, formatv("{0}[{1}]", path, index), error));
  }

  /// The field called `name`, or null after an error with the nearest name.
  const Field *choose(StringRef name, ArrayRef<Field> fields,
                      StringRef what) const {
    auto distance = [&](const Field &field) {
      // The name may also be a key that was cut short.
      StringRef given = name.take_front(100);
      return std::min(
          field.key.edit_distance_insensitive(given),
          field.key.take_front(given.size()).edit_distance_insensitive(given) +
              1);
    };
    const Field *nearest = std::ranges::min_element(fields, {}, distance);
    if (distance(*nearest) == 0)
      return nearest;
    fail("is not a known " + what + "; the nearest is '" + nearest->key + "'");
    return nullptr;
  }

  std::string getWord() const {
    if (!value.getAsString())
      fail("must be a string");
    return value.getAsString().value_or("").trim().lower();
  }
  double getNumber() const {
    if (!value.getAsNumber())
      fail("must be a number");
    return value.getAsNumber().value_or(0);
  }
  bool getFlag() const {
    std::string word = value.getAsString().value_or("").trim().lower();
    if (!value.getAsBoolean() && word != "true" && word != "false")
      fail(R"(must be "True" or "False")");
    return value.getAsBoolean().value_or(word == "true");
  }

private:
  const json::Value &value;
  std::string path;
  std::string &error;
};
} // namespace

static Node::Reader into(Recipe::Flag &flag) {
  return [&](const Node &node) { flag = node.getFlag(); };
}

static Node::Reader onlyTrue(Recipe::Flag &flag) {
  return [&](const Node &node) {
    flag = node.getFlag();
    if (!*flag)
      node.fail("can only switch quantizers on; leave it out instead");
  };
}

static Node::Reader into(Recipe::ParameterRule &rule) {
  return [&](const Node &node) {
    node.readFields({{"is_quantized", into(rule.isQuantized)},
                     {"is_symmetric", into(rule.isSymmetric)}});
  };
}

static Node::Reader into(StringMap<Recipe::ParameterRule> &rules) {
  return [&](const Node &node) {
    node.readMap(
        [&](StringRef name, const Node &rule) { into(rules[name])(rule); });
  };
}

static bool isInt8(const Node &node) {
  double bits = 0;
  std::string type;
  node.readFields(
      {{"bitwidth", [&](const Node &n) { bits = n.getNumber(); }, true},
       {"dtype", [&](const Node &n) { type = n.getWord(); }, true}});
  bool isKnown = type == "int" || (type == "float" && bits >= 16);
  if (!isKnown || !is_contained({4, 8, 16, 32}, bits))
    node.fail("must be int of 4, 8, 16 or 32 bits, or float of 16 or 32");
  return type == "int" && bits == 8;
}

static Node::Reader intoKernels(Recipe::Flag &hasKernel) {
  return [&](const Node &node) {
    hasKernel = false;
    node.readList(1, [&](const Node &kernel) {
      bool fits = true;
      auto check = [&](const Node &type) { fits &= isInt8(type); };
      kernel.readFields({{"activation", check, true}, {"param", check}});
      *hasKernel |= fits;
    });
  };
}

static void readConstraint(const Node &node, numerics::Range &range) {
  node.readFields(
      {{"min", [&](const Node &n) { range.low = n.getNumber(); }, true},
       {"max", [&](const Node &n) { range.high = n.getNumber(); }}});
  if (!(range.low < range.high))
    node.fail("must have its min below its max");
}

static void readOp(const Node &node, Recipe::OpRule &rule) {
  node.readFields({
      {"is_input_quantized", onlyTrue(rule.isInputQuantized)},
      {"is_output_quantized", into(rule.isOutputQuantized)},
      {"is_symmetric", into(rule.isSymmetric)},
      {"per_channel_quantization", into(rule.isPerChannel)},
      {"params", into(rule.parameters)},
      {"encoding_constraints",
       [&](const Node &range) { readConstraint(range, rule.constraint); }},
      {"supported_kernels", intoKernels(rule.hasKernel)},
  });
}

static void readDefaults(const Node &node, Recipe &recipe) {
  Recipe::OpRule &rule = recipe.defaults;
  auto readOps = [&](const Node &ops) {
    ops.readFields({
        {"is_input_quantized",
         [](const Node &flag) {
           flag.fail("cannot be a default; set it under op_type");
         }},
        {"is_output_quantized", onlyTrue(rule.isOutputQuantized)},
        {"is_symmetric", into(rule.isSymmetric)},
    });
  };
  node.readFields({
      {"ops", readOps, true},
      {"params", into(recipe.defaultParameter), true},
      {"strict_symmetric", into(recipe.isStrictSymmetric)},
      {"unsigned_symmetric", into(recipe.isUnsignedSymmetric)},
      {"per_channel_quantization", into(rule.isPerChannel)},
      {"supported_kernels", intoKernels(rule.hasKernel)},
      {"hw_version", [](const Node &version) { version.getWord(); }},
  });
}

/// Any op may be named, since a model may have ops of its own.
static std::string checkOpType(const Node &node, StringRef type) {
  auto isAllowed = [](char c) { return isAlnum(c) || c == '_' || c == '.'; };
  if (type.empty() || !all_of(type, isAllowed) || type.ends_with("."))
    node.fail("is not the name of an op");
  return type.str();
}

static void readSupergroup(const Node &node, std::vector<std::string> &chain) {
  auto readOps = [&](const Node &list) {
    list.readList(2, [&](const Node &op) {
      chain.push_back(checkOpType(op, op.getWord()));
    });
  };
  node.readFields({{"op_list", readOps, true}});
}

static void readPatterns(const Node &node, Recipe::Patterns &patterns) {
  auto set = [](bool &flag) { return [&](const Node &) { flag = true; }; };
  const Node::Field known[] = {{"LayerNormalization", set(patterns.layerNorm)},
                               {"RMSNormalization", set(patterns.rmsNorm)},
                               {"MatmulAdd", set(patterns.matMulAdd)},
                               {"MaskedSoftmax", set(patterns.maskedSoftmax)}};
  node.readList(0, [&](const Node &name) {
    if (const Node::Field *field = name.choose(name.getWord(), known, "pass"))
      field->read(name);
  });
}

static void readRecipe(const Node &file, Recipe &recipe) {
  auto readOps = [&](const Node &node) {
    node.readMap([&](StringRef type, const Node &op) {
      readOp(op, recipe.ops[checkOpType(op, type)]);
    });
  };
  auto readSupergroups = [&](const Node &node) {
    node.readList(0, [&](const Node &group) {
      readSupergroup(group, recipe.supergroups.emplace_back());
    });
  };
  auto readEdge = [](StringRef key, Recipe::Flag &flag) {
    return [key, &flag](const Node &node) {
      node.readFields({{key, onlyTrue(flag)}});
    };
  };
  file.readFields({
      {"defaults", [&](const Node &node) { readDefaults(node, recipe); }, true},
      {"params", into(recipe.defaults.parameters), true},
      {"op_type", readOps, true},
      {"supergroups", readSupergroups, true},
      {"supergroup_pass_list",
       [&](const Node &node) { readPatterns(node, recipe.patterns); }},
      {"model_input",
       readEdge("is_input_quantized", recipe.isModelInputQuantized), true},
      {"model_output",
       readEdge("is_output_quantized", recipe.isModelOutputQuantized), true},
  });
}

Expected<Recipe> Recipe::load(StringRef path) {
  Expected<std::string> text = readText(path);
  Expected<json::Value> value = text ? parseJson(*text) : text.takeError();
  if (!value)
    return createFileError(path, value.takeError());
  Recipe recipe;
  std::string error;
  readRecipe(Node(*value, "", error), recipe);
  if (!error.empty())
    return createFileError(path, createStringError(error));
  return recipe;
}
