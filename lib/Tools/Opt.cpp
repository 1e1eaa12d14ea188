// mlir-opt with qfuse's dialects and passes.

#include "Version.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"
#include "qfuse/InitAll.h"
#include "qfuse/Tools/Main.h"

#ifdef QFUSE_ENABLE_CUDA
#include "qfuse/Conversion/GPU/Passes.h"
#endif

using namespace mlir;

int qfuse::optMain(int argc, char **argv, const DialectRegistry *more) {
  DialectRegistry registry;
  if (more)
    more->appendTo(registry);
  registry.insert<linalg::LinalgDialect, tensor::TensorDialect,
                  tosa::TosaDialect>();
  registerAllDialects(registry);
  registerVersion();
  registerAllPasses();
  registerTransformsPasses();
#ifdef QFUSE_ENABLE_CUDA
  registerGPUPasses();
#endif
  return asMainReturnCode(MlirOptMain(
      argc, argv,
      "qfuse optimizer\n\n  example: qfuse-opt model.mlir --qfuse-optimize\n",
      registry));
}
