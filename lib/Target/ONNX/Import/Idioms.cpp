// Raises groups of nodes that spell one op. The op keeps those nodes as its
// `record::spelling`, so that writing it back changes no name and no bit.

#include "qfuse/Transforms/Idioms.h"
#include "Importer.h"
#include "Target/ONNX/Proto/Records.h"
#include "Target/ONNX/Proto/Types.h"
#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Dialect/Names.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::onnxio;

static NodeProto &addNode(GraphProto &spelling, Importer &importer,
                          Operation *op) {
  NodeProto &node = *spelling.add_node() = *importer.getSource(op).node;
  node.set_name(getNodeNames(op->getLoc()).front().str());
  node.clear_device_configurations();
  return node;
}

/// Keeps only names and notes, for a node whose parameters a pass may change.
static NodeProto &addStub(GraphProto &spelling, Importer &importer,
                          Operation *op) {
  NodeProto &node = addNode(spelling, importer, op);
  node.clear_input();
  node.clear_attribute();
  return node;
}

static void setSpelling(Operation *op, GraphProto &spelling) {
  spelling.set_name(op->getName().getStringRef().str());
  op->setDiscardableAttr(
      record::spelling,
      StringAttr::get(op->getContext(), spelling.SerializeAsString()));
}

static Location fuseLocations(Operation *main, ArrayRef<Operation *> parts) {
  SmallVector<Location> locations{main->getLoc()};
  for (Operation *part : parts)
    locations.push_back(part->getLoc());
  return FusedLoc::get(main->getContext(), locations);
}

/// Erases `op`, and the constants that only it read.
static void eraseWithConstants(Operation *op) {
  llvm::SmallSetVector<Operation *, 2> constants;
  for (Value operand : op->getOperands())
    if (auto constant = operand.getDefiningOp<ConstantOp>())
      constants.insert(constant);
  op->erase();
  for (Operation *constant : constants)
    if (constant->use_empty())
      constant->erase();
}

//===----------------------------------------------------------------------===//
// Functions of one tensor
//===----------------------------------------------------------------------===//

static void raiseFunction(Importer &importer, Operation *root) {
  OpBuilder builder(root);
  auto [raised, parts] = raiseActivation(builder, root);
  if (!raised)
    return;
  llvm::sort(parts, [&](Operation *a, Operation *b) {
    return importer.getSource(a).position < importer.getSource(b).position;
  });

  GraphProto spelling;
  StringRef input = getId(raised->getOperand(0));
  spelling.add_input()->set_name(input.str());
  llvm::SmallSetVector<StringRef, 4> constants;
  for (Operation *part : parts)
    for (StringRef name : addNode(spelling, importer, part).input())
      if (!name.empty() && name != input && importer.lookup(name).isConstant())
        constants.insert(name);
  for (StringRef name : constants) {
    TensorProto &tensor = *spelling.add_initializer();
    tensor.set_name(name.str());
    importer.lookup(name).value->write(tensor);
  }
  setSpelling(raised, spelling);
  raised->setLoc(fuseLocations(root, parts));
  setIds(raised, getId(root->getResult(0)));
  root->replaceAllUsesWith(raised);
  llvm::for_each(llvm::reverse(parts), eraseWithConstants);
}

//===----------------------------------------------------------------------===//
// Ops on codes that the opset lacks
//===----------------------------------------------------------------------===//

/// The exporter writes such an op as a DequantizeLinear per
/// data input, the op, and a QuantizeLinear per result that is read.
static void raiseToCodes(Importer &importer, CommutingOpInterface op) {
  SmallVector<OpOperand *> data = op.getDataOperands();
  SmallVector<Operation *> parts;
  Grids operandGrids, resultGrids;
  for (OpOperand *use : data) {
    auto dequantize = use->get().getDefiningOp<DequantizeOp>();
    if (!dequantize || !dequantize->hasOneUse() ||
        !getElementTypeOrSelf(use->get()).isF32())
      return;
    operandGrids.push_back(Grid::of(dequantize.getInput()));
    parts.push_back(dequantize);
  }
  if (importer.opsets.hasIntegerForm(getCommutingOpType(op),
                                     operandGrids.front().getStorage()))
    return;
  FailureOr<Grids> grids = getResultGrids(op, operandGrids);
  if (failed(grids))
    return;
  parts.push_back(op);
  SmallVector<StringAttr> ids;
  for (auto [result, grid] : llvm::zip_equal(op->getResults(), *grids)) {
    ids.push_back(getId(result));
    if (result.use_empty())
      continue;
    auto quantize = dyn_cast<QuantizeOp>(*result.user_begin());
    if (!quantize || !result.hasOneUse() ||
        Grid::of(quantize.getType()) != grid)
      return;
    ids.back() = getId(quantize);
    parts.push_back(quantize);
  }

  GraphProto spelling;
  for (Operation *part : parts)
    addStub(spelling, importer, part);
  setSpelling(op, spelling);
  op->setLoc(fuseLocations(op, parts));
  setIds(op, ids);
  for (auto [result, grid] : llvm::zip_equal(op->getResults(), *grids))
    result.setType(grid.shapedLike(result));
  for (Operation *part : parts) {
    if (part == op)
      continue;
    part->getResult(0).replaceAllUsesWith(part->getOperand(0));
    part->erase();
  }
}

//===----------------------------------------------------------------------===//
// Casts around a quantizer that works in float
//===----------------------------------------------------------------------===//

/// Whether `op` is a Cast from one float type to another.
static bool isFloatCast(Operation *op) {
  auto cast = dyn_cast_if_present<MathOp>(op);
  auto holdsFloats = [](Type type) { return isFloat(getDataType(type)); };
  return cast && cast.getKind() == MathKind::Cast &&
         holdsFloats(op->getOperand(0).getType()) &&
         holdsFloats(op->getResult(0).getType()) &&
         op->getOperand(0).getType() != op->getResult(0).getType();
}

/// Merges a Cast into the quantize after it or the dequantize before it. The
/// spelling is that Cast, with the f32 tensor between the two as its output.
static void absorbCast(Importer &importer, Operation *op) {
  bool quantizes = isa<QuantizeOp>(op);
  Value between = quantizes ? op->getOperand(0) : op->getResult(0);
  if (!between.hasOneUse() || !getElementTypeOrSelf(between).isF32())
    return;
  Operation *cast = quantizes ? between.getDefiningOp() : *between.user_begin();
  if (!isFloatCast(cast))
    return;

  GraphProto spelling;
  NodeProto &node = addStub(spelling, importer, cast);
  node.set_output(0, getId(between).str());
  setSpelling(op, spelling);
  if (!quantizes) {
    between.setType(cast->getResult(0).getType());
    setIds(op, getId(cast->getResult(0)));
  }
  cast->getResult(0).replaceAllUsesWith(cast->getOperand(0));
  cast->erase();
}

void onnxio::raiseIdioms(Importer &importer, Block &block) {
  for (Operation &op : llvm::make_early_inc_range(block))
    raiseFunction(importer, &op);
  for (CommutingOpInterface op :
       llvm::to_vector(block.getOps<CommutingOpInterface>()))
    raiseToCodes(importer, op);
  for (Operation *op :
       llvm::filter_to_vector(llvm::make_pointer_range(block),
                              llvm::IsaPred<QuantizeOp, DequantizeOp>))
    absorbCast(importer, op);
}
