// Running a result beside its input, and denying edits until the two are close
// enough.

#ifndef QFUSE_LIB_DRIVER_VERIFICATION_H
#define QFUSE_LIB_DRIVER_VERIFICATION_H

#include "Job.h"

namespace qfuse {

/// Repairs the model of `job` within the budget `maxError`, or else within the
/// default budget. Passes the result to `write`. Later runs of `job` give the
/// same result.
llvm::Expected<Report> repairVerified(Job &job, std::optional<double> maxError,
                                      Job::User write);

} // namespace qfuse

#endif // QFUSE_LIB_DRIVER_VERIFICATION_H
