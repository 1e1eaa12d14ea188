// mlir-opt with qfuse's dialect and passes.

#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "qfuse/Conversion/Kernels/Ops.h"
#include "qfuse/Conversion/Kernels/Passes.h"
#include "qfuse/Conversion/Linalg/Passes.h"
#include "qfuse/Dialect/Ops.h"
#include "qfuse/Transforms/Passes.h"

#ifdef QFUSE_ENABLE_CUDA
#include "qfuse/Conversion/GPU/Passes.h"
#endif

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  mlir::registerAllDialects(registry);
  mlir::registerAllExtensions(registry);
  mlir::registerAllPasses();
  registry.insert<qfuse::QFuseDialect, qfuse::kernel::QKernelDialect>();
  qfuse::registerPasses();
  qfuse::registerKernelsPasses();
  qfuse::registerLinalgPasses();
#ifdef QFUSE_ENABLE_CUDA
  qfuse::registerGPUPasses();
#endif
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "qfuse optimizer\n", registry));
}
