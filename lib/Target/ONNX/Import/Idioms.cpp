// Raises groups of nodes that spell one op. The op keeps those nodes as its
// `record::spelling`, so that writing it back changes no name and no bit.

#include "Importer.h"
#include "Target/ONNX/Proto/Records.h"
#include "Target/ONNX/Proto/Types.h"
#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Dialect/Names.h"

#include <numbers>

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

namespace {
/// `coefficient` times all `factors`.
struct Product {
  SmallVector<Value, 3> factors;
  double coefficient = 1;
};

/// Matches the ops that end in `root` against formulas in one variable, `x`.
/// Each op but the root has a single reader.
class Matcher {
public:
  Matcher(Importer &importer, Operation *root)
      : importer(importer), root(root) {}

  /// Builds the op that the root computes, or returns null.
  Operation *match();

  /// The matched ops, the root among them.
  SmallVector<Operation *> parts;

private:
  template <typename Op>
  Op take(Value value) {
    auto op = value.getDefiningOp<Op>();
    if (!op || value == x || (op != root && !value.hasOneUse()))
      return {};
    parts.push_back(op);
    return op;
  }
  /// A standard op that the dialect does not model.
  OpaqueOp takeOpaque(Value value, StringRef opType, unsigned inputs) {
    auto op = value.getDefiningOp<OpaqueOp>();
    return op && op.getOpType() == opType && op.getNumOperands() == inputs &&
                   op.getNumResults() == 1
               ? take<OpaqueOp>(value)
               : OpaqueOp();
  }

  std::optional<double> getScalar(Value value) const;
  bool isNear(std::optional<double> value, double wanted) const;
  Product takeProduct(Value value);
  Value takeOffset(Value value, double offset);
  bool takeMonomial(Value value, double coefficient, int power);
  bool takeTanhArgument(Value value);
  Operation *matchGate(Value gate, double coefficient);
  Operation *matchMean(OpaqueOp op);

  template <typename Op, typename... Arguments>
  Operation *create(Arguments... arguments) {
    // A constant may have more axes than `x`.
    if (!std::is_same_v<Op, GlobalAvgPoolOp> &&
        root->getResult(0).getType() != x.getType())
      return nullptr;
    OpBuilder builder(root);
    return Op::create(builder, root->getLoc(), root->getResult(0).getType(), x,
                      arguments...);
  }

  Importer &importer;
  Operation *root;
  Value x;
};
} // namespace

std::optional<double> Matcher::getScalar(Value value) const {
  if (!value.getDefiningOp<ConstantOp>())
    return std::nullopt;
  const Tensor &tensor = *importer.lookup(getId(value)).value;
  bool mayAddAxes = !tensor.shape.empty() &&
                    !isa<RankedTensorType>(root->getResult(0).getType());
  if (tensor.size() != 1 || mayAddAxes)
    return std::nullopt;
  return isFloat(tensor.type) ? tensor.getFloat(0) : tensor.getInteger(0);
}

/// Allows for constants that were rounded to the element type.
bool Matcher::isNear(std::optional<double> value, double wanted) const {
  auto type = cast<FloatType>(getElementTypeOrSelf(root->getResult(0)));
  int bits = std::min(type.getFPMantissaWidth(), 22U);
  return value && std::abs(*value / wanted - 1) <= std::ldexp(2.0, -bits);
}

Product Matcher::takeProduct(Value value) {
  constexpr size_t maxParts = 12;
  Product product;
  for (SmallVector<Value> open{value}; !open.empty();) {
    Value next = open.pop_back_val();
    auto quotient = next.getDefiningOp<DivOp>();
    std::optional<double> divisor =
        quotient ? getScalar(quotient.getRhs()) : std::nullopt;
    if (std::optional<double> scalar = getScalar(next)) {
      product.coefficient *= *scalar;
    } else if (parts.size() < maxParts && take<MulOp>(next)) {
      llvm::append_range(open, parts.back()->getOperands());
    } else if (parts.size() < maxParts && divisor && take<DivOp>(next)) {
      product.coefficient /= *divisor;
      open.push_back(quotient.getLhs());
    } else {
      product.factors.push_back(next);
    }
  }
  return product;
}

/// Returns `y` for `y + offset`.
Value Matcher::takeOffset(Value value, double offset) {
  auto sum = take<AddOp>(value);
  if (sum && getScalar(sum.getRhs()) == offset)
    return sum.getLhs();
  return sum && getScalar(sum.getLhs()) == offset ? sum.getRhs() : Value();
}

bool Matcher::takeMonomial(Value value, double coefficient, int power) {
  Product product = takeProduct(value);
  double found = 0;
  for (Value factor : product.factors) {
    OpaqueOp pow = takeOpaque(factor, "Pow", 2);
    std::optional<double> exponent = pow ? getScalar(pow.getOperand(1)) : 1;
    if ((pow ? pow.getOperand(0) : factor) != x || !exponent || *exponent < 1 ||
        *exponent != std::floor(*exponent))
      return false;
    found += *exponent;
  }
  return found == power && isNear(product.coefficient, coefficient);
}

/// `sqrt(2 / pi) * (x + 0.044715 * x^3)`
bool Matcher::takeTanhArgument(Value value) {
  Product product = takeProduct(value);
  auto sum = product.factors.size() == 1 ? take<AddOp>(product.factors.front())
                                         : AddOp();
  return sum && (sum.getLhs() == x || sum.getRhs() == x) &&
         isNear(product.coefficient, std::sqrt(2 / std::numbers::pi)) &&
         takeMonomial(sum.getLhs() == x ? sum.getRhs() : sum.getLhs(), 0.044715,
                      3);
}

/// The root is `coefficient * x * gate`.
Operation *Matcher::matchGate(Value gate, double coefficient) {
  if (auto sigmoid = take<SigmoidOp>(gate))
    return sigmoid.getInput() == x && coefficient == 1 ? create<SiluOp>()
                                                       : nullptr;
  if (auto hard = take<HardSigmoidOp>(gate))
    return hard.getInput() == x && coefficient == 1 &&
                   isNear(hard.getAlpha().convertToFloat(), 1.0 / 6) &&
                   hard.getBeta().isExactlyValue(0.5)
               ? create<HardSwishOp>()
               : nullptr;
  if (auto clamp = take<ClampOp>(gate))
    return clamp.getBounds().low == 0 && clamp.getBounds().high == 6 &&
                   isNear(coefficient, 1.0 / 6) &&
                   takeOffset(clamp.getInput(), 3) == x
               ? create<HardSwishOp>()
               : nullptr;

  Value curve = coefficient == 0.5 ? takeOffset(gate, 1) : Value();
  if (!curve)
    return nullptr;
  if (OpaqueOp erf = takeOpaque(curve, "Erf", 1))
    return takeMonomial(erf.getOperand(0), 1 / std::numbers::sqrt2, 1)
               ? create<GeluOp>(/*approximate=*/false)
               : nullptr;
  auto tanh = take<TanhOp>(curve);
  return tanh && takeTanhArgument(tanh.getInput())
             ? create<GeluOp>(/*approximate=*/true)
             : nullptr;
}

/// A ReduceMean over all spatial axes that keeps them.
Operation *Matcher::matchMean(OpaqueOp op) {
  Node node(*importer.getSource(op).node, importer.opsets.standard);
  for (const std::string &name : node.proto.input())
    node.inputs.push_back(name.empty() ? nullptr : &importer.lookup(name));
  std::optional<SmallVector<bool>> isReduced = getReducedAxes(node);
  if (!node.matches(1, 2, {"axes", "keepdims", "noop_with_empty_axes"}) ||
      !isFloat(node[0].type) || !node.getInt("keepdims", 1) || !isReduced ||
      isReduced->size() < 3 || (*isReduced)[0] || (*isReduced)[1] ||
      llvm::is_contained(llvm::drop_begin(*isReduced, 2), false))
    return nullptr;
  x = op.getOperand(0);
  return create<GlobalAvgPoolOp>();
}

Operation *Matcher::match() {
  if (isa<OpaqueOp>(root) && root->getNumResults() == 1) {
    OpaqueOp mean =
        takeOpaque(root->getResult(0), "ReduceMean", root->getNumOperands());
    return mean ? matchMean(mean) : nullptr;
  }
  if (!isa<MulOp, DivOp>(root))
    return nullptr;
  Product product = takeProduct(root->getResult(0));
  size_t taken = parts.size();
  for (unsigned side = 0; side < 2 && product.factors.size() == 2; ++side) {
    x = product.factors[side];
    if (Operation *op = matchGate(product.factors[!side], product.coefficient))
      return op;
    parts.truncate(taken);
  }
  return nullptr;
}

static void raiseFunction(Importer &importer, Operation *root) {
  Matcher matcher(importer, root);
  Operation *raised = matcher.match();
  if (!raised)
    return;
  llvm::sort(matcher.parts, [&](Operation *a, Operation *b) {
    return importer.getSource(a).position < importer.getSource(b).position;
  });

  GraphProto spelling;
  StringRef input = getId(raised->getOperand(0));
  spelling.add_input()->set_name(input.str());
  llvm::SmallSetVector<StringRef, 4> constants;
  for (Operation *part : matcher.parts)
    for (StringRef name : addNode(spelling, importer, part).input())
      if (!name.empty() && name != input && importer.lookup(name).isConstant())
        constants.insert(name);
  for (StringRef name : constants) {
    TensorProto &tensor = *spelling.add_initializer();
    tensor.set_name(name.str());
    importer.lookup(name).value->write(tensor);
  }
  setSpelling(raised, spelling);
  raised->setLoc(fuseLocations(root, matcher.parts));
  setIds(raised, getId(root->getResult(0)));
  root->replaceAllUsesWith(raised);
  llvm::for_each(llvm::reverse(matcher.parts), eraseWithConstants);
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
  auto cast = dyn_cast_if_present<OpaqueOp>(op);
  auto holdsFloats = [](Type type) { return isFloat(getDataType(type)); };
  return cast && cast.getOpType() == "Cast" && op->getNumOperands() == 1 &&
         op->getNumResults() == 1 && holdsFloats(op->getOperand(0).getType()) &&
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
