// The steps from an optimized model to an engine.

#include "qfuse/Target/CUDA/Compile.h"

#include "Assemble.h"
#include "Conversion/GPU/EmitLaunches.h"
#include "DeviceCode.h"
#include "EngineWriter.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/IR/Threading.h"
#include "mlir/Pass/PassManager.h"
#include "qfuse/Conversion/GPU/Passes.h"

using namespace mlir;
using namespace qfuse;

namespace {
/// Compiles kernels as they come, a few in parallel, and empties their modules:
/// the IR of all kernels would take more memory than the weights.
class PtxCompiler {
public:
  explicit PtxCompiler(const cuda::Architecture &architecture)
      : architecture(architecture) {}

  void add(Operation *kernel) {
    waiting.push_back(cast<gpu::GPUModuleOp>(kernel));
    if (waiting.size() >= 4 * kernel->getContext()->getNumThreads())
      compileWaiting();
  }
  /// The code of all kernels. Reports only the first error.
  FailureOr<std::vector<runtime::Module>> finish(Location location) {
    compileWaiting();
    if (!firstError.empty())
      return emitError(location, firstError);
    return std::move(code);
  }

private:
  void compileWaiting();

  const cuda::Architecture &architecture;
  SmallVector<gpu::GPUModuleOp> waiting;
  std::vector<runtime::Module> code;
  std::string firstError;
};
} // namespace

void PtxCompiler::compileWaiting() {
  if (waiting.empty())
    return;
  size_t done = code.size();
  code.resize(done + waiting.size());
  std::vector<std::string> errors(waiting.size());
  parallelFor(waiting.front().getContext(), 0, waiting.size(), [&](size_t i) {
    errors[i] = toString(
        cuda::emitPtx(waiting[i], architecture).moveInto(code[done + i].ptx));
  });
  for (auto [kernel, error] : llvm::zip_equal(waiting, errors)) {
    if (firstError.empty() && !error.empty())
      firstError =
          "cannot compile kernel " + kernel.getName().str() + ": " + error;
    kernel.getBody()->clear();
  }
  waiting.clear();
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
  PtxCompiler compiler(architecture);
  for (auto kernel : module.getOps<gpu::GPUModuleOp>())
    compiler.add(kernel);
  if (failed(emitLaunches(*module.getOps<func::FuncOp>().begin(), architecture,
                          [&](Operation *kernel) { compiler.add(kernel); })))
    return failure();
  FailureOr<std::vector<runtime::Module>> code =
      compiler.finish(module.getLoc());
  if (failed(code) || failed(writePlan(module, engine, info)))
    return failure();
  engine.modules = std::move(*code);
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
  passes.addPass(createConvertToGPUPass(
      {options.arch, options.tiles, options.float16, options.pack,
       options.trace, options.survey, options.fuseAlways, /*emit=*/false}));
  if (failed(passes.run(*lowered)))
    return failure();

  EngineInfo unwanted;
  return cuda::assembleEngine(*lowered, *architecture, options.ptxas,
                              info ? *info : unwanted);
}
