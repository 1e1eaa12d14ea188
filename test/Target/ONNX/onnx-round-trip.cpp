// Imports and exports models with no pass between, thousands to a process.
//
// Reads lines of three tab-separated paths: a model (or MLIR, if it ends in
// .mlir), the model to write, and where to print the module, which may be
// empty. An opset to raise the model to may follow. Answers each with a line of
// JSON: the errors, as a list of strings.

#include "mlir/Parser/Parser.h"
#include "qfuse/Dialect/Ops.h"
#include "qfuse/Target/ONNX/Export.h"
#include "qfuse/Target/ONNX/Import.h"
#include "llvm/Support/JSON.h"

#include <iostream>

using namespace mlir;

static llvm::json::Array translate(StringRef input, StringRef output,
                                   StringRef listing, int64_t opset) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<qfuse::QFuseDialect>();
  llvm::json::Array errors;
  ScopedDiagnosticHandler handler(&context, [&](Diagnostic &diagnostic) {
    std::string text = diagnostic.str();
    errors.push_back(llvm::json::isUTF8(text) ? text
                                              : llvm::json::fixUTF8(text));
  });

  OwningOpRef<ModuleOp> module =
      input.ends_with(".mlir")
          ? parseSourceFile<ModuleOp>(input, &context)
          : qfuse::importOnnxFile(input, &context, {.minOpset = opset});
  if (module && !listing.empty()) {
    std::error_code error;
    llvm::raw_fd_ostream os(listing, error);
    module->print(os, OpPrintingFlags().elideLargeResourceString(0));
  }
  if (module)
    (void)qfuse::exportOnnxFile(*module, output);
  return errors;
}

int main() {
  for (std::string line; std::getline(std::cin, line);) {
    SmallVector<StringRef> fields;
    StringRef(line).split(fields, '\t');
    fields.resize(4);
    int64_t opset = 0;
    fields[3].getAsInteger(10, opset);
    llvm::outs() << llvm::json::Value(
                        translate(fields[0], fields[1], fields[2], opset))
                 << "\n";
    llvm::outs().flush();
  }
}
