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

/// The edits and rules to deny so that no error exceeds `limit`. `first` is the
/// measured report with none denied. Unless the limit `isStrict`, it gives way
/// to the error that the edits which cannot be denied leave.
llvm::Expected<std::vector<std::string>> findCostlyEdits(Job &job, Judge &judge,
                                                         const Report &first,
                                                         double &limit,
                                                         bool isStrict);

/// The worst error of the input against itself with activations that are only
/// clipped, and not rounded.
llvm::Expected<double> measureRoundingNoise(Job &job, Judge &judge);

} // namespace qfuse

#endif // QFUSE_LIB_DRIVER_ERRORBUDGET_H
