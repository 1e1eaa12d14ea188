// The order in which to give up a model's edits.

#ifndef QFUSE_LIB_DRIVER_RANKING_H
#define QFUSE_LIB_DRIVER_RANKING_H

#include "Job.h"

namespace qfuse {

/// The rules to deny so that none of `edits` is made. They include the rules
/// that would otherwise make the same edits under other names.
std::vector<std::string> getRules(llvm::ArrayRef<Report::Entry> edits);

/// Edits that are denied together.
struct Denial {
  std::vector<std::string> ids;
  /// The share of the squared error that this denial is expected to remove,
  /// once the denials before it have been made.
  double gain = 0;
};

/// Groups `edits` into denials, and measures them on the kept `batches`. The
/// edits that add the most error for the least gain in speed come first.
llvm::Expected<std::vector<Denial>>
rankEdits(Job &job, llvm::ArrayRef<Report::Entry> edits,
          llvm::ArrayRef<size_t> batches);

} // namespace qfuse

#endif // QFUSE_LIB_DRIVER_RANKING_H
