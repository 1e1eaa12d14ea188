// Which float layers of an engine must not run in half precision.

#ifndef QFUSE_LIB_DRIVER_FLOAT16_H
#define QFUSE_LIB_DRIVER_FLOAT16_H

#include "mlir/IR/BuiltinOps.h"
#include "qfuse/Calibration/Calibration.h"
#include "qfuse/Driver/Report.h"

namespace qfuse {

/// Marks each layer whose operands are known to come near the largest float16,
/// and says so in `report`.
void keepLargeValuesInFloat32(mlir::ModuleOp module,
                              const Calibration &calibration, Report &report);

} // namespace qfuse

#endif // QFUSE_LIB_DRIVER_FLOAT16_H
