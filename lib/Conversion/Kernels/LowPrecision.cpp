// FP8 codes and weights in blocks, as kernels take them.

#include "qfuse/Dialect/LowPrecision.h"

#include "Steps.h"
#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Dialect/Constants.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::kernel;

static bool isFloat8(Value value) {
  return isa<Float8E4M3FNType, Float8E5M2Type>(getElementTypeOrSelf(value));
}

bool kernel::isLowPrecision(Value value) {
  Operation *source = value.getDefiningOp();
  if (isFloat8(value))
    return isa_and_present<ConstantOp, QuantizeFloat8Op>(source) &&
           llvm::all_of(value.getUsers(), llvm::IsaPred<DequantizeFloat8Op>);
  return getElementTypeOrSelf(value).isInteger(4) &&
         isa_and_present<ConstantOp>(source) &&
         llvm::all_of(value.getUsers(), isLowPrecisionWeight);
}

/// What `value` is outside its supergroup, or itself.
static Value getOuter(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  auto group = argument
                   ? dyn_cast<SupergroupOp>(argument.getOwner()->getParentOp())
                   : nullptr;
  return group ? group.getOperand(argument.getArgNumber()) : value;
}

/// Has `use` read `value`, which lies outside any supergroup.
static void setOuter(OpOperand &use, Value value) {
  if (auto group = dyn_cast<SupergroupOp>(use.getOwner()->getParentOp())) {
    group.getInputsMutable().append(value);
    value = group.getBody()->addArgument(value.getType(), value.getLoc());
  }
  use.set(value);
}

static void dropUnusedInputs(SupergroupOp group) {
  eraseDeadOps(*group.getBody());
  for (unsigned index : llvm::reverse(llvm::seq(group.getNumOperands())))
    if (group.getBody()->getArgument(index).use_empty()) {
      group.getBody()->eraseArgument(index);
      group.getInputsMutable().erase(index);
    }
}

namespace {
/// A factor of a layer that is a view of dequantized FP8 codes.
struct Float8Factor {
  /// With a scale for each index of `axis`, or else one.
  static std::optional<Float8Factor> find(Value value,
                                          std::optional<unsigned> axis);
  /// The same view of the codes.
  Value getCodes(DenseMap<Value, Value> &known);

  DequantizeFloat8Op source;
  /// From the layer upwards.
  SmallVector<Operation *> views;
  std::vector<float> scales;
};
} // namespace

std::optional<Float8Factor> Float8Factor::find(Value value,
                                               std::optional<unsigned> axis) {
  Float8Factor factor;
  Operation *op = getOuter(value).getDefiningOp();
  for (; isa_and_present<ReshapeOp, TransposeOp>(op);
       op = op->getOperand(0).getDefiningOp()) {
    auto transpose = dyn_cast<TransposeOp>(op);
    axis = transpose && axis
               ? std::optional<unsigned>(transpose.getPermutation()[*axis])
               : std::nullopt;
    factor.views.push_back(op);
  }
  factor.source = dyn_cast_if_present<DequantizeFloat8Op>(op);
  std::optional scales =
      factor.source ? readFloats(factor.source.getScale()) : std::nullopt;
  if (!scales || (scales->size() > 1 && factor.source.getAxis() != axis))
    return std::nullopt;
  factor.scales = std::move(*scales);
  return factor;
}

Value Float8Factor::getCodes(DenseMap<Value, Value> &known) {
  Value codes = source.getInput();
  for (Operation *view : llvm::reverse(views)) {
    Value &own = known[view->getResult(0)];
    if (!own) {
      own = OpBuilder(view).clone(*view)->getResult(0);
      own.getDefiningOp()->setOperand(0, codes);
    }
    codes = own;
  }
  return codes;
}

/// The scales of the two factors then apply to the layer's sums.
static void useFloat8Codes(WeightedOpInterface layer,
                           DenseMap<Value, Value> &known) {
  OpOperand &inputUse = layer.getInputMutable(),
            &weightUse = layer.getWeightMutable();
  std::optional input = Float8Factor::find(inputUse.get(), std::nullopt);
  std::optional weight =
      Float8Factor::find(weightUse.get(), layer.getWeightChannelAxis());
  if (!input || !weight)
    return;
  Builder builder(layer);
  layer->setDiscardableAttr(
      float8AttrName, builder.getTypeArrayAttr(
                          {getElementTypeOrSelf(input->source.getInput()),
                           getElementTypeOrSelf(weight->source.getInput())}));
  layer->setDiscardableAttr(scalesAttrName,
                            builder.getDenseF64ArrayAttr(llvm::map_to_vector(
                                weight->scales, [&](double scale) {
                                  return scale * input->scales.front();
                                })));
  setOuter(inputUse, input->getCodes(known));
  setOuter(weightUse, weight->getCodes(known));
}

/// Rewrites a weight of 8-bit codes, with a scale for each column, as one block
/// for each column. Null for any other weight, or if the input is quantized.
static DequantizeBlocksOp toBlocks(qfuse::MatMulOp product, Operation *unit) {
  auto weight = getOuter(product.getWeight()).getDefiningOp<DequantizeOp>();
  if (!weight || !isConstant(weight) || weight.getType().getRank() != 2 ||
      getOuter(product.getInput()).getDefiningOp<DequantizeOp>())
    return {};
  Grid grid = Grid::of(weight.getInput());
  unsigned axis = product.getTransposeWeight();
  if (grid.getStorage().bits != 8 || grid.getAxis() == axis)
    return {};
  ImplicitLocOpBuilder builder(weight.getLoc(), unit);
  auto type = cast<RankedTensorType>(weight.getType());
  SmallVector<int64_t> shape(type.getShape()), zeroPoints;
  int64_t depth = std::exchange(shape[axis], 1);
  SmallVector<float> scales;
  for (int64_t column : llvm::seq(shape[1 - axis])) {
    numerics::Quantizer own = grid.getChannel(column % grid.getNumChannels());
    scales.push_back(own.scale);
    zeroPoints.push_back(own.zeroPoint);
  }
  Type code = getStorageType(weight.getInput().getType()).getElementType();
  auto create = [&](Type own, const auto &elements) -> Value {
    return createConstant(builder, builder.getLoc(), own, ArrayRef(elements));
  };
  Value codes = create(type.clone(code), llvm::to_vector_of<int64_t, 0>(
                                             *readCodes(weight.getInput()))),
        factors = create(type.clone(shape), scales);
  Value zeros = llvm::any_of(zeroPoints, std::identity())
                    ? create(type.clone(shape, code), zeroPoints)
                    : Value();
  return DequantizeBlocksOp::create(builder, type, codes, factors, zeros, axis,
                                    depth);
}

/// Gives `product` a weight of its own that a kernel can unpack, and returns
/// that weight or null. `unit` is the product's supergroup, or the product.
static Operation *keepBlocks(qfuse::MatMulOp product, Operation *unit) {
  Value weight = getOuter(product.getWeight());
  bool isTransposed = product.getTransposeWeight();
  if (auto transpose = weight.getDefiningOp<TransposeOp>()) {
    weight = transpose.getInput();
    isTransposed ^= transpose.getPermutation().front() != 0;
  }
  auto blocks = weight.getDefiningOp<DequantizeBlocksOp>();
  Operation *own = isUnpackable(blocks, isTransposed)
                       ? OpBuilder(unit).clone(*blocks)
                       : toBlocks(product, unit);
  if (own) {
    setOuter(product.getWeightMutable(), own->getResult(0));
    product.setTransposeWeight(isTransposed);
  }
  return own;
}

static void replaceByFloats(Operation *op, ArrayRef<float> floats) {
  OpBuilder builder(op);
  op->replaceAllUsesWith(createConstant(
      builder, op->getLoc(),
      cast<ShapedType>(op->getResultTypes()[0]).clone(builder.getF32Type()),
      floats));
  op->erase();
}

void kernel::lowerLowPrecision(Block &body, Coverage coverage) {
  DenseMap<Value, Value> known;
  DenseSet<Operation *> kept;
  for (Operation &unit : body) {
    auto group = dyn_cast<SupergroupOp>(unit);
    auto layer = group ? group.getLayer() : dyn_cast<WeightedOpInterface>(unit);
    if (!layer || !isConverted(layer))
      continue;
    useFloat8Codes(layer, known);
    if (auto product = dyn_cast<qfuse::MatMulOp>(*layer);
        product && coverage == Coverage::Whole)
      kept.insert(keepBlocks(product, &unit));
    if (group)
      dropUnusedInputs(group);
  }
  eraseDeadOps(body);
  for (Operation &op : llvm::make_early_inc_range(body))
    if (isLowPrecisionDequantize(&op) && !kept.contains(&op))
      if (std::optional floats = readLowPrecision(&op))
        replaceByFloats(&op, *floats);
  eraseDeadOps(body);

  for (auto constant : llvm::make_early_inc_range(body.getOps<ConstantOp>()))
    if (isFloat8(constant) && llvm::all_of(constant->getUsers(), isConverted))
      replaceByFloats(constant, *readFloat8Codes(constant));
  // Until its kernel is built, a quantize keeps its format as a layer does.
  for (Operation *op : body.getOps<QuantizeFloat8Op>()) {
    Builder builder(op);
    auto type = cast<ShapedType>(op->getResult(0).getType());
    op->setDiscardableAttr(float8AttrName,
                           builder.getTypeArrayAttr(type.getElementType()));
    op->getResult(0).setType(type.clone(builder.getF32Type()));
  }
}
