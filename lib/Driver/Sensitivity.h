// What each piece's error does to the model's outputs.

#ifndef QFUSE_LIB_DRIVER_SENSITIVITY_H
#define QFUSE_LIB_DRIVER_SENSITIVITY_H

#include "Cuts.h"

namespace qfuse {

/// For each of `cuts`, the squared error at the worst checkpoint if that piece
/// alone were edited. The number of runs does not depend on the model's depth.
/// `baseline` is changed, and cannot be used afterwards.
llvm::Expected<std::vector<double>>
measureSensitivity(Job &job, mlir::ModuleOp baseline, llvm::ArrayRef<Cut> cuts,
                   llvm::ArrayRef<size_t> batches);

} // namespace qfuse

#endif // QFUSE_LIB_DRIVER_SENSITIVITY_H
