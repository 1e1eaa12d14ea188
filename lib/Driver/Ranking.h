// The order in which to give up a model's edits.

#ifndef QFUSE_LIB_DRIVER_RANKING_H
#define QFUSE_LIB_DRIVER_RANKING_H

#include "Job.h"

namespace qfuse {

/// Edits that are denied together.
struct Denial {
  std::vector<std::string> ids;
  /// The share of the squared error that is expected to go with them, once the
  /// denials before have been made.
  double gain = 0;
};

/// Groups `edits`, and puts those first that add the most error for the least
/// speed, on the kept `batches`.
llvm::Expected<std::vector<Denial>>
rankEdits(Job &job, llvm::ArrayRef<Report::Entry> edits,
          llvm::ArrayRef<size_t> batches);

} // namespace qfuse

#endif // QFUSE_LIB_DRIVER_RANKING_H
