// from-c MODEL.mlir ENGINE.qfx SIMULATOR
// Lists the edits that repair a model, then runs an engine with one float input
// and one float output on ones.

#include "mlir-c/Support.h"
#include "qfuse-c/Compiler.h"
#include "qfuse-c/Engine.h"

#include <stdio.h>
#include <stdlib.h>

static void print(MlirStringRef text, char end) {
  printf("%.*s%c", (int)text.length, text.data, end);
}

static bool listEdits(const char *path) {
  MlirDialectRegistry registry = mlirDialectRegistryCreate();
  qfuseRegisterAllDialects(registry);
  MlirContext context = mlirContextCreateWithRegistry(registry, false);
  MlirPassManager manager = mlirPassManagerCreate(context);
  qfuseAddOptimizePipeline(mlirPassManagerGetAsOpPassManager(manager),
                           mlirStringRefCreateFromCString("cuda"));
  MlirModule module = mlirModuleCreateParseFromFile(
      context, mlirStringRefCreateFromCString(path));
  bool succeeded = !mlirModuleIsNull(module) &&
                   mlirLogicalResultIsSuccess(mlirPassManagerRunOnOp(
                       manager, mlirModuleGetOperation(module)));
  for (intptr_t i = 0; succeeded && i < qfuseLedgerGetNumEdits(module); ++i) {
    struct QFuseEdit edit = qfuseLedgerGetEdit(module, i);
    print(edit.kind, ' ');
    print(edit.rule, ':');
    print(edit.subject, '\n');
  }
  mlirModuleDestroy(module);
  mlirPassManagerDestroy(manager);
  mlirContextDestroy(context);
  mlirDialectRegistryDestroy(registry);
  return succeeded;
}

static bool run(struct QFuseEngine *engine) {
  size_t inputBytes = qfuseEngineGetInput(engine, 0).bytes;
  size_t outputBytes = qfuseEngineGetOutput(engine, 0).bytes;
  float *x = malloc(inputBytes), *y = malloc(outputBytes);
  for (size_t i = 0; x && i < inputBytes / sizeof *x; ++i)
    x[i] = 1;
  bool succeeded =
      x && y && qfuseEngineRun(engine, (const void *[]){x}, (void *[]){y});
  for (size_t i = 0; succeeded && i < outputBytes / sizeof *y; ++i)
    printf("= %.9g\n", y[i]);
  free(x);
  free(y);
  return succeeded;
}

int main(int argc, char **argv) {
  if (argc != 4 || !listEdits(argv[1]))
    return 1;
  struct QFuseEngine *engine = qfuseEngineLoad(argv[2], "auto", argv[3]);
  bool succeeded = engine && run(engine);
  if (!succeeded)
    fprintf(stderr, "error: %s\n", qfuseGetLastError());
  qfuseEngineDestroy(engine);
  return !succeeded;
}
