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

/// Ends `start`'s error with what keeps kernels from handling `value`, if
/// anything does.
static LogicalResult checkType(Value value,
                               function_ref<InFlightDiagnostic()> start) {
  auto type = dyn_cast<TensorType>(value.getType());
  if (!type || !type.hasStaticShape())
    return start() << "has no static shape: " << value.getType();
  if (llvm::is_contained(type.getShape(), 0))
    return start() << "is empty: " << type;
  if (llvm::product_of(type.getShape(), 1.0) > INT32_MAX)
    return start() << "is too large for 32-bit addressing: " << type;
  Type element = type.getElementType();
  bool isInteger = Grid::of(type) || isa<IntegerType>(element);
  if (element.isF32() || (isInteger && getStorage(type).bits == 8))
    return success();
  // Weights and biases are read at compile time, whatever their width.
  auto isReadOnly = [](Operation *user) {
    return isa<DequantizeOp, SupergroupOp>(user);
  };
  if (Grid::of(type) && isConstant(value) &&
      getStorage(type).getMax() <= INT32_MAX &&
      llvm::all_of(value.getUsers(), isReadOnly))
    return success();
  return start() << "holds " << element
                 << ", but kernels handle only float32, int8 and uint8";
}

static LogicalResult check(func::FuncOp function) {
  for (BlockArgument argument : function.getArguments()) {
    auto start = [&] {
      StringAttr id = getId(argument);
      return emitError(argument.getLoc(), "cannot compile the model: input '")
             << (id ? id.str() : std::to_string(argument.getArgNumber()))
             << "' ";
    };
    if (failed(checkType(argument, start)))
      return failure();
  }
  WalkResult types = function.walk([](Operation *op) -> WalkResult {
    if (isa<KernelOpInterface>(op->getParentOp()))
      return WalkResult::advance();
    for (Value result : op->getResults())
      if (failed(
              checkType(result, [&] { return refuse(op) << "its result "; })))
        return WalkResult::interrupt();
    return WalkResult::advance();
  });
  return failure(types.wasInterrupted());
}

static void eraseDeadOps(Block &block) {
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

static LogicalResult convert(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return emitError(function.getLoc(),
                     "cannot compile the model: it needs exactly one block");
  Block &body = function.front();
  eraseDeadOps(body);
  // Foreign nodes come first, since they cause unknown shapes downstream.
  if (failed(lowerForeignNodes(body)))
    return failure();
  eraseDeadOps(body);
  if (failed(check(function)))
    return failure();
  for (Operation &op : llvm::make_early_inc_range(body.without_terminator())) {
    if (isa<ConstantOp, ConcatOp, GatherOp, PadOp, ReinterpretOp, ReshapeOp,
            SplitOp, TransposeOp, KernelOpInterface>(op))
      continue;
    if (isa<QuantizeOp, DequantizeOp>(op) && isConstant(op.getResult(0)))
      foldCast(&op);
    else if (failed(KernelBuilder(&op).build()))
      return failure();
  }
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
