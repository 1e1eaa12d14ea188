// The linalg pipeline from text to text, and the dialects that such text has.

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Index/IR/IndexDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "qfuse/InitAll.h"
#include "qfuse/Tools/Main.h"
#include "qfuse/Transforms/Passes.h"

using namespace mlir;

void qfuse::registerToolDialects(DialectRegistry &registry) {
  registry.insert<affine::AffineDialect, cf::ControlFlowDialect,
                  complex::ComplexDialect, mlir::index::IndexDialect,
                  linalg::LinalgDialect, ml_program::MLProgramDialect,
                  scf::SCFDialect, tensor::TensorDialect, tosa::TosaDialect,
                  ub::UBDialect>();
  registerAllDialects(registry);
}

llvm::Expected<std::string>
qfuse::optimizeLinalg(StringRef text, const PipelineOptions &options) {
  DialectRegistry registry;
  registerToolDialects(registry);
  MLIRContext context(registry);
  context.allowUnregisteredDialects();
  context.printOpOnDiagnostic(false);
  std::string error, result;
  ScopedDiagnosticHandler handler(&context, [&](Diagnostic &diagnostic) {
    if (!error.empty() || diagnostic.getSeverity() != DiagnosticSeverity::Error)
      return;
    if (auto place = diagnostic.getLocation()->findInstanceOf<FileLineColLoc>();
        place && place.getLine() > 0)
      error = "line " + std::to_string(place.getLine()) + ": ";
    error += diagnostic.str();
  });

  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(text, &context);
  auto manager = PassManager::on<ModuleOp>(&context);
  buildOptimizeLinalgPipeline(manager, options);
  if (!module || failed(manager.run(*module)))
    return llvm::createStringError(Twine(error));
  llvm::raw_string_ostream os(result);
  module->print(os);
  return result;
}
