// The command-line face of compileToEngine.

#include "qfuse/Target/CUDA/Translation.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Tools/mlir-translate/Translation.h"
#include "qfuse/Kernel/IR/Ops.h"
#include "qfuse/Target/CUDA/Compile.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace qfuse;

static void writeEngine(const runtime::Engine &engine, raw_ostream &output) {
  output << llvm::toStringRef(engine.serialize());
}

static void writePtx(const runtime::Engine &engine, raw_ostream &output) {
  for (const runtime::Module &module : engine.modules)
    output << module.ptx;
}

void qfuse::registerCudaTranslations() {
  namespace cl = llvm::cl;
  static cl::opt<std::string> arch("arch", cl::desc("The GPU architecture"),
                                   cl::init(CudaOptions().arch));
  static cl::opt<std::string> ptxas(
      "ptxas", cl::desc("The ptxas with which to add cubins to an engine"),
      cl::value_desc("path"));
  static cl::list<std::string> tiles(
      "tile", cl::desc("A tile, such as 128x64x64, to use wherever it fits"));
  static cl::opt<bool> float16(
      "float16", cl::desc("Run float layers on half-precision tensor cores"));
  static cl::opt<bool> pack("pack", cl::init(true),
                            cl::desc("Let independent kernels share a launch"));
  static cl::opt<bool> trace("trace",
                             cl::desc("Also return each kernel's results"));
  static cl::opt<bool> survey(
      "survey",
      cl::desc("For timing: launch only the products that --tile fits"));
  static cl::opt<bool> fuseAlways(
      "fuse-always",
      cl::desc("Fuse all blocks that can be, whatever their estimates"));

  auto add = [](StringRef name, StringRef description, auto write) {
    TranslateFromMLIRRegistration(
        name, description,
        [write](ModuleOp module, raw_ostream &output) -> LogicalResult {
          FailureOr<runtime::Engine> engine =
              compileToEngine(module, {arch,
                                       ptxas,
                                       {tiles.begin(), tiles.end()},
                                       float16,
                                       pack,
                                       trace,
                                       survey,
                                       fuseAlways});
          if (succeeded(engine))
            write(*engine, output);
          return engine;
        },
        [](DialectRegistry &registry) {
          registry.insert<QFuseDialect, kernel::QKernelDialect,
                          arith::ArithDialect, func::FuncDialect,
                          math::MathDialect, quant::QuantDialect>();
        });
  };
  add("export-engine", "Compile an optimized model to an engine", writeEngine);
  add("export-ptx", "Print the PTX of each kernel of that engine", writePtx);
}
