// No result is handed over before it has run beside its input.

#ifndef QFUSE_LIB_DRIVER_VERIFICATION_H
#define QFUSE_LIB_DRIVER_VERIFICATION_H

#include "Job.h"

namespace qfuse {

/// Repairs the model of `job` within the budget `maxError`, or else the default
/// one, and has `write` take the result. Later runs of `job` give the same
/// result.
llvm::Expected<Report> repairVerified(Job &job, std::optional<double> maxError,
                                      Job::User write);

} // namespace qfuse

#endif // QFUSE_LIB_DRIVER_VERIFICATION_H
