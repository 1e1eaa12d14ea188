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
                                    std::vector<runtime::Module> &code) {
  auto kernels = llvm::to_vector(module.getOps<gpu::GPUModuleOp>());
  code.resize(kernels.size());
  std::vector<std::string> errors(kernels.size());
  LogicalResult status = failableParallelForEachN(
      module.getContext(), 0, kernels.size(), [&](size_t i) {
        errors[i] = toString(
            cuda::emitPtx(kernels[i], architecture).moveInto(code[i].ptx));
        return success(errors[i].empty());
      });
  for (auto [kernel, error] : llvm::zip_equal(kernels, errors))
    if (!error.empty())
      return emitError(module.getLoc(), "cannot compile kernel ")
             << kernel.getName() << ": " << error;
  return status;
}

/// Gives each module its cubin. If ptxas fails on one, none gets any, and the
/// first failure is returned.
static std::string addCubins(MLIRContext *context, StringRef arch,
                             StringRef ptxas,
                             std::vector<runtime::Module> &code) {
  std::vector<std::string> errors(code.size());
  if (succeeded(
          failableParallelForEachN(context, 0, code.size(), [&](size_t i) {
            errors[i] = toString(cuda::assemble(code[i].ptx, arch, ptxas)
                                     .moveInto(code[i].cubin));
            return success(errors[i].empty());
          })))
    return "";
  for (runtime::Module &module : code)
    module.cubin.clear();
  return *llvm::find_if_not(errors, std::mem_fn(&std::string::empty));
}

FailureOr<runtime::Engine>
cuda::assembleEngine(ModuleOp module, const Architecture &architecture,
                     StringRef ptxas, EngineInfo &info) {
  prepareContext(module.getContext());
  runtime::Engine engine;
  engine.arch = architecture.capability;
  if (failed(writePlan(module, engine, info)) ||
      failed(compileKernels(module, architecture, engine.modules)))
    return failure();
  if (!ptxas.empty())
    info.ptxasFailure = addCubins(module.getContext(), architecture.name, ptxas,
                                  engine.modules);
  if (!info.ptxasFailure.empty())
    emitWarning(module.getLoc(), "the engine holds PTX alone: ")
        << info.ptxasFailure;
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
