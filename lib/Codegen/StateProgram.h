// Kernels that work on one buffer of bytes and do not come from a model.

#ifndef QFUSE_LIB_CODEGEN_STATEPROGRAM_H
#define QFUSE_LIB_CODEGEN_STATEPROGRAM_H

#include "Program.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace qfuse::cuda {

/// A module whose function takes a state of `bytes`, and returns it.
class StateProgram {
public:
  StateProgram(mlir::MLIRContext *context, int64_t bytes) {
    using namespace mlir;
    context->loadDialect<QFuseDialect, gpu::GPUDialect, LLVM::LLVMDialect,
                         memref::MemRefDialect, NVVM::NVVMDialect,
                         scf::SCFDialect>();
    OpBuilder builder(context);
    module = ModuleOp::create(builder.getUnknownLoc());
    builder.setInsertionPointToStart(module->getBody());
    Type type = RankedTensorType::get(bytes, builder.getI8Type());
    auto model = func::FuncOp::create(builder, module->getLoc(), "main",
                                      builder.getFunctionType(type, type));
    program.emplace(Program::createHost(model));
    model.erase();
    state = View::get(program->getHost().getArgument(0));
  }

  /// `Kernel` is an emitter that is made from the state.
  template <typename Kernel>
  void launch(llvm::StringRef name, int64_t blocks, auto build) {
    Kernel kernel(state);
    build(kernel);
    program->launch(kernel, blocks, {name.str()}, module->getLoc());
  }

  mlir::OwningOpRef<mlir::ModuleOp> finish() {
    program->finish(state);
    return std::move(module);
  }

private:
  mlir::OwningOpRef<mlir::ModuleOp> module;
  std::optional<Program> program;
  View state;
};

} // namespace qfuse::cuda

#endif // QFUSE_LIB_CODEGEN_STATEPROGRAM_H
