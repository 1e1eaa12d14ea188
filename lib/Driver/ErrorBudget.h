// Finding few edits to deny so that a model's error stays within a limit.

#ifndef QFUSE_LIB_DRIVER_ERRORBUDGET_H
#define QFUSE_LIB_DRIVER_ERRORBUDGET_H

#include "Job.h"
#include "Judge.h"

namespace qfuse {

/// The edits and rules to deny so that no error exceeds `limit`. `first` is the
/// measured report with none denied. Unless the limit `isStrict`, it gives way
/// to the error that the edits which cannot be denied leave.
llvm::Expected<std::vector<std::string>> findCostlyEdits(Job &job, Judge &judge,
                                                         const Report &first,
                                                         double limit,
                                                         bool isStrict);

} // namespace qfuse

#endif // QFUSE_LIB_DRIVER_ERRORBUDGET_H
