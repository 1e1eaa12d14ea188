// The dialects and their passes as a plugin for stock mlir-opt.

#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"
#include "qfuse/Conversion/Kernels/Ops.h"
#include "qfuse/Conversion/Kernels/Passes.h"
#include "qfuse/Conversion/Linalg/Passes.h"
#include "qfuse/Transforms/Passes.h"
#include "llvm/Config/llvm-config.h"

#include <mutex>

/// Both kinds of plugin bring the passes, and one process may load both.
static void registerPassesOnce() {
  static std::once_flag once;
  std::call_once(once, [] {
    qfuse::registerPasses();
    qfuse::registerKernelsPasses();
    qfuse::registerLinalgPasses();
  });
}

extern "C" mlir::DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {
      MLIR_PLUGIN_API_VERSION, "qfuse", LLVM_VERSION_STRING,
      [](mlir::DialectRegistry *registry) {
        registry->insert<qfuse::QFuseDialect, qfuse::kernel::QKernelDialect>();
        registerPassesOnce();
      }};
}

extern "C" mlir::PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "qfuse", LLVM_VERSION_STRING,
          registerPassesOnce};
}
