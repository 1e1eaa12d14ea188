// Calibration for low-precision formats.

#ifndef QFUSE_LIB_DRIVER_FITWEIGHTS_H
#define QFUSE_LIB_DRIVER_FITWEIGHTS_H

#include "Job.h"

namespace qfuse {

/// Fails unless the pipeline's `rounding` is known and can be done.
llvm::Error checkRounding(const Job &job);

/// Runs the float model `module` on the job's samples, and adds the rounded
/// weights of its products to the job's calibration. It also adds the ranges of
/// the layers' inputs, if the format needs ranges and the calibration has none.
///
/// If `moments` is given, this only writes the moments of the inputs to that
/// stream.
llvm::Error fitWeights(Job &job, mlir::ModuleOp module,
                       llvm::raw_ostream *moments = nullptr);

} // namespace qfuse

#endif // QFUSE_LIB_DRIVER_FITWEIGHTS_H
