// Loading a model into a context of its own.

#include "ModelLoader.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Dialect/Names.h"
#include "qfuse/Dialect/Ops.h"
#include "qfuse/Driver/Driver.h"
#include "qfuse/Policy/Target.h"
#include "qfuse/Target/ONNX/Export.h"
#include "llvm/Support/FileSystem.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

using namespace mlir;
using namespace qfuse;

llvm::Error qfuse::captureError(MLIRContext *context,
                                function_ref<LogicalResult()> job) {
  std::string message;
  ScopedDiagnosticHandler handler(context, [&](Diagnostic &diagnostic) {
    if (message.empty() &&
        diagnostic.getSeverity() == DiagnosticSeverity::Error)
      message = diagnostic.str();
  });
  return failed(job()) ? llvm::createStringError(message)
                       : llvm::Error::success();
}

LogicalResult qfuse::toResult(ModuleOp module, llvm::Error error) {
  if (!error)
    return success();
  return emitError(module.getLoc(), toString(std::move(error)));
}

/// Runs `job` in a context of its own, and turns its first error into the
/// result.
static llvm::Error withContext(function_ref<LogicalResult(MLIRContext *)> job) {
  // A model is one function, so threads would only add locks.
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);
  context.loadDialect<QFuseDialect>();
  return captureError(&context, [&] { return job(&context); });
}

/// Most weights are too small for the allocator to return by itself.
static void returnFreedMemory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

Blobs qfuse::findBlobs(ModuleOp module) {
  Blobs blobs;
  module.walk([&](ConstantOp op) {
    if (auto blob = dyn_cast<DenseResourceElementsAttr>(op.getValue()))
      blobs.insert(blob.getRawHandle().getResource());
  });
  return blobs;
}

void qfuse::freeUnusedBlobs(const Blobs &earlier, ModuleOp module) {
  Blobs used = findBlobs(module);
  for (DialectResourceBlobManager::BlobEntry *entry : earlier)
    if (!used.contains(entry))
      entry->setBlob({});
  returnFreedMemory();
}

llvm::Error qfuse::withModel(StringRef path, const ImportOptions &options,
                             function_ref<LogicalResult(ModuleOp)> job) {
  bool isLoaded = false;
  returnFreedMemory();
  llvm::Error error = withContext([&](MLIRContext *context) {
    OwningOpRef<ModuleOp> module = importOnnxFile(path, context, options);
    isLoaded = !!module;
    return module ? job(*module) : failure();
  });
  returnFreedMemory();
  if (isLoaded)
    return error;
  std::string message = toString(std::move(error));
  return llvm::make_error<UnreadableModel>(StringRef(message).contains(path)
                                               ? message
                                               : (path + ": " + message).str());
}

llvm::Error qfuse::withTarget(StringRef name,
                              function_ref<llvm::Error(const Target &)> use) {
  return withContext([&](MLIRContext *context) -> LogicalResult {
    Location nowhere = UnknownLoc::get(context);
    FailureOr<Target> target = Target::load(name, nowhere);
    if (failed(target))
      return failure();
    if (llvm::Error error = use(*target))
      return emitError(nowhere, toString(std::move(error)));
    return success();
  });
}

llvm::Error qfuse::readTarget(StringRef name, TargetTraits &traits) {
  return withTarget(name, [&](const Target &target) {
    traits = {!target.integerMoves, target.allows("use-float16"),
              target.isOnnxRuntime(),
              target.predictor == Target::Predictor::TensorRt};
    return llvm::Error::success();
  });
}

Block &qfuse::getBody(ModuleOp module) {
  return (*module.getOps<func::FuncOp>().begin()).front();
}

llvm::StringMap<Value> qfuse::findFloats(ModuleOp module) {
  llvm::StringMap<Value> floats;
  module.walk([&](Operation *op) {
    for (Value result : op->getResults())
      if (StringAttr id = getId(result);
          id && isa<FloatType>(getElementTypeOrSelf(result)))
        floats.try_emplace(id, result);
  });
  return floats;
}

llvm::Expected<std::string> Scratch::write(ModuleOp module, ValueRange probes) {
  llvm::Expected<std::string> path =
      getPath("model" + std::to_string(numWritten++) + ".onnx");
  if (!path)
    return path;
  if (llvm::Error error = captureError(module.getContext(), [&] {
        return exportOnnxFile(module, *path, probes);
      }))
    return error;
  return path;
}

void Scratch::remove(StringRef path) const {
  assert(folder && path.starts_with(folder->get().native()) &&
         "not one of this folder's files");
  std::ignore = llvm::sys::fs::remove(path);
  std::ignore = llvm::sys::fs::remove(path + ".data");
}

llvm::Expected<std::string> Scratch::getPath(StringRef name) try {
  if (!folder)
    folder.emplace();
  return folder->get() / name.str();
} catch (const std::runtime_error &error) {
  return llvm::createStringError(Twine(error.what()));
}
