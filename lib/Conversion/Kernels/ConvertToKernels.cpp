// Checks what kernels need of a model, then builds one per group or lone op.

#include "KernelBuilder.h"
#include "Steps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "qfuse/Conversion/Kernels/Passes.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Dialect/Names.h"

namespace qfuse {
#define GEN_PASS_DEF_CONVERTTOKERNELSPASS
#include "qfuse/Conversion/Kernels/Passes.h.inc"
} // namespace qfuse

using namespace mlir;
using namespace qfuse;
using namespace qfuse::kernel;

void kernel::eraseDeadOps(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

/// Replaces a quantize or dequantize of a constant by its result.
static void foldCast(Operation *op) {
  OpBuilder builder(op);
  Value result = op->getResult(0);
  Location location = op->getLoc();
  result.replaceAllUsesWith(
      isa<QuantizeOp>(op) ? createConstant(builder, location, result.getType(),
                                           *readCodes(result))
                          : createConstant(builder, location, result.getType(),
                                           *readFloats(result)));
}

/// Replaces `op` by kernels, unless it only moves data, and by constants if its
/// operands are such.
static LogicalResult lower(Operation *op) {
  Operation *before = op->getPrevNode(), *after = op->getNextNode();
  if (isa<ConstantOp, ConcatOp, kernel::GatherOp, GenericOp, PadOp,
          ReinterpretOp, ReshapeOp, SplitOp, TransposeOp, KernelOpInterface>(
          op)) {
    evaluate(op);
    return success();
  }
  if (isa<QuantizeOp, DequantizeOp>(op) && isConstant(op->getResult(0))) {
    foldCast(op);
    op->erase();
    return success();
  }
  if (isa<CumSumOp, qfuse::GatherOp, qfuse::NormalizeOp, ReduceOp, ScatterOp,
          TopKOp>(op))
    lowerTensorOp(op);
  else if (failed(KernelBuilder(op).build()))
    return failure();
  Block::iterator first =
      before ? std::next(before->getIterator()) : after->getBlock()->begin();
  for (Operation &made : llvm::make_early_inc_range(
           llvm::make_range(first, after->getIterator())))
    if (failed(lower(&made)))
      return failure();
  return success();
}

static LogicalResult convert(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return emitError(function.getLoc(),
                     "cannot compile the model: it needs exactly one block");
  Block &body = function.front();
  eraseDeadOps(body);
  UnraisedNodes unraised = raiseOnnxNodes(body);
  eraseDeadOps(body);
  if (failed(reportObstacles(function, unraised)))
    return failure();
  widenHalves(body);
  // A norm reads the codes behind a dequantize, which must still be there.
  for (auto norm :
       llvm::make_early_inc_range(body.getOps<qfuse::NormalizeOp>()))
    lowerTensorOp(norm);
  for (Operation &op : llvm::make_early_inc_range(body.without_terminator()))
    if (failed(lower(&op)))
      return failure();
  eraseDeadOps(body);
  foldSlices(body);
  eraseDeadOps(body);
  mergeMaps(body);
  nestConcats(body);
  return success();
}

LogicalResult qfuse::convertToKernels(ModuleOp module) {
  return success(
      llvm::all_of(module.getOps<func::FuncOp>(), [](func::FuncOp function) {
        return succeeded(convert(function));
      }));
}

namespace {
struct ConvertToKernels final
    : qfuse::impl::ConvertToKernelsPassBase<ConvertToKernels> {
  void runOnOperation() override {
    if (failed(convertToKernels(getOperation())))
      signalPassFailure();
  }
};
} // namespace
