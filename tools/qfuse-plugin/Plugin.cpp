// The dialects and their passes as a plugin for stock mlir-opt.

#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"
#include "qfuse/InitAll.h"
#include "llvm/Config/llvm-config.h"

extern "C" mlir::DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "qfuse", LLVM_VERSION_STRING,
          [](mlir::DialectRegistry *registry) {
            qfuse::registerAllDialects(*registry);
            qfuse::registerAllPasses();
          }};
}

extern "C" mlir::PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "qfuse", LLVM_VERSION_STRING,
          qfuse::registerAllPasses};
}
