// Casts between codes and integers, at foreign ops and in signatures.

#include "Boundaries.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "qfuse/Kernel/IR/Ops.h"

using namespace mlir;
using namespace qfuse;

RankedTensorType qfuse::getStoredType(Type type) {
  auto tensor = cast<RankedTensorType>(type);
  if (isa<FloatType>(tensor.getElementType()) ||
      tensor.getElementType().isInteger(1))
    return tensor;
  unsigned bits = kernel::getStorage(type).bits;
  return tensor.clone(IntegerType::get(
      type.getContext(), Grid::of(type) && bits != 8 ? 32 : bits));
}

/// The tensor that `value` is a cast of, if that has `type`.
static Value findUncast(Value value, Type type) {
  Operation *cast = value.getDefiningOp();
  return isa_and_present<quant::StorageCastOp, tensor::BitcastOp>(cast) &&
                 cast->getOperand(0).getType() == type
             ? cast->getOperand(0)
             : Value();
}

Value qfuse::castTo(ImplicitLocOpBuilder &builder, Value tensor, Type type) {
  if (tensor.getType() == type)
    return tensor;
  if (Value uncast = findUncast(tensor, type))
    return uncast;
  if (Grid::of(tensor) || Grid::of(type))
    return quant::StorageCastOp::create(builder, type, tensor);
  return tensor::BitcastOp::create(builder, type, tensor);
}

/// What a signature has in place of `type`. Unsigned integers become signless
/// only for a model from ONNX, which names its inputs.
static Type convertType(Type type, bool isImported) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  Grid grid = tensor ? Grid::of(type) : Grid();
  bool changes = grid ? grid.getStorage().bits == 8
                      : tensor && isImported &&
                            tensor.getElementType().isUnsignedInteger();
  return changes ? getStoredType(type) : type;
}

/// Has `value` be of `type`, while its readers see what they did.
static void retype(Value value, Type type) {
  Type old = value.getType();
  if (old == type)
    return;
  auto uses = llvm::to_vector(llvm::make_pointer_range(value.getUses()));
  ImplicitLocOpBuilder builder(value.getLoc(), type.getContext());
  builder.setInsertionPointAfterValue(value);
  value.setType(type);
  Value seen = castTo(builder, value, old);
  for (OpOperand *use : uses)
    use->set(seen);
}

static void convertOperands(Operation *op, TypeRange types) {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  for (auto [use, type] : llvm::zip_equal(op->getOpOperands(), types))
    use.set(castTo(builder, use.get(), type));
}

static void convertSignature(func::FuncOp function) {
  bool isImported = function.getNumResults() > 0 &&
                    function.getResultAttr(0, QFuseDialect::idAttrName);
  auto convertAll = [&](TypeRange types) {
    return llvm::map_to_vector(
        types, [&](Type type) { return convertType(type, isImported); });
  };
  function.setType(FunctionType::get(function.getContext(),
                                     convertAll(function.getArgumentTypes()),
                                     convertAll(function.getResultTypes())));
  if (function.isExternal())
    return;
  for (auto [argument, type] :
       llvm::zip_equal(function.getArguments(), function.getArgumentTypes()))
    retype(argument, type);
  for (func::ReturnOp end : function.getOps<func::ReturnOp>())
    convertOperands(end, function.getResultTypes());
}

void qfuse::convertSignatures(Operation *root) {
  // A function whose address is taken must keep its type.
  SymbolTableCollection symbols;
  DenseSet<Operation *> fixed;
  root->walk([&](func::ConstantOp address) {
    fixed.insert(
        symbols.lookupNearestSymbolFrom(address, address.getValueAttr()));
  });
  root->walk([&](func::FuncOp function) {
    if (!fixed.contains(function))
      convertSignature(function);
  });
  root->walk([&](func::CallOp call) {
    auto callee = symbols.lookupNearestSymbolFrom<func::FuncOp>(
        call, call.getCalleeAttr());
    convertOperands(call, callee.getArgumentTypes());
    for (auto [result, type] :
         llvm::zip_equal(call.getResults(), callee.getResultTypes()))
      retype(result, type);
  });
  root->walk([](Operation *op) {
    if (isa<quant::StorageCastOp, tensor::BitcastOp>(op))
      if (Value uncast =
              findUncast(op->getOperand(0), op->getResult(0).getType()))
        op->getResult(0).replaceAllUsesWith(uncast);
  });
}
