// Checks what kernels need of a model, then builds one per group or lone op.

#include "KernelBuilder.h"
#include "Steps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "qfuse/Conversion/Kernels/Passes.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Dialect/Names.h"
#include "qfuse/Transforms/Supergroups.h"

namespace qfuse {
#define GEN_PASS_DEF_CONVERTTOKERNELSPASS
#include "qfuse/Conversion/Kernels/Passes.h.inc"
} // namespace qfuse

using namespace mlir;
using namespace qfuse;
using namespace qfuse::kernel;

bool kernel::isConverted(Operation *op) {
  return isa_and_present<QFuseDialect>(op->getDialect()) ||
         isa<PointwiseOpInterface>(op);
}

/// Gives the converted ops of `body` constants of the dialect.
static void adoptConstants(Block &body) {
  DenseMap<Value, Value> adopted;
  for (Operation &op : body)
    for (OpOperand &use : op.getOpOperands()) {
      if (!isConverted(&op))
        break;
      OpBuilder builder(&op);
      auto [entry, isNew] = adopted.try_emplace(use.get());
      if (ConstantOp own = isNew ? adoptConstant(builder, use.get()) : nullptr)
        entry->second = own;
      if (entry->second)
        use.set(entry->second);
    }
}

/// A supergroup with an op that no kernel computes cannot be one kernel. Its
/// layer still gets a group of its own, so that it runs on integers.
static void splitForeignGroups(Block &body) {
  IRRewriter rewriter(body.getParentOp()->getContext());
  for (SupergroupOp group : llvm::to_vector(body.getOps<SupergroupOp>())) {
    if (llvm::all_of(llvm::make_pointer_range(*group.getBody()), isConverted))
      continue;
    WeightedOpInterface layer = group.getLayer();
    dissolve(rewriter, group);
    if (layer && isConverted(layer))
      outline(rewriter, {layer}, layer);
  }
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
  Block *block = op->getBlock();
  Operation *before = op->getPrevNode();
  Block::iterator after = std::next(op->getIterator());
  if (isa<ConstantOp, ConcatOp, DequantizeBlocksOp, kernel::GatherOp, GenericOp,
          PadOp, ReinterpretOp, ReshapeOp, SplitOp, TransposeOp,
          KernelOpInterface>(op)) {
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
      before ? std::next(before->getIterator()) : block->begin();
  for (Operation &made :
       llvm::make_early_inc_range(llvm::make_range(first, after)))
    if (failed(lower(&made)))
      return failure();
  return success();
}

static LogicalResult convert(Block &body, Coverage coverage) {
  eraseDeadOps(body);
  splitForeignGroups(body);
  adoptConstants(body);
  eraseDeadOps(body);
  UnraisedNodes unraised = raiseOnnxNodes(body);
  eraseDeadOps(body);
  if (failed(reportObstacles(body, unraised, coverage)))
    return failure();
  for (Operation &op : llvm::make_early_inc_range(body))
    expand(&op);
  widenHalves(body);
  lowerLowPrecision(body, coverage);
  // A norm reads the codes behind a dequantize, which must still be there.
  for (auto norm :
       llvm::make_early_inc_range(body.getOps<qfuse::NormalizeOp>()))
    lowerTensorOp(norm);
  for (Operation &op : llvm::make_early_inc_range(body))
    if ((isConverted(&op) ||
         isa<KernelOpInterface, GenericOp, kernel::GatherOp>(op) ||
         (coverage == Coverage::Whole && &op != &body.back())) &&
        failed(lower(&op)))
      return failure();
  eraseDeadOps(body);
  foldSlices(body);
  eraseDeadOps(body);
  mergeMaps(body);
  hoistMaps(body);
  eraseDeadOps(body);
  mergeMaps(body);
  nestConcats(body);
  return success();
}

static LogicalResult convertInside(Operation *parent, Coverage coverage) {
  for (Region &region : parent->getRegions())
    for (Block &block : region) {
      bool isWanted =
          coverage == Coverage::Whole
              ? isa<func::FuncOp>(parent)
              : llvm::any_of(llvm::make_pointer_range(block), isConverted);
      if (isWanted && coverage == Coverage::Whole && !region.hasOneBlock())
        return emitError(
            parent->getLoc(),
            "cannot compile the model: it needs exactly one block");
      if (isWanted && failed(convert(block, coverage)))
        return failure();
      for (Operation &op : block)
        if (!isa<KernelOpInterface, GenericOp>(op) &&
            failed(convertInside(&op, coverage)))
          return failure();
    }
  return success();
}

LogicalResult qfuse::convertToKernels(Operation *root, Coverage coverage) {
  return failed(checkNotElided(root)) ? failure()
                                      : convertInside(root, coverage);
}

namespace {
struct ConvertToKernels final
    : qfuse::impl::ConvertToKernelsPassBase<ConvertToKernels> {
  void runOnOperation() override {
    if (failed(convertToKernels(getOperation(), Coverage::Partial)))
      signalPassFailure();
  }
};
} // namespace
