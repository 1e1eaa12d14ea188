// Ranking a model's edits by what they cost, in a fixed number of passes.

#ifndef QFUSE_LIB_DRIVER_SENSITIVITY_H
#define QFUSE_LIB_DRIVER_SENSITIVITY_H

#include "Job.h"

namespace qfuse {

/// The ids of edits that are denied together.
using EditGroup = std::vector<std::string>;

/// Groups `edits`, and puts those first that add the most error for the least
/// speed.
llvm::Expected<std::vector<EditGroup>>
rankEdits(Job &job, llvm::ArrayRef<Report::Entry> edits);

} // namespace qfuse

#endif // QFUSE_LIB_DRIVER_SENSITIVITY_H
