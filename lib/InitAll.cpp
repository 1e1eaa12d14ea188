// Registration of all that needs MLIR alone.

#include "qfuse/InitAll.h"

#include "Transforms/PipelineFlags.h"
#include "mlir/Dialect/Func/Extensions/InlinerExtension.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Pass/PassManager.h"
#include "qfuse/Conversion/FromUpstream/Passes.h"
#include "qfuse/Conversion/Kernels/Passes.h"
#include "qfuse/Conversion/Linalg/Passes.h"
#include "qfuse/Conversion/Quant/Passes.h"
#include "qfuse/Kernel/IR/Ops.h"
#include "qfuse/Kernel/Transforms/Passes.h"
#include "qfuse/Transforms/Passes.h"
#include "qfuse/Upstream/StorageOpInterface.h"

#include <mutex>

void qfuse::registerAllDialects(mlir::DialectRegistry &registry) {
  registry.insert<mlir::func::FuncDialect, mlir::quant::QuantDialect,
                  QFuseDialect, kernel::QKernelDialect>();
  mlir::func::registerInlinerExtension(registry);
  registerUpstreamModels(registry);
}

void qfuse::buildOptimizeLinalgPipeline(mlir::OpPassManager &manager,
                                        const PipelineOptions &options) {
  manager.addPass(createConvertFromTosaPass());
  manager.addPass(createConvertFromLinalgPass());
  buildOptimizePipeline(manager, options);
  manager.addPass(createConvertToLinalgPass());
}

void qfuse::registerAllPasses() {
  static std::once_flag once;
  std::call_once(once, [] {
    registerPasses();
    registerFromUpstreamPasses();
    registerKernelsPasses();
    kernel::registerKernelTransformsPasses();
    registerLinalgPasses();
    registerQuantPasses();
    mlir::PassPipelineRegistration<PipelineFlags>(
        "qfuse-optimize-linalg",
        "Raise linalg and TOSA, repair and fuse, and lower to linalg",
        [](mlir::OpPassManager &manager, const PipelineFlags &flags) {
          buildOptimizeLinalgPipeline(manager, flags.get());
        });
  });
}
