// The folders of all ops: views that change nothing or follow each other, and
// ops on small constants. None looks through a quantize or a dequantize.

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Dialect/Constants.h"

using namespace mlir;
using namespace qfuse;

/// Larger tensors are weights. A folded copy would stay in the context for
/// good.
constexpr int64_t maxFoldedElements = 1 << 14;

/// The type of the one result of `op`, if that is worth a constant and all
/// operands are constants.
static RankedTensorType getFoldedType(Operation *op) {
  auto type = dyn_cast<RankedTensorType>(op->getResult(0).getType());
  bool isFoldable =
      type && type.hasStaticShape() &&
      llvm::product_of(type.getShape(), 1.0) <= maxFoldedElements &&
      llvm::all_of(op->getOperands(), [](Value operand) {
        return matchPattern(operand, m_Constant()) && isConstant(operand);
      });
  return isFoldable ? type : nullptr;
}

static Attribute wrap(ElementsAttr stored, Type type) {
  if (stored.getType() == type)
    return stored;
  return StoredAttr::get(type.getContext(), stored);
}

static ArrayRef<int64_t> getShape(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getShape();
}

/// The position in `operand` of the element at `index`, after broadcasting.
static int64_t locate(Value operand, ArrayRef<int64_t> index) {
  int64_t position = 0;
  for (auto [extent, at] : llvm::zip_equal(
           getShape(operand), index.take_back(getShape(operand).size())))
    position = position * extent + (extent == 1 ? 0 : at);
  return position;
}

static void forEachIndex(ShapedType type,
                         function_ref<void(ArrayRef<int64_t>)> visit) {
  if (type.getNumElements() == 0)
    return;
  SmallVector<int64_t> strides = computeStrides(type.getShape());
  for (int64_t position : llvm::seq(type.getNumElements()))
    visit(delinearize(position, strides));
}

/// Folds an op that copies elements of its first operand. `source` gives the
/// position there of the element at an index of the result.
static Attribute foldMove(Operation *op, Attribute input,
                          function_ref<int64_t(ArrayRef<int64_t>)> source) {
  RankedTensorType type = getFoldedType(op);
  if (!type)
    return {};
  auto wrapped = dyn_cast<StoredAttr>(input);
  SmallVector<char> scratch, moved;
  ArrayRef<char> bytes = getBytes(
      wrapped ? wrapped.getIntegers() : cast<ElementsAttr>(input), scratch);
  ShapedType stored = getStorageType(type);
  size_t size = llvm::divideCeil(stored.getElementTypeBitWidth(), CHAR_BIT);
  forEachIndex(type, [&](ArrayRef<int64_t> index) {
    llvm::append_range(moved, bytes.slice(source(index) * size, size));
  });
  return wrap(DenseElementsAttr::getFromRawBuffer(stored, moved), type);
}

//===----------------------------------------------------------------------===//
// Pointwise ops
//===----------------------------------------------------------------------===//

/// The elements of a constant, as the scalars that `buildElement` takes.
static SmallVector<TypedAttr> getScalars(Builder &builder, Value constant) {
  SmallVector<TypedAttr> scalars;
  if (std::optional floats = readFloats(constant))
    for (float element : *floats)
      scalars.push_back(builder.getF32FloatAttr(element));
  else if (std::optional integers = readIntegers(constant))
    for (int64_t element : *integers)
      scalars.push_back(getElementTypeOrSelf(constant).isInteger(64)
                            ? builder.getI64IntegerAttr(element)
                            : builder.getI32IntegerAttr(element));
  return scalars;
}

/// Runs the folders of the scalar ops in `body` on the values in `known`.
static bool foldScalars(Block &body, DenseMap<Value, Attribute> &known) {
  for (Operation &op : body) {
    SmallVector<OpFoldResult, 1> results;
    auto operands = llvm::map_to_vector(
        op.getOperands(), [&](Value operand) { return known.at(operand); });
    if (failed(op.fold(operands, results)) || results.empty())
      return false;
    auto same = dyn_cast<Value>(results.front());
    Attribute result = same ? known.at(same) : cast<Attribute>(results.front());
    if (!isa<IntegerAttr, FloatAttr>(result))
      return false;
    known[op.getResult(0)] = result;
  }
  return true;
}

static Attribute foldElements(PointwiseOpInterface op) {
  RankedTensorType type = getFoldedType(op);
  if (!type || !(type.getElementType().isF32() ||
                 isa<IntegerType>(type.getElementType())))
    return {};
  Block body;
  auto builder = OpBuilder(op.getContext());
  builder.setInsertionPointToEnd(&body);
  SmallVector<SmallVector<TypedAttr>, 3> operands;
  for (Value operand : op->getOperands()) {
    if (operands.emplace_back(getScalars(builder, operand)).empty())
      return {};
    body.addArgument(operands.back().front().getType(), op.getLoc());
  }
  Value element = op.buildElement(builder, body.getArguments());

  ShapedType stored = getStorageType(type);
  SmallVector<Attribute> results;
  DenseMap<Value, Attribute> known;
  forEachIndex(type, [&](ArrayRef<int64_t> index) {
    for (auto [argument, operand, scalars] :
         llvm::zip_equal(body.getArguments(), op->getOperands(), operands))
      known[argument] = scalars[locate(operand, index)];
    if (!foldScalars(body, known))
      return;
    results.push_back(known.at(element));
    if (auto whole = dyn_cast<IntegerAttr>(results.back()))
      results.back() = IntegerAttr::get(
          stored.getElementType(),
          whole.getValue().trunc(stored.getElementTypeBitWidth()));
  });
  if (std::ssize(results) != type.getNumElements())
    return {};
  return wrap(DenseElementsAttr::get(stored, results), type);
}

OpFoldResult AddOp::fold(FoldAdaptor) { return foldElements(*this); }
OpFoldResult SubOp::fold(FoldAdaptor) { return foldElements(*this); }
OpFoldResult MulOp::fold(FoldAdaptor) { return foldElements(*this); }
OpFoldResult DivOp::fold(FoldAdaptor) { return foldElements(*this); }

OpFoldResult MathOp::fold(FoldAdaptor) {
  if (getKind() != MathKind::Cast)
    return foldElements(*this);
  Value input = getInputs().front();
  if (input.getType() == getType())
    return input;
  // Integers come back from any integer type that is as wide.
  auto inner = input.getDefiningOp<MathOp>();
  auto between = dyn_cast<IntegerType>(getElementTypeOrSelf(input));
  if (inner && inner.getKind() == MathKind::Cast && between &&
      inner.getInputs().front().getType() == getType() &&
      isa<IntegerType>(getType().getElementType()) &&
      between.getWidth() >= getType().getElementTypeBitWidth())
    return inner.getInputs().front();
  return foldElements(*this);
}

//===----------------------------------------------------------------------===//
// Constants and views
//===----------------------------------------------------------------------===//

OpFoldResult ConstantOp::fold(FoldAdaptor) {
  return wrap(getValue(), getType());
}

static Value ifSameType(Value input, Value result) {
  return input.getType() == result.getType() ? input : Value();
}

/// For an op whose result does not depend on one of its kind before it.
template <typename Op>
static OpFoldResult skipInner(Op op) {
  if (Value input = ifSameType(op.getInput(), op))
    return input;
  auto inner = op.getInput().template getDefiningOp<Op>();
  if (!inner)
    return {};
  if (Value input = ifSameType(inner.getInput(), op))
    return input;
  op.getInputMutable().assign(inner.getInput());
  return op.getResult();
}

OpFoldResult ReinterpretOp::fold(FoldAdaptor adaptor) {
  if (OpFoldResult shorter = skipInner(*this))
    return shorter;
  int64_t position = 0;
  return foldMove(*this, adaptor.getInput(),
                  [&](ArrayRef<int64_t>) { return position++; });
}

OpFoldResult ReshapeOp::fold(FoldAdaptor adaptor) {
  // Scales along an axis may need the shape in between to find their way.
  if (Grid grid = Grid::of(getType()); !grid || grid.isPerTensor())
    if (OpFoldResult shorter = skipInner(*this))
      return shorter;
  int64_t position = 0;
  return foldMove(*this, adaptor.getInput(),
                  [&](ArrayRef<int64_t>) { return position++; });
}

OpFoldResult TransposeOp::fold(FoldAdaptor adaptor) {
  if (llvm::is_sorted(getPermutation()))
    return ifSameType(getInput(), *this);
  if (auto inner = getInput().getDefiningOp<TransposeOp>()) {
    setPermutation(applyPermutation(inner.getPermutation(), getPermutation()));
    getInputMutable().assign(inner.getInput());
    return getResult();
  }
  SmallVector<int64_t> inverse = invertPermutationVector(getPermutation());
  return foldMove(*this, adaptor.getInput(), [&](ArrayRef<int64_t> index) {
    return locate(getInput(), applyPermutation(index, inverse));
  });
}

OpFoldResult ConcatOp::fold(FoldAdaptor) {
  return getInputs().size() == 1 ? ifSameType(getInputs().front(), *this)
                                 : Value();
}

LogicalResult SplitOp::fold(FoldAdaptor,
                            SmallVectorImpl<OpFoldResult> &results) {
  auto concat = getInput().getDefiningOp<ConcatOp>();
  if (getNumResults() == 1 && ifSameType(getInput(), getResult(0)))
    results.push_back(getInput());
  else if (concat && concat.getAxis() == getAxis() &&
           llvm::equal(concat.getOperandTypes(), getResultTypes()) &&
           llvm::all_of(getOutputs(), [&](Value part) {
             auto type = dyn_cast<RankedTensorType>(part.getType());
             return type && !type.isDynamicDim(getAxis());
           }))
    llvm::append_range(results, concat.getInputs());
  return success(!results.empty());
}

OpFoldResult PadOp::fold(FoldAdaptor) {
  return llvm::all_of(getPads(), [](int64_t pad) { return pad == 0; })
             ? ifSameType(getInput(), *this)
             : Value();
}

OpFoldResult ReduceOp::fold(FoldAdaptor) {
  bool hasOneTerm = llvm::all_of(getAxes(), [&](int64_t axis) {
    return getInput().getType().getDimSize(axis) == 1;
  });
  return hasOneTerm && !givesIndex() ? ifSameType(getInput(), *this) : Value();
}

OpFoldResult CumSumOp::fold(FoldAdaptor) {
  return !getExclusive() && getType().getDimSize(getAxis()) == 1 ? getInput()
                                                                 : Value();
}

OpFoldResult GatherOp::fold(FoldAdaptor adaptor) {
  if (!getFoldedType(*this) || getInput().getType().getNumElements() == 0)
    return {};
  auto lists = llvm::map_to_vector<2>(
      getIndices(), [](Value indices) { return *readIntegers(indices); });
  return foldMove(*this, adaptor.getInput(), [&](ArrayRef<int64_t> index) {
    SmallVector<int64_t> source;
    for (auto [indices, list, extent] :
         llvm::zip_equal(getIndices(), lists, getShape(getInput()))) {
      int64_t at = list[locate(indices, index)];
      source.push_back(
          std::clamp<int64_t>(at < 0 ? at + extent : at, 0, extent - 1));
    }
    return locate(getInput(), source);
  });
}
