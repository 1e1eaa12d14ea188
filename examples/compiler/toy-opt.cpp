// An optimizer with a dialect of its own, and qfuse's pipeline inside its own.

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"
#include "qfuse/Conversion/Linalg/Passes.h"
#include "qfuse/Dialect/Interfaces.h"
#include "qfuse/Dialect/Ops.h"
#include "qfuse/InitAll.h"
#include "qfuse/Transforms/Passes.h"

#include "ToyDialect.h.inc"
#define GET_OP_CLASSES
#include "ToyOps.h.inc"

#include "ToyDialect.cpp.inc"
#define GET_OP_CLASSES
#include "ToyOps.cpp.inc"

void toy::ToyDialect::initialize() { addOperations<ConvOp, MaxOp, RollOp>(); }

/// Scales along the rolled axis would end up on the wrong elements.
std::optional<unsigned> toy::RollOp::getResultAxis(unsigned operandAxis) {
  return operandAxis == getAxis() ? std::nullopt : std::optional(operandAxis);
}

std::optional<unsigned> toy::ConvOp::getResultChannelAxis() { return 3; }
std::optional<unsigned> toy::ConvOp::getWeightChannelAxis() { return 1; }

/// Codes arrive as `i32`.
mlir::Value toy::MaxOp::buildElement(mlir::OpBuilder &builder,
                                     mlir::ValueRange elements) {
  if (elements.front().getType().isF32())
    return mlir::arith::MaximumFOp::create(builder, getLoc(), elements);
  return mlir::arith::MaxSIOp::create(builder, getLoc(), elements);
}

/// toy.conv is a product over its last axis. In its supergroup, that becomes
/// one integer kernel with the ops around it.
static mlir::LogicalResult lowerConv(toy::ConvOp op,
                                     mlir::PatternRewriter &rewriter) {
  mlir::Value result =
      qfuse::MatMulOp::create(rewriter, op.getLoc(), op.getType(),
                              mlir::ValueRange{op.getInput(), op.getWeight()});
  if (op.getBias())
    result = qfuse::AddOp::create(rewriter, op.getLoc(), op.getType(), result,
                                  op.getBias());
  rewriter.replaceOp(op, result);
  return mlir::success();
}

namespace {
struct LowerToy final : mlir::PassWrapper<LowerToy, mlir::OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(LowerToy)

  void runOnOperation() override {
    mlir::RewritePatternSet patterns(&getContext());
    patterns.add(lowerConv);
    mlir::walkAndApplyPatterns(getOperation(), std::move(patterns));
  }
};
} // namespace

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
  mlir::PassPipelineRegistration<> lowering(
      "toy-to-linalg",
      "Lower toy's convolution with the ops that it is fused to",
      [](mlir::OpPassManager &manager) {
        manager.addPass(std::make_unique<LowerToy>());
        manager.addPass(qfuse::createConvertToLinalgPass());
      });
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "toy optimizer\n", registry));
}
