// mlir-opt with qfuse's dialects and passes.

#include "Version.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"
#include "qfuse/InitAll.h"
#include "qfuse/Tools/Main.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Debug.h"

#ifdef QFUSE_ENABLE_CUDA
#include "qfuse/Conversion/GPU/Passes.h"
#include "qfuse/Kernel/Schedule/Passes.h"
#endif

using namespace mlir;

/// A release build of LLVM has the switch behind `LLVM_DEBUG`, but no flag for
/// it.
static void registerDebugOnly() {
#ifndef NDEBUG
  if (llvm::cl::getRegisteredOptions().contains("debug-only"))
    return;
  static llvm::cl::opt<std::string> flag(
      "debug-only", llvm::cl::value_desc("qfuse-ledger"),
      llvm::cl::desc("Print each edit and refusal as it is made"),
      llvm::cl::cb<void, const std::string &>([](const std::string &type) {
        llvm::DebugFlag =
            llvm::is_contained(llvm::split(type, ','), "qfuse-ledger");
      }));
#endif
}

int qfuse::optMain(int argc, char **argv, const DialectRegistry *more) {
  DialectRegistry registry;
  if (more)
    more->appendTo(registry);
  registerToolDialects(registry);
  registerDebugOnly();
  registerVersion();
  registerAllPasses();
  registerTransformsPasses();
#ifdef QFUSE_ENABLE_CUDA
  registerGPUPasses();
  cuda::registerSchedulePasses();
#endif
  return asMainReturnCode(MlirOptMain(
      argc, argv,
      "qfuse optimizer\n\n  example: qfuse-opt model.mlir --qfuse-optimize\n",
      registry));
}
