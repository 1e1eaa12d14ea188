// Moves maps above views, so that they can join the kernel before those.

#include "Utilities.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "qfuse/Dialect/Constants.h"

namespace qfuse::kernel {
#define GEN_PASS_DEF_HOISTMAPSPASS
#include "qfuse/Kernel/Transforms/Passes.h.inc"
} // namespace qfuse::kernel

using namespace mlir;
using namespace qfuse;
using namespace qfuse::kernel;

using Shape = SmallVector<int64_t>;

static RankedTensorType getType(Value tensor) {
  return cast<RankedTensorType>(tensor.getType());
}

static bool isPlain(Value tensor) {
  return getType(tensor).hasStaticShape() &&
         getType(tensor).getNumElements() > 0 && hasOneScale(tensor);
}

/// Whether `value` is a view of a kernel's result, or of a part of it, that has
/// one reader all the way.
static bool leadsToKernel(Value value) {
  for (; value.hasOneUse() && isPlain(value);
       value = value.getDefiningOp()->getOperand(0)) {
    Operation *op = value.getDefiningOp();
    if (!isa_and_present<ReshapeOp, SplitOp, TransposeOp>(op))
      return isa_and_present<KernelOpInterface, GenericOp>(op);
  }
  return false;
}

static bool isViewOfConstant(Value value) {
  Operation *op = value.getDefiningOp();
  return isa_and_present<kernel::GatherOp, ReshapeOp, TransposeOp>(op)
             ? isViewOfConstant(op->getOperand(0))
             : isa_and_present<ConstantOp>(op);
}

/// The fewest last axes of the result of `reshape` that hold all those on which
/// `extra` varies and are made from last axes of its input, and those.
static std::pair<ArrayRef<int64_t>, ArrayRef<int64_t>>
findLastAxes(Operation *reshape, Value extra) {
  ArrayRef<int64_t> to = getType(reshape->getResult(0)).getShape(),
                    from = getType(reshape->getOperand(0)).getShape();
  size_t numTo = getType(extra)
                     .getShape()
                     .drop_while([](int64_t extent) { return extent == 1; })
                     .size(),
         numFrom = 0;
  while (int64_t lead = llvm::product_of(to.take_back(numTo)) -
                        llvm::product_of(from.take_back(numFrom)))
    ++(lead > 0 ? numFrom : numTo);
  return {to.take_back(numTo), from.take_back(numFrom)};
}

static bool keepsShape(Operation *view) {
  return isa<ReshapeOp>(view) && getType(view->getOperand(0)).getShape() ==
                                     getType(view->getResult(0)).getShape();
}

/// Whether `extra`, which broadcasts to the result of `view`, has a form that
/// broadcasts to its input. A constant may be repeated for that.
static bool canUndo(Operation *view, Value extra) {
  constexpr int64_t maxRepeated = 1 << 14;
  if (!isPlain(extra) || isa<TransposeOp>(view) || keepsShape(view))
    return isPlain(extra);
  int64_t count = llvm::product_of(findLastAxes(view, extra).first);
  return count == getType(extra).getNumElements() ||
         (count <= maxRepeated && isViewOfConstant(extra));
}

/// `extra` with all of `shape`, to which it broadcasts.
static Value repeat(ImplicitLocOpBuilder &builder, Value extra,
                    ArrayRef<int64_t> shape) {
  RankedTensorType type = getType(extra);
  if (type.getNumElements() == llvm::product_of(shape))
    return extra;
  Shape own(type.getShape().take_back(shape.size()));
  own.insert(own.begin(), shape.size() - own.size(), 1);
  SmallVector<Attribute> indices;
  for (auto [has, wanted] : llvm::zip_equal(own, shape))
    indices.push_back(
        builder.getDenseI64ArrayAttr(Shape(has == wanted ? 0 : wanted)));
  return kernel::GatherOp::create(builder, type.clone(shape),
                                  reshape(builder, extra, own),
                                  builder.getArrayAttr(indices));
}

static Value undo(ImplicitLocOpBuilder &builder, Operation *view, Value extra) {
  if (extra == view->getResult(0))
    return view->getOperand(0);
  if (keepsShape(view))
    return extra;
  RankedTensorType type = getType(extra), whole = getType(view->getResult(0));
  auto transpose = dyn_cast<TransposeOp>(view);
  if (type.getNumElements() == 1)
    return reshape(builder, extra, {});
  if (!transpose) {
    auto [to, from] = findLastAxes(view, extra);
    return reshape(builder, repeat(builder, extra, to), from);
  }
  Shape shape(whole.getRank() - type.getRank(), 1),
      inverse = invertPermutationVector(transpose.getPermutation());
  llvm::append_range(shape, type.getShape());
  return TransposeOp::create(builder,
                             type.clone(applyPermutation(shape, inverse)),
                             reshape(builder, extra, shape), inverse);
}

static bool canCross(MapOp map, Value input) {
  Operation *view = input.getDefiningOp();
  return isa_and_present<ReshapeOp, TransposeOp>(view) &&
         llvm::all_of(map->getResults(), isPlain) &&
         getType(input).getShape() == getType(map->getResult(0)).getShape() &&
         leadsToKernel(input) &&
         llvm::all_of(map.getExtraInputs(),
                      [&](Value extra) { return canUndo(view, extra); });
}

/// map(view(x)) -> view(map(x)).
static void hoistOverView(MapOp map, Operation *view) {
  ImplicitLocOpBuilder builder(view->getLoc(), map);
  for (OpOperand &use : map->getOpOperands())
    use.set(undo(builder, view, use.get()));
  builder.setInsertionPointAfter(map);
  for (Value result : map->getResults()) {
    Operation *copy = builder.clone(*view);
    copy->getResult(0).setType(result.getType());
    result.replaceAllUsesWith(copy->getResult(0));
    result.setType(
        getType(result).clone(getType(view->getOperand(0)).getShape()));
    copy->setOperand(0, result);
  }
  view->erase();
}

/// The one map that reads `part` and nothing else, and gives 8-bit codes.
static MapOp getQuantizer(Value part) {
  auto map = part.hasOneUse() ? dyn_cast<MapOp>(*part.user_begin()) : MapOp();
  return map && map->getNumOperands() == 1 && map->getNumResults() == 1 &&
                 Grid::of(map->getResult(0)) && isPlain(map->getResult(0))
             ? map
             : MapOp();
}

namespace {
/// `[multiply by a constant,] divide by a constant, round`, in which the parts
/// of a split may differ only by their numbers.
struct Quantization {
  float factor = 1, scale = 1;
  int32_t zeroPoint = 0;
  std::pair<int32_t, int32_t> limits;
};
} // namespace

static std::optional<Quantization> findQuantization(MapOp map) {
  auto round = map ? map.getBody()
                         ->getTerminator()
                         ->getOperand(0)
                         .getDefiningOp<RoundOp>()
                   : RoundOp();
  auto quotient =
      round ? round.getInput().getDefiningOp<arith::DivFOp>() : nullptr;
  APFloat scale(1.F), factor(1.F);
  APInt zeroPoint;
  if (!quotient || !matchPattern(quotient.getRhs(), m_ConstantFloat(&scale)) ||
      !matchPattern(round.getZeroPoint(), m_ConstantInt(&zeroPoint)))
    return std::nullopt;
  Value element = map.getBody()->getArgument(0);
  if (quotient.getLhs() != element &&
      !matchPattern(quotient.getLhs(),
                    m_Op<arith::MulFOp>(matchers::m_Val(element),
                                        m_ConstantFloat(&factor))))
    return std::nullopt;
  return Quantization{factor.convertToFloat(),
                      scale.convertToFloat(),
                      static_cast<int32_t>(zeroPoint.getSExtValue()),
                      {round.getMin(), round.getMax()}};
}

/// map(split(x)) for each part -> split(map(x)), with a constant per index.
static MapOp hoistOverSplit(SplitOp split) {
  if (!leadsToKernel(split.getInput()))
    return {};
  SmallVector<MapOp> maps;
  std::vector<float> factors, scales;
  std::vector<int64_t> zeroPoints;
  std::pair<int32_t, int32_t> limits;
  for (auto [part, size] :
       llvm::zip_equal(split.getOutputs(), split.getSizes())) {
    std::optional<Quantization> own = findQuantization(getQuantizer(part));
    if (!own || (!maps.empty() && own->limits != limits))
      return {};
    maps.push_back(getQuantizer(part));
    limits = own->limits;
    factors.insert(factors.end(), size, own->factor);
    scales.insert(scales.end(), size, own->scale);
    zeroPoints.insert(zeroPoints.end(), size, own->zeroPoint);
  }
  auto getIntegers = [](MapOp map) {
    return getStorageType(getType(map->getResult(0))).getElementType();
  };
  if (!llvm::all_equal(llvm::map_to_vector(maps, getIntegers)))
    return {};

  ImplicitLocOpBuilder builder(maps.front().getLoc(), split);
  RankedTensorType type = getType(split.getInput());
  Shape along(type.getRank() - split.getAxis(), 1);
  along.front() = scales.size();
  auto getVector = [&](Type element, const auto &values) -> Value {
    return createConstant(builder, builder.getLoc(),
                          RankedTensorType::get(along, element),
                          ArrayRef(values));
  };
  SmallVector<Value> inputs{split.getInput(),
                            getVector(builder.getF32Type(), factors),
                            getVector(builder.getF32Type(), scales),
                            getVector(builder.getI32Type(), zeroPoints)};
  Type integers = getIntegers(maps.front());
  auto whole = MapOp::create(builder, type.clone(integers), inputs);
  Block *body = builder.createBlock(&whole.getEpilogue());
  for (Value input : inputs)
    body->addArgument(getScalarType(input.getType()), input.getLoc());
  Value steps =
      arith::DivFOp::create(builder,
                            arith::MulFOp::create(builder, body->getArgument(0),
                                                  body->getArgument(1)),
                            body->getArgument(2));
  kernel::YieldOp::create(builder,
                          RoundOp::create(builder, steps, body->getArgument(3),
                                          limits.first, limits.second)
                              .getResult());

  split.getInputMutable().assign(whole.getResult(0));
  for (auto [part, map] : llvm::zip_equal(split.getOutputs(), maps)) {
    part.setType(getType(part).clone(integers));
    builder.setInsertionPoint(map);
    map->replaceAllUsesWith(
        ReinterpretOp::create(builder, map.getType(0), part));
    map.erase();
  }
  return whole;
}

/// Follows one input only: the others get views, which would lead it back.
static void hoistAsFarAsPossible(MapOp map) {
  if (!map)
    return;
  auto *followed = llvm::find_if(map->getOpOperands(), [&](OpOperand &use) {
    return canCross(map, use.get());
  });
  while (followed != map->getOpOperands().end() &&
         canCross(map, followed->get()))
    hoistOverView(map, followed->get().getDefiningOp());
}

void kernel::hoistMaps(Block &body) {
  joinSlices(body);
  llvm::for_each(llvm::to_vector(body.getOps<MapOp>()), hoistAsFarAsPossible);
  // A quantizer has joined the product before it only once both are above the
  // views.
  mergeMaps(body);
  for (SplitOp split : llvm::to_vector(body.getOps<SplitOp>()))
    hoistAsFarAsPossible(hoistOverSplit(split));
  foldConstants(body);
}

namespace {
struct HoistMaps final
    : kernel::BlockPass<kernel::impl::HoistMapsPassBase<HoistMaps>,
                        kernel::hoistMaps> {};
} // namespace
