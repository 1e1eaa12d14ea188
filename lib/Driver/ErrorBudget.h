// Finding few edits to deny so that a model's error stays within a limit.

#ifndef QFUSE_LIB_DRIVER_ERRORBUDGET_H
#define QFUSE_LIB_DRIVER_ERRORBUDGET_H

#include "Job.h"
#include "Judge.h"

namespace qfuse {

/// Rounding alone can change many codes of a noisy model, but a result that is
/// further off than this is wrong.
inline constexpr double maxUnavoidableError = 0.4;

/// Whether ONNX Runtime would compute a wrong result without `edit`.
bool keepsResultsRight(const Report::Entry &edit);

/// Finds the edits and rules to deny so that no error exceeds `limit`. `first`
/// is the measured report of the run that denied nothing. Unless `isStrict`,
/// `limit` is raised to allow for the error of the edits that cannot be denied.
llvm::Expected<std::vector<std::string>> findCostlyEdits(Job &job, Judge &judge,
                                                         const Report &first,
                                                         double &limit,
                                                         bool isStrict);

/// Measures the given model's own rounding noise. That is its worst error
/// against a copy whose activations are clipped but not rounded.
llvm::Expected<double> measureRoundingNoise(Job &job, Judge &judge);

} // namespace qfuse

#endif // QFUSE_LIB_DRIVER_ERRORBUDGET_H
