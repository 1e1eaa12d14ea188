// Registration of all that needs MLIR alone.

#include "qfuse/InitAll.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "qfuse/Kernel/IR/Ops.h"
#include "qfuse/Conversion/Kernels/Passes.h"
#include "qfuse/Conversion/Linalg/Passes.h"
#include "qfuse/Conversion/Quant/Passes.h"
#include "qfuse/Transforms/Passes.h"
#include "qfuse/Upstream/StorageOpInterface.h"

#include <mutex>

void qfuse::registerAllDialects(mlir::DialectRegistry &registry) {
  registry.insert<mlir::func::FuncDialect, mlir::quant::QuantDialect,
                  QFuseDialect, kernel::QKernelDialect>();
  registerUpstreamModels(registry);
}

void qfuse::registerAllPasses() {
  static std::once_flag once;
  std::call_once(once, [] {
    registerPasses();
    registerKernelsPasses();
    registerLinalgPasses();
    registerQuantPasses();
  });
}
