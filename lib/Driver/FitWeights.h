// Calibration for low-precision formats.

#ifndef QFUSE_LIB_DRIVER_FITWEIGHTS_H
#define QFUSE_LIB_DRIVER_FITWEIGHTS_H

#include "Job.h"

namespace qfuse {

/// Fails unless the pipeline's `rounding` is known and can be done.
llvm::Error checkRounding(const Job &job);

/// Runs the float model `module` on the job's samples. Gives its calibration
/// the rounded weights of the products, and the ranges of the layers' inputs
/// if the format needs those and it has none.
/// With `moments`, it only writes there the sums that it would round by.
llvm::Error fitWeights(Job &job, mlir::ModuleOp module,
                       llvm::raw_ostream *moments = nullptr);

} // namespace qfuse

#endif // QFUSE_LIB_DRIVER_FITWEIGHTS_H
