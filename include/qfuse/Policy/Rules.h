// The rules by which the passes edit a model.

#ifndef QFUSE_POLICY_RULES_H
#define QFUSE_POLICY_RULES_H

#include "llvm/ADT/StringRef.h"
#include <cstdint>
#include <optional>
#include <vector>

namespace qfuse {

enum class RuleKind : uint8_t {
  /// Applies to every target, and `keep` can deny it.
  Default,
  /// The same, but only for a target that lists it under `rewrites`.
  OnRequest,
  /// Follows from another edit, and so cannot be denied.
  Consequence,
};

/// The names of the rules of one kind, in alphabetical order.
std::vector<llvm::StringRef> getRules(RuleKind kind);

/// Nothing if no rule has this name.
std::optional<RuleKind> findRule(llvm::StringRef name);

} // namespace qfuse

#endif // QFUSE_POLICY_RULES_H
