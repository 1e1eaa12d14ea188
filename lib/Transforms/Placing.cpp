// Matching node names against the user's patterns.

#include "Placing.h"

#include "qfuse/Dialect/Names.h"
#include "llvm/Support/GlobPattern.h"

using namespace mlir;
using namespace qfuse;

FailureOr<Exclusions> Exclusions::find(Operation *root,
                                       ArrayRef<std::string> patterns,
                                       bool mustMatch) {
  Exclusions exclusions;
  if (patterns.empty())
    return exclusions;
  DenseSet<StringAttr> all;
  root->walk(
      [&](Operation *op) { all.insert_range(getNodeNames(op->getLoc())); });
  for (StringRef pattern : patterns) {
    if (auto name = StringAttr::get(root->getContext(), pattern);
        all.contains(name)) {
      exclusions.names.insert(name);
      continue;
    }
    std::optional glob = expectedToOptional(llvm::GlobPattern::create(pattern));
    auto matches = llvm::filter_to_vector(
        all, [&](StringAttr name) { return glob && glob->match(name); });
    if (matches.empty() && mustMatch)
      return emitError(root->getLoc())
             << "no node to exclude matches '" << pattern
             << "'; give a node's name, or a pattern such as '*head*'";
    exclusions.names.insert_range(matches);
  }
  return exclusions;
}

bool Exclusions::contains(Operation *op) const {
  return !names.empty() &&
         llvm::any_of(getNodeNames(op->getLoc()),
                      [&](StringAttr name) { return names.contains(name); });
}
