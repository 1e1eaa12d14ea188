// Translates between ONNX and the qfuse dialect, and writes engines.

#include "Version.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Tools/mlir-translate/MlirTranslateMain.h"
#include "mlir/Tools/mlir-translate/Translation.h"
#include "qfuse/Dialect/Ops.h"
#include "qfuse/Target/ONNX/Export.h"
#include "qfuse/Target/ONNX/Import.h"
#include "qfuse/Tools/Main.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/SourceMgr.h"

#ifdef QFUSE_ENABLE_CUDA
#include "qfuse/Target/CUDA/Translation.h"
#endif

using namespace mlir;
namespace cl = llvm::cl;

namespace {
/// Made when the tool starts, so that no other user of this library has them.
struct Flags {
  cl::list<std::string> inputShapes{
      "input-shape", cl::value_desc("NAME=1x3x224x224"),
      cl::desc("Fix the shape of an input of the ONNX model")};
  cl::opt<bool> freezeDefaults{
      "freeze-defaults",
      cl::desc("Make constants of the inputs that have an initializer")};
  cl::opt<int> minOpset{"min-opset",
                        cl::desc("Raise an older ONNX model to this opset")};
};
} // namespace

static FailureOr<qfuse::ImportOptions>
getOptions(const Flags &flags, StringRef path, MLIRContext *context) {
  qfuse::ImportOptions options;
  options.freezeDefaults = flags.freezeDefaults;
  options.minOpset = flags.minOpset;
  options.dataFolder = llvm::sys::path::has_parent_path(path)
                           ? llvm::sys::path::parent_path(path)
                           : ".";
  for (StringRef text : flags.inputShapes) {
    auto [name, extents] = text.rsplit('=');
    std::vector<int64_t> &shape = options.inputShapes[name.str()];
    for (StringRef extent : llvm::split(extents, 'x'))
      if (extent.getAsInteger(10, shape.emplace_back()))
        return emitError(UnknownLoc::get(context))
               << "--input-shape takes NAME=1x3x224x224, not " << text;
  }
  return options;
}

static OwningOpRef<Operation *> importModel(const Flags &flags,
                                            llvm::SourceMgr &sources,
                                            MLIRContext *context) {
  const llvm::MemoryBuffer &file =
      *sources.getMemoryBuffer(sources.getMainFileID());
  FailureOr<qfuse::ImportOptions> options =
      getOptions(flags, file.getBufferIdentifier(), context);
  if (failed(options))
    return nullptr;
  return qfuse::importOnnx(file, context, *options).release().getOperation();
}

static void registerDialects(DialectRegistry &registry) {
  registry
      .insert<func::FuncDialect, quant::QuantDialect, qfuse::QFuseDialect>();
}

int qfuse::translateMain(int argc, char **argv) {
  static Flags flags;
  registerVersion();
  TranslateToMLIRRegistration importer(
      "import-onnx", "Read an ONNX model",
      [](llvm::SourceMgr &sources, MLIRContext *context) {
        return importModel(flags, sources, context);
      },
      registerDialects);
  TranslateFromMLIRRegistration exporter(
      "export-onnx", "Write an ONNX model",
      [](ModuleOp module, raw_ostream &os) {
        return qfuse::exportOnnx(module, os);
      },
      registerDialects);
#ifdef QFUSE_ENABLE_CUDA
  qfuse::registerCudaTranslations();
#endif
  return failed(
      mlirTranslateMain(argc, argv,
                        "qfuse translator\n\n  example: qfuse-translate "
                        "--import-onnx model.onnx -o model.mlir\n"));
}
