// The steps from an optimized model to an engine.

#include "qfuse/Target/CUDA/Compile.h"

#include "Assemble.h"
#include "DeviceCode.h"
#include "EngineWriter.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/IR/Threading.h"
#include "mlir/Pass/PassManager.h"
#include "qfuse/Conversion/GPU/Passes.h"

using namespace mlir;
using namespace qfuse;

/// Compiles the kernels in parallel, and reports only the first error.
static LogicalResult compileKernels(ModuleOp module,
                                    const cuda::Architecture &architecture,
                                    StringRef ptxas,
                                    std::vector<runtime::Module> &code) {
  auto kernels = llvm::to_vector(module.getOps<gpu::GPUModuleOp>());
  code.resize(kernels.size());
  std::vector<std::string> errors(kernels.size());
  LogicalResult status = failableParallelForEachN(
      module.getContext(), 0, kernels.size(), [&](size_t i) {
        errors[i] =
            toString(cuda::compileKernel(kernels[i], architecture, ptxas)
                         .moveInto(code[i]));
        return success(errors[i].empty());
      });
  for (auto [kernel, error] : llvm::zip_equal(kernels, errors))
    if (!error.empty())
      return emitError(module.getLoc(), "cannot compile kernel ")
             << kernel.getName() << ": " << error;
  return status;
}

FailureOr<runtime::Engine>
cuda::assembleEngine(ModuleOp module, const Architecture &architecture,
                     StringRef ptxas, EngineInfo &info) {
  prepareContext(module.getContext());
  runtime::Engine engine;
  engine.arch = architecture.capability;
  if (failed(writePlan(module, engine, info)) ||
      failed(compileKernels(module, architecture, ptxas, engine.modules)))
    return failure();
  try {
    engine.verify();
  } catch (const runtime::Error &error) {
    return emitError(module.getLoc(), "cannot compile the model: ")
           << Twine(error.what());
  }
  return engine;
}

FailureOr<runtime::Engine> qfuse::compileToEngine(ModuleOp module,
                                                  const CudaOptions &options,
                                                  EngineInfo *info) {
  auto architecture = cuda::Architecture::find(options.arch, module.getLoc());
  if (failed(architecture))
    return failure();
  OwningOpRef<ModuleOp> lowered = module.clone();
  auto passes = PassManager::on<ModuleOp>(module.getContext());
  passes.addPass(
      createConvertToGPUPass({options.arch, options.tiles, options.float16,
                              options.pack, options.trace, options.survey}));
  if (failed(passes.run(*lowered)))
    return failure();

  EngineInfo unwanted;
  return cuda::assembleEngine(*lowered, *architecture, options.ptxas,
                              info ? *info : unwanted);
}
