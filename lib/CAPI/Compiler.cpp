// The C API of the compiler.

#include "qfuse-c/Compiler.h"

#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Pass.h"
#include "mlir/CAPI/Support.h"
#include "qfuse/Dialect/Ops.h"
#include "qfuse/InitAll.h"
#include "qfuse/Transforms/Passes.h"

using namespace mlir;
using namespace qfuse;

void qfuseRegisterAllDialects(MlirDialectRegistry registry) {
  registerAllDialects(*unwrap(registry));
}

void qfuseRegisterAllPasses() { registerAllPasses(); }

void qfuseAddOptimizePipeline(MlirOpPassManager manager, MlirStringRef target) {
  buildOptimizePipeline(*unwrap(manager), {.target = unwrap(target).str()});
}

static ArrayRef<Attribute> getEntries(MlirModule module) {
  auto ledger =
      unwrap(module)->getAttrOfType<ArrayAttr>(QFuseDialect::ledgerAttrName);
  return ledger ? ledger.getValue() : ArrayRef<Attribute>();
}

intptr_t qfuseLedgerGetNumEdits(MlirModule module) {
  return std::ssize(getEntries(module));
}

QFuseEdit qfuseLedgerGetEdit(MlirModule module, intptr_t position) {
  auto edit = cast<EditAttr>(getEntries(module)[position]);
  return {wrap(stringifyEditKind(edit.getKind())),
          wrap(edit.getPass().getValue()),
          wrap(edit.getRule().getValue()),
          wrap(edit.getSubject().getValue()),
          wrap(edit.getReason().getValue()),
          wrap(Attribute(edit.getNodes()))};
}
