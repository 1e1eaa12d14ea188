// The qkernel dialect and its verifier.

#include "qfuse/Conversion/Kernels/Ops.h"

#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Dialect/Names.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::kernel;

#include "qfuse/Conversion/Kernels/Dialect.cpp.inc"
#include "qfuse/Conversion/Kernels/Interfaces.cpp.inc"

#define GET_OP_CLASSES
#include "qfuse/Conversion/Kernels/Ops.cpp.inc"

void QKernelDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "qfuse/Conversion/Kernels/Ops.cpp.inc"
      >();
}

numerics::Storage kernel::getStorage(Type tensor) {
  if (Grid grid = Grid::of(tensor))
    return grid.getStorage();
  auto type = cast<IntegerType>(getElementTypeOrSelf(tensor));
  return {type.getWidth(), !type.isUnsigned()};
}

Type kernel::getScalarType(Type tensor) {
  Type element = getElementTypeOrSelf(tensor);
  return element.isF32() ? element : IntegerType::get(tensor.getContext(), 32);
}

InFlightDiagnostic kernel::refuse(Operation *op) {
  InFlightDiagnostic error = emitError(op->getLoc(), "cannot compile ");
  SmallVector<StringAttr> names = getNodeNames(op->getLoc());
  StringAttr id = op->getNumResults() ? getId(op->getResult(0)) : StringAttr();
  if (!names.empty())
    error << "node '" << names.front().getValue() << "'";
  else if (id)
    error << "the node that computes '" << id.getValue() << "'";
  else
    error << op->getName().stripDialect();
  return std::move(error) << ": ";
}

LogicalResult kernel::detail::verifyKernel(Operation *op) {
  auto kernel = cast<KernelOpInterface>(op);
  if (op->getNumResults() == 0 ||
      failed(verifyCompatibleShapes(op->getResultTypes())))
    return op->emitOpError("(C1) needs results of one shape");

  SmallVector<Type> arguments;
  if (Value reduced = kernel.getReduced())
    arguments.push_back(isa<NormalizeOp>(op)
                            ? Float32Type::get(op->getContext())
                            : getScalarType(reduced.getType()));
  for (Type side : kernel.getSides().getTypes()) {
    ArrayRef<int64_t> shape = cast<ShapedType>(side).getShape();
    auto broadcasts = [](int64_t from, int64_t to) {
      return from == 1 || from == to;
    };
    if (shape.size() > kernel.getShape().size() ||
        !llvm::all_of_zip(shape, kernel.getShape().take_back(shape.size()),
                          broadcasts))
      return op->emitOpError("(C2) cannot broadcast ")
             << side << " to its results";
    arguments.push_back(getScalarType(side));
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
