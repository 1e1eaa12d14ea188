// The qkernel dialect and its verifier.

#include "qfuse/Kernel/IR/Ops.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Dialect/LowPrecision.h"
#include "qfuse/Dialect/Names.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::kernel;

#include "qfuse/Kernel/IR/Dialect.cpp.inc"
#include "qfuse/Kernel/IR/Interfaces.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "qfuse/Kernel/IR/Attributes.cpp.inc"

#define GET_OP_CLASSES
#include "qfuse/Kernel/IR/Ops.cpp.inc"

void QKernelDialect::initialize() {
  // NOLINTNEXTLINE(clang-analyzer-core.StackAddressEscape): within MLIR.
  addAttributes<
#define GET_ATTRDEF_LIST
#include "qfuse/Kernel/IR/Attributes.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "qfuse/Kernel/IR/Ops.cpp.inc"
      >();
}

numerics::Storage kernel::getStorage(Type tensor) {
  if (Grid grid = Grid::of(tensor))
    return grid.getStorage();
  auto type = cast<IntegerType>(getElementTypeOrSelf(tensor));
  if (type.getWidth() == 1)
    return {8, false};
  return {type.getWidth(), !type.isUnsigned()};
}

Type kernel::getScalarType(Type tensor) {
  Type element = getElementTypeOrSelf(tensor);
  if (isa<FloatType>(element))
    return Float32Type::get(tensor.getContext());
  return IntegerType::get(tensor.getContext(), element.isInteger(64) ? 64 : 32);
}

bool kernel::hasConstantWeight(Operation *layer) {
  return isa_and_present<ConstantOp, DequantizeBlocksOp>(
      layer->getOperand(1).getDefiningOp());
}

bool kernel::isUnpackable(DequantizeBlocksOp blocks, unsigned axis) {
  constexpr uint64_t leastBlock = 16;
  return isLowPrecisionWeight(blocks) && blocks.getType().getRank() == 2 &&
         blocks.getAxis() == axis &&
         (blocks.getScales().getType().getDimSize(axis) == 1 ||
          (blocks.getBlockSize() >= leastBlock &&
           llvm::isPowerOf2_64(blocks.getBlockSize())));
}

std::string kernel::describeNode(Operation *op) {
  SmallVector<StringAttr> names = getNodeNames(op->getLoc());
  StringAttr id = op->getNumResults() ? getId(op->getResult(0)) : StringAttr();
  if (!names.empty())
    return "node '" + names.front().str() + "'";
  if (id)
    return "the node that computes '" + id.str() + "'";
  return op->getName().stripDialect().str();
}

InFlightDiagnostic kernel::refuse(Operation *op) {
  return emitError(op->getLoc(), "cannot compile " + describeNode(op) + ": ");
}

LogicalResult GenericOp::verifyRegions() {
  SmallVector<Type> arguments(getType().getRank(),
                              IntegerType::get(getContext(), 32));
  llvm::append_range(arguments, getOperandTypes());
  auto yield = getBody()->empty()
                   ? nullptr
                   : dyn_cast<kernel::YieldOp>(getBody()->back());
  if (!llvm::equal(getBody()->getArgumentTypes(), arguments) || !yield ||
      !llvm::equal(yield.getOperandTypes(), ArrayRef(getScalarType(getType()))))
    return emitOpError("(C1) needs a body from ")
           << arguments << " to " << getScalarType(getType());
  WalkResult loops = getBody()->walk([](scf::ForOp loop) {
    bool isPlain = isZeroInteger(loop.getLowerBound()) &&
                   isOneInteger(loop.getStep()) &&
                   getConstantIntValue(loop.getUpperBound()) > 0 &&
                   loop.getNumResults() > 0;
    return isPlain ? WalkResult::advance() : WalkResult::interrupt();
  });
  if (loops.wasInterrupted())
    return emitOpError(
        "(C2) needs loops from 0 to a constant that carry a value");
  return success();
}

LogicalResult ReadOp::verify() {
  RankedTensorType type = getTensor().getType();
  if (std::ssize(getIndices()) != type.getRank() ||
      getType() != getScalarType(type))
    return emitOpError("(C1) must give ")
           << getScalarType(type) << " at " << type.getRank() << " indices";
  return success();
}

LogicalResult kernel::detail::verifyKernel(Operation *op) {
  auto kernel = cast<KernelOpInterface>(op);
  if (op->getNumResults() == 0 ||
      failed(verifyCompatibleShapes(op->getResultTypes())))
    return op->emitOpError("(C1) needs results of one shape");

  SmallVector<Type> arguments;
  if (Value reduced = kernel.getReduced())
    arguments.push_back(isa<kernel::NormalizeOp>(op)
                            ? Float32Type::get(op->getContext())
                            : getScalarType(reduced.getType()));
  for (Type extra : kernel.getExtraInputs().getTypes()) {
    ArrayRef<int64_t> shape = cast<ShapedType>(extra).getShape();
    auto broadcasts = [](int64_t from, int64_t to) {
      return from == 1 || from == to;
    };
    if (shape.size() > kernel.getShape().size() ||
        !llvm::all_of_zip(shape, kernel.getShape().take_back(shape.size()),
                          broadcasts))
      return op->emitOpError("(C2) cannot broadcast ")
             << extra << " to its results";
    arguments.push_back(getScalarType(extra));
  }

  Block &body = kernel.getEpilogue().front();
  if (!llvm::equal(body.getArgumentTypes(), arguments))
    return op->emitOpError("(C3) needs an epilogue that takes ") << arguments;
  auto yielded = llvm::map_to_vector(op->getResultTypes(), getScalarType);
  auto yield = dyn_cast<kernel::YieldOp>(body.back());
  if (!yield || !llvm::equal(yield.getOperandTypes(), yielded))
    return op->emitOpError("(C4) needs an epilogue that yields ") << yielded;
  return success();
}
