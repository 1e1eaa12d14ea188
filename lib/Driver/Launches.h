// The back end's schedule, for a command that also builds without it.

#ifndef QFUSE_DRIVER_LAUNCHES_H
#define QFUSE_DRIVER_LAUNCHES_H

#include "qfuse/Explain/Predict.h"

namespace qfuse {

/// Null without the CUDA back end.
Scheduler getScheduler();

} // namespace qfuse

#endif // QFUSE_DRIVER_LAUNCHES_H
