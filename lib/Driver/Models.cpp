// Loading a model into a context of its own.

#include "Models.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/FileSystem.h"

using namespace mlir;
using namespace qfuse;

llvm::Error qfuse::withModel(StringRef path, const ImportOptions &options,
                             function_ref<LogicalResult(ModuleOp)> job) {
  // A model is one function, so threads would only add locks.
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);
  std::string message;
  ScopedDiagnosticHandler handler(&context, [&](Diagnostic &diagnostic) {
    if (message.empty() &&
        diagnostic.getSeverity() == DiagnosticSeverity::Error)
      message = diagnostic.str();
  });
  OwningOpRef<ModuleOp> module = importOnnxFile(path, &context, options);
  if (!module && !StringRef(message).contains(path))
    return llvm::createStringError(path + ": " + message);
  if (!module || failed(job(*module)))
    return llvm::createStringError(message);
  return llvm::Error::success();
}

Block &qfuse::getBody(ModuleOp module) {
  return (*module.getOps<func::FuncOp>().begin()).front();
}

Scratch::~Scratch() {
  if (!folder.empty())
    std::ignore = llvm::sys::fs::remove_directories(folder);
}

llvm::Expected<std::string> Scratch::getPath(StringRef name) {
  if (folder.empty()) {
    SmallString<128> made;
    if (auto code = llvm::sys::fs::createUniqueDirectory("qfuse", made))
      return llvm::createStringError("cannot create a temporary folder: " +
                                     code.message());
    folder = made;
  }
  return (folder + "/" + name).str();
}
