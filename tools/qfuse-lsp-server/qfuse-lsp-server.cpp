// A language server for editors, which knows qfuse's dialects.

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Tools/mlir-lsp-server/MlirLspServerMain.h"
#include "qfuse/Tools/Main.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  qfuse::registerToolDialects(registry);
  return llvm::failed(mlir::MlirLspServerMain(argc, argv, registry));
}
