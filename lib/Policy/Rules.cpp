// The one table of rules. docs/passes.md says what each does.

#include "qfuse/Policy/Rules.h"

using namespace qfuse;

using enum RuleKind;

static constexpr std::pair<llvm::StringLiteral, RuleKind> rules[] = {
    {"absorb-clamp", OnRequest},     {"cancel-requantize", Default},
    {"convert-activation", Default}, {"convert-bias", Default},
    {"convert-format", Default},     {"convert-weight", Default},
    {"drop-pair", OnRequest},        {"equalize-layers", Default},
    {"expand-batch-norm", Default},  {"fold-batch-norm", Default},
    {"freeze-weights", Default},     {"fuse", Default},
    {"hoist-quantize", Default},     {"limit-pairs", Default},
    {"matmul-to-gemm", OnRequest},   {"merge-pairs", OnRequest},
    {"merge-quantizers", Default},   {"narrow-weight", Default},
    {"pad-channels", OnRequest},     {"quantize-attention", OnRequest},
    {"quantize-bias", Consequence},  {"quantize-input", Default},
    {"quantize-layer", Default},     {"quantize-output", Default},
    {"quantize-recurrent", Default}, {"quantize-skip", Default},
    {"quantize-table", Default},     {"quantize-tensor", Default},
    {"quantize-weight", Default},    {"raise-idiom", OnRequest},
    {"read-codes", Default},         {"rescale-bias", Consequence},
    {"restore-layer", OnRequest},    {"shield", OnRequest},
    {"sink-dequantize", Default},    {"smooth-input", Default},
    {"split-silu", OnRequest},       {"start-at-zero", Default},
    {"store-weights", Default},      {"transpose-to-conv", OnRequest},
    {"unify-scales", Default},       {"use-float16", OnRequest},
    {"visit-region", Consequence},
};

std::vector<llvm::StringRef> qfuse::getRules(RuleKind kind) {
  std::vector<llvm::StringRef> names;
  for (auto [name, own] : rules)
    if (own == kind)
      names.push_back(name);
  return names;
}

std::optional<RuleKind> qfuse::findRule(llvm::StringRef name) {
  for (auto [own, kind] : rules)
    if (own == name)
      return kind;
  return std::nullopt;
}
