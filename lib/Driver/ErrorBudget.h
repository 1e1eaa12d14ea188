// Finding few edits to deny so that a model's error stays within a limit.

#ifndef QFUSE_LIB_DRIVER_ERRORBUDGET_H
#define QFUSE_LIB_DRIVER_ERRORBUDGET_H

#include "qfuse/Driver/Report.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"

namespace qfuse {

/// Runs the pipeline with these edits denied, and measures its result.
using Trial =
    llvm::function_ref<llvm::Expected<Report>(llvm::ArrayRef<std::string>)>;

/// The ids of requantizing edits whose denial brings every output's error down
/// to `limit`. Fails if not even denying all does.
llvm::Expected<std::vector<std::string>> findCostlyEdits(Trial trial,
                                                         double limit);

} // namespace qfuse

#endif // QFUSE_LIB_DRIVER_ERRORBUDGET_H
