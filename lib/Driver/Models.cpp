// Loading a model into a context of its own.

#include "Models.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "qfuse/Dialect/Ops.h"
#include "qfuse/Driver/Driver.h"
#include "qfuse/Policy/Target.h"
#include "llvm/Support/FileSystem.h"

using namespace mlir;
using namespace qfuse;

/// Runs `job` in a context of its own, and turns its first error into the
/// result.
static llvm::Error withContext(function_ref<LogicalResult(MLIRContext *)> job) {
  // A model is one function, so threads would only add locks.
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);
  context.loadDialect<QFuseDialect>();
  std::string message;
  ScopedDiagnosticHandler handler(&context, [&](Diagnostic &diagnostic) {
    if (message.empty() &&
        diagnostic.getSeverity() == DiagnosticSeverity::Error)
      message = diagnostic.str();
  });
  return failed(job(&context)) ? llvm::createStringError(message)
                               : llvm::Error::success();
}

llvm::Error qfuse::withModel(StringRef path, const ImportOptions &options,
                             function_ref<LogicalResult(ModuleOp)> job) {
  bool isLoaded = false;
  llvm::Error error = withContext([&](MLIRContext *context) {
    OwningOpRef<ModuleOp> module = importOnnxFile(path, context, options);
    isLoaded = !!module;
    return module ? job(*module) : failure();
  });
  if (isLoaded)
    return error;
  std::string message = toString(std::move(error));
  return llvm::make_error<UnreadableModel>(StringRef(message).contains(path)
                                               ? message
                                               : (path + ": " + message).str());
}

llvm::Error qfuse::readTarget(StringRef name, TargetTraits &traits) {
  return withContext([&](MLIRContext *context) -> LogicalResult {
    FailureOr<Target> target = Target::load(name, UnknownLoc::get(context));
    if (succeeded(target))
      traits = {!target->integerMoves, target->allows("use-float16")};
    return target;
  });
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
