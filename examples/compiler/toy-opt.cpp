// An optimizer with a dialect of its own, and qfuse's pipeline inside its own.

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "qfuse/Dialect/Interfaces.h"
#include "qfuse/InitAll.h"
#include "qfuse/Transforms/Passes.h"

#include "ToyDialect.h.inc"
#define GET_OP_CLASSES
#include "ToyOps.h.inc"

#include "ToyDialect.cpp.inc"
#define GET_OP_CLASSES
#include "ToyOps.cpp.inc"

void toy::ToyDialect::initialize() { addOperations<RollOp>(); }

/// Scales along the rolled axis would end up on the wrong elements.
std::optional<unsigned> toy::RollOp::getResultAxis(unsigned operandAxis) {
  return operandAxis == getAxis() ? std::nullopt : std::optional(operandAxis);
}

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  registry.insert<toy::ToyDialect>();
  qfuse::registerAllDialects(registry);
  qfuse::registerAllPasses();
  mlir::PassPipelineRegistration<> pipeline(
      "toy-compile", "Repair without requantizing",
      [](mlir::OpPassManager &manager) {
        qfuse::buildOptimizePipeline(manager, {.exact = true});
      });
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "toy optimizer\n", registry));
}
