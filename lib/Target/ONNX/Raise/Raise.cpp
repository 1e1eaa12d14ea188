// Finds each node's rule, and keeps what it builds if that is valid.

#include "qfuse/Target/ONNX/Raise.h"

#include "RaisedNode.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Verifier.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Target/ONNX/OpTable.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::raising;

/// For IR that names none.
constexpr int64_t defaultOpset = 21;

static std::optional<Rule> findRule(StringRef opType) {
  static const Rules rules = [] {
    Rules all;
    for (auto add : {addAttentionRules, addEinsumRule, addElementwiseRules,
                     addIndexingRules, addRecurrentRules, addReductionRules,
                     addSamplingRules})
      add(all);
    return all;
  }();
  if (auto found = rules.find(opType); found != rules.end())
    return found->second;
  if (std::optional<MathKind> kind = findMathKind(opType))
    return getMathRule(*kind);
  return std::nullopt;
}

/// A pick that lists its indices is a gather, whatever its op.
static Results raiseListed(RaisedNode &node) {
  auto pick = cast<PickOp>(node.op);
  Expr x = node.inputs[pick.getData().front()];
  SmallVector<Expr> indices = x.getIdentity();
  for (auto [axis, own] : llvm::enumerate(indices))
    if (ArrayRef<int64_t> list = pick.getSourceIndices(axis); !list.empty())
      own = x.indices(list, std::ssize(list)).along(axis, x.getRank());
  return {x.gather(indices)};
}

/// Whether its `axes` and `indices` account for each element of its result.
static bool listsIndices(PickOp pick) {
  if (!pick || pick.getData().size() != 1 || pick->getNumResults() != 1 ||
      (!pick.getIndices() && pick->hasAttr(onnxAttributesName)))
    return false;
  auto input =
      cast<ShapedType>(pick.getDataOperands().front()->get().getType());
  Shape kept, shape;
  for (auto [axis, extent] : llvm::enumerate(input.getShape())) {
    ArrayRef<int64_t> list = pick.getSourceIndices(axis);
    std::optional<unsigned> own = pick.getResultAxis(axis);
    if ((list.empty() && !own) || llvm::any_of(list, [&](int64_t index) {
          return index < 0 || index >= extent;
        }))
      return false;
    if (own)
      kept.push_back(*own);
    shape.push_back(list.empty() ? extent : list.size());
  }
  return llvm::is_sorted(kept) &&
         llvm::product_of(shape, 1.0) ==
             cast<ShapedType>(pick.getType(0)).getNumElements();
}

/// IR of version 1 has no `onnx.attributes`. It says in other ways what some
/// nodes compute, and others have no attributes.
static std::optional<Rule> findRuleOfVersion1(Operation *op, StringRef opType,
                                              DictionaryAttr &attributes) {
  Builder builder(op);
  if (auto norm = op->getAttrOfType<NormAttr>(QFuseDialect::normAttrName))
    return Rule{[=](RaisedNode &node) -> Results {
      return {normalize(node[0], norm, node[1], node[2])};
    }};
  if (auto positions = op->getAttrOfType<ArrayAttr>("positions"))
    return Rule{[=](RaisedNode &node) -> Results {
                  Expr x = node[0];
                  for (auto [axis, entry] : llvm::enumerate(positions))
                    if (auto list = dyn_cast<DenseF32ArrayAttr>(entry);
                        list && !list.empty())
                      x = interpolate(x, axis, list);
                  return {x};
                },
                1, static_cast<int64_t>(positions.size())};
  if (auto averages = op->getAttrOfType<DenseBoolArrayAttr>("averages")) {
    Shape axes;
    for (auto [axis, isAveraged] : llvm::enumerate(averages.asArrayRef()))
      if (isAveraged)
        axes.push_back(axis);
    return Rule{[=](RaisedNode &node) -> Results {
                  return {node[0].reduce(ReduceKind::Mean, axes)};
                },
                1, averages.size()};
  }
  if (Attribute mode = op->getAttr("mode"))
    attributes = builder.getDictionaryAttr(NamedAttribute("mode", mode));
  else if (!llvm::is_contained({"Abs", "Erf", "Exp", "GlobalMaxPool", "Neg",
                                "PRelu", "Pow", "Reshape", "SpaceToDepth",
                                "Sqrt"},
                               opType))
    return std::nullopt;
  return findRule(opType);
}

/// Puts a null at each of the positions `absent`.
template <typename Element>
static void leaveGaps(SmallVectorImpl<Element> &present,
                      DenseI64ArrayAttr absent) {
  for (int64_t position : absent ? absent.asArrayRef() : ArrayRef<int64_t>())
    if (0 <= position && position <= std::ssize(present))
      present.insert(present.begin() + position, Element());
}

static bool isStatic(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.hasStaticShape() &&
         llvm::product_of(tensor.getShape(), 1.0) <= INT32_MAX &&
         (Grid::of(type) || tensor.getElementType().isIntOrFloat());
}

static RankedTensorType stripGrid(Type type) {
  return cast<RankedTensorType>(
      Grid::of(type) ? getStorageType(cast<TensorType>(type)) : type);
}

/// The values that take the place of the node's results; none after a fault.
static SmallVector<Value> apply(const Rule &rule, RaisedNode &node,
                                ImplicitLocOpBuilder &builder) {
  for (Value operand : node.op->getOperands()) {
    Expr input(builder, operand);
    Grid grid = Grid::of(operand);
    if (grid && !(rule.moves && grid.isPerTensor() &&
                  operand.getType() == node.op->getOperand(0).getType() &&
                  Grid::of(node.op->getResult(0)) == grid))
      input = input.build<ReinterpretOp>(stripGrid(operand.getType()), operand);
    // An empty tensor stands for an input that is left out.
    node.inputs.push_back(input.size() == 0 ? Expr() : input);
  }
  node.outputs = llvm::map_to_vector(node.op->getResultTypes(), stripGrid);
  leaveGaps(node.inputs,
            node.attributes.getAs<DenseI64ArrayAttr>(absentInputsName));
  leaveGaps(node.outputs,
            node.attributes.getAs<DenseI64ArrayAttr>(absentOutputsName));
  if (llvm::any_of(llvm::seq(rule.inputs),
                   [&](size_t input) { return !node[input]; }) ||
      (rule.rank > 0 && node[0].getRank() < rule.rank)) {
    node.refuse("on these inputs");
    return {};
  }

  Results results = rule.raise(node);
  SmallVector<Value> values;
  for (auto [result, output] : llvm::zip(results, node.outputs)) {
    if (!output)
      continue;
    Type wanted = node.op->getResult(values.size()).getType();
    Expr shaped = result.reshape(output.getShape());
    if (Grid::of(wanted) && shaped.getType() != wanted)
      shaped = shaped.build<ReinterpretOp>(wanted, shaped.get());
    values.push_back(shaped.get());
  }
  if (!llvm::equal(ValueRange(values).getTypes(), node.op->getResultTypes()))
    node.refuse("with these outputs");
  return values;
}

/// Nothing if the op has been replaced.
static std::optional<std::string> raise(Operation *op, int64_t opset) {
  StringRef opType = op->getAttrOfType<StringAttr>("op_type");
  auto attributes = op->getAttrOfType<DictionaryAttr>(onnxAttributesName);
  bool hasTypes =
      op->getNumResults() > 0 &&
      llvm::all_of(op->getOperandTypes(), isStatic) &&
      llvm::all_of(op->getResultTypes(), [](Type type) {
        return isStatic(type) && cast<ShapedType>(type).getNumElements() > 0;
      });
  std::optional<Rule> rule;
  if (hasTypes && listsIndices(dyn_cast<PickOp>(op)))
    rule = {raiseListed, 1, 1, true};
  else if (!attributes)
    rule = findRuleOfVersion1(op, opType, attributes);
  else
    rule = findRule(opType);
  std::string unknown = "no kernel computes " + opType.str();
  if (!rule)
    return unknown;
  if (!hasTypes)
    return "";

  ImplicitLocOpBuilder builder(op->getLoc(), op);
  Expr scalar(builder,
              createConstant(builder, op->getLoc(),
                             RankedTensorType::get({}, builder.getF32Type()),
                             ArrayRef(0.F)));
  RaisedNode node{op, scalar,
                  attributes ? attributes : builder.getDictionaryAttr({}),
                  opset};
  SmallVector<Value> values = apply(*rule, node, builder);
  auto made = llvm::make_range(scalar.get().getDefiningOp()->getIterator(),
                               op->getIterator());
  ScopedDiagnosticHandler quiet(op->getContext(), [](Diagnostic &) {});
  if (!llvm::all_of(made, [](Operation &each) {
        return succeeded(verify(&each, /*verifyRecursively=*/false));
      }))
    node.refuse("on these inputs");
  if (!node.fault.empty()) {
    auto built = llvm::to_vector(llvm::make_pointer_range(made));
    for (Operation *each : llvm::reverse(built))
      each->erase();
    return unknown + " " + node.fault;
  }
  op->replaceAllUsesWith(values);
  op->erase();
  return std::nullopt;
}

UnraisedNodes qfuse::raiseOnnxNodes(Block &body) {
  auto module = body.getParentOp()->getParentOfType<ModuleOp>();
  auto opset = module ? module->getAttrOfType<IntegerAttr>(onnxOpsetName)
                      : IntegerAttr();
  UnraisedNodes unraised;
  for (Operation &op : llvm::make_early_inc_range(body))
    if (isa<OpaqueOp, PickOp>(op))
      if (std::optional<std::string> reason = raise(
              &op, opset ? opset.getValue().getSExtValue() : defaultOpset))
        unraised[&op] = *reason;
  return unraised;
}
