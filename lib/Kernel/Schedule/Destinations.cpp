// The inverse of each op that moves data, as arithmetic on views.

#include "Destinations.h"

#include "Codegen/Attention/Attention.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;

/// An op hands on at most so many places. The rest are copies.
constexpr size_t maxHandedOn = 4;

bool cuda::isLayer(Operation *op) {
  return isa<kernel::ConvOp, kernel::ConvTransposeOp, kernel::MatMulOp>(op);
}

bool cuda::isColumnConstant(Value extra, Operation *op, unsigned axis) {
  View view = View::layOut(extra.getType(), std::nullopt);
  int own =
      axis + view.getRank() - getExtents(op->getResult(0).getType()).size();
  return extra.getDefiningOp<ConstantOp>() && own >= 0 && view.shape[own] > 1 &&
         view.getElementBytes() == 4 &&
         view.getSpanBytes() == 4 * view.shape[own];
}

bool cuda::hasPackedWeight(Operation *layer) {
  return kernel::hasConstantWeight(layer) &&
         (!isa<kernel::MatMulOp>(layer) ||
          getExtents(layer->getOperand(1).getType()).size() == 2);
}

Destinations::Destinations(Block &body, Program &program, Precisions precisions)
    : program(program), precisions(precisions) {
  for (Operation &op : body)
    if (isa<kernel::KernelOpInterface, kernel::GenericOp, ConcatOp, PadOp>(
            op) ||
        (op.getNumOperands() == 1 && computed.contains(op.getOperand(0))))
      computed.insert_range(op.getResults());
  for (Value result : body.getTerminator()->getOperands()) {
    results.push_back(program.allocate(result.getType(), std::nullopt));
    addDestination(result, results.back());
  }
  for (Operation &op : llvm::reverse(body.without_terminator()))
    visit(&op);
}

void Destinations::addDestination(Value value, View view) {
  if (!isNarrowFloat(view.element))
    view.element = getElementTypeOrSelf(value);
  needs[value].destinations.push_back(std::move(view));
}

bool Destinations::suits(const View &view, Value value) const {
  std::optional<unsigned> prefer = getPreferredAxis(value);
  return !isNarrowFloat(view.element) &&
         (!prefer || view.getAccessWidth(*prefer, chunkBytes) >=
                         View::layOut(value.getType(), prefer)
                             .getAccessWidth(*prefer, chunkBytes));
}

SmallVector<View> Destinations::cut(const View &whole, unsigned axis,
                                    ValueRange parts) {
  SmallVector<View> slices;
  int64_t begin = 0;
  for (Value part : parts) {
    int64_t size = cast<ShapedType>(part.getType()).getDimSize(axis);
    slices.push_back(whole.slice(axis, begin, size));
    begin += size;
  }
  return slices;
}

void Destinations::handOn(Operation *op, Inverse invert) {
  Value input = op->getOperand(0), result = op->getResult(0);
  Needs own = needs[result];
  size_t handed = 0;
  llvm::erase_if(own.destinations, [&](const View &destination) {
    SmallVector<View> places = invert(destination);
    if (places.empty() || handed + places.size() > maxHandedOn)
      return false;
    handed += places.size();
    for (const View &place : places)
      addDestination(input, place);
    if (!own.storage && suits(destination, result))
      own.storage = destination;
    return true;
  });
  needs[input].isRead |=
      !own.storage && (own.isRead || !own.destinations.empty());
  needs[result] = own;
}

/// The heads of attention are a transposed view of a product's result. They
/// keep its order where that has the right axis packed, so that the product can
/// store them.
View Destinations::allocateNarrow(Value value, Type element) {
  auto getType = [&](Value tensor) {
    return cast<ShapedType>(tensor.getType()).clone(element);
  };
  std::optional<unsigned> packed = getPackedAxis(value);
  auto transpose = value.getDefiningOp<TransposeOp>();
  if (!transpose || !packed)
    return program.allocate(getType(value), packed);
  ArrayRef<int64_t> order = transpose.getPermutation();
  return program.allocate(getType(transpose.getInput()), order[*packed])
      .transpose(order);
}

void Destinations::visitLayer(Operation *op) {
  if (!precisions.getFactorType(op, 0)) {
    for (Value operand : op->getOperands())
      needs[operand].isRead = true;
    return;
  }
  std::optional<Attention> attention = Attention::find(op, precisions);
  for (Value extra : op->getOperands().drop_front(2))
    needs[extra].isRead = true;
  for (unsigned index : llvm::seq(hasPackedWeight(op) ? 1 : 2)) {
    Value operand = op->getOperand(index);
    Type element = precisions.getFactorType(op, index);
    if (attention && operand == attention->softmax.getResult(0))
      continue;
    if (std::optional<View> &place = narrow[{operand, element}]; !place)
      addDestination(operand, *(place = allocateNarrow(operand, element)));
  }
}

void Destinations::visitConcat(ConcatOp concat) {
  Needs own = needs[concat];
  SmallVector<View> handed = std::exchange(own.destinations, {});
  if (handed.size() > maxHandedOn) {
    own.destinations.assign(handed.begin() + maxHandedOn - 1, handed.end());
    handed.truncate(maxHandedOn - 1);
  }
  if (own.isRead || !own.destinations.empty()) {
    auto *found = llvm::find_if(
        handed, [&](const View &view) { return suits(view, concat); });
    own.storage = found != handed.end()
                      ? *found
                      : handed.emplace_back(program.allocate(
                            concat.getType(), getPackedAxis(concat)));
  }
  needs[concat] = own;
  for (const View &whole : handed)
    for (auto [input, part] :
         llvm::zip_equal(concat.getInputs(),
                         cut(whole, concat.getAxis(), concat.getInputs())))
      addDestination(input, part);
}

/// Where the parts are wanted next to each other again, the whole is.
void Destinations::visitSplit(SplitOp split) {
  unsigned axis = split.getAxis();
  ValueRange parts = split.getOutputs();
  for (View whole : SmallVector<View>(needs[parts.front()].destinations)) {
    whole.shape[axis] = whole.padded[axis] =
        split.getInput().getType().getDimSize(axis);
    SmallVector<View *> found;
    for (auto [part, slice] : llvm::zip_equal(parts, cut(whole, axis, parts))) {
      auto entry = needs.find(part);
      if (entry == needs.end())
        break;
      View *destination =
          llvm::find_if(entry->second.destinations, [&](const View &view) {
            return view.buffer == slice.buffer && view.offset == slice.offset &&
                   view.strides == slice.strides;
          });
      if (destination == entry->second.destinations.end() ||
          (part != parts.back() && destination->padded != slice.padded))
        break;
      found.push_back(destination);
    }
    if (found.size() != parts.size())
      continue;
    whole.padded[axis] +=
        found.back()->padded[axis] - found.back()->shape[axis];
    for (auto [part, destination] : llvm::zip_equal(parts, found))
      needs[part].destinations.erase(destination);
    addDestination(split.getInput(), whole);
  }
  if (llvm::any_of(parts, [&](Value part) {
        return needs[part].isRead || !needs[part].destinations.empty();
      }))
    needs[split.getInput()].isRead = true;
}

void Destinations::visitReshape(ReshapeOp reshape) {
  Extents from = getExtents(reshape.getInput().getType());
  auto invert = [&](const View &view) -> SmallVector<View> {
    std::optional<View> place = view.reshape(from);
    if (!place || place->isPadded() != view.isPadded())
      return {};
    return {*place};
  };
  // The axis that its readers want packed does not survive the reshape, but
  // the kernel before it may still store in that layout.
  if (std::optional<unsigned> prefer = getPreferredAxis(reshape);
      prefer && needs[reshape].isRead && computed.contains(reshape) &&
      !findReshapedAxis(getExtents(reshape.getType()), *prefer, from) &&
      !invert(View::layOut(reshape.getType(), prefer)).empty())
    addDestination(reshape, program.allocate(reshape.getType(), prefer));
  handOn(reshape, invert);
}

/// Upsampling by whole factors stores its input once for each phase.
void Destinations::visitGather(kernel::GatherOp gather) {
  Extents from = getExtents(gather.getInput().getType()), factors;
  for (auto [axis, extent] : llvm::enumerate(from)) {
    ArrayRef<int64_t> indices = gather.getIndicesAlong(axis);
    int64_t factor = indices.empty() ? 1 : indices.size() / extent;
    bool repeats =
        indices.size() % extent == 0 &&
        llvm::all_of(llvm::enumerate(indices), [&](auto entry) {
          return entry.value() == static_cast<int64_t>(entry.index()) / factor;
        });
    factors.push_back(repeats ? factor : 0);
  }
  int64_t phases = llvm::product_of(factors);
  if (!computed.contains(gather) || phases == 0 ||
      std::cmp_greater(phases, maxHandedOn)) {
    needs[gather.getInput()].isRead = true;
    return;
  }

  if (needs[gather].isRead &&
      llvm::none_of(needs[gather].destinations,
                    [&](const View &view) { return suits(view, gather); }))
    addDestination(gather,
                   program.allocate(gather.getType(), getPackedAxis(gather)));
  handOn(gather, [&](const View &view) -> SmallVector<View> {
    SmallVector<View> places{view};
    for (auto [axis, factor] : llvm::enumerate(factors)) {
      if (factor > 1 && view.padded[axis] != view.shape[axis])
        return {};
      for (const View &place : std::exchange(places, {}))
        for (int64_t phase : llvm::seq(factor))
          places.push_back(place.slice(axis, phase, from[axis], factor));
    }
    return places;
  });
}

void Destinations::visit(Operation *op) {
  if (isLayer(op))
    return visitLayer(op);
  TypeSwitch<Operation *>(op)
      .Case([&](ConcatOp concat) { visitConcat(concat); })
      .Case([&](SplitOp split) { visitSplit(split); })
      .Case([&](ReshapeOp reshape) { visitReshape(reshape); })
      .Case([&](kernel::GatherOp gather) { visitGather(gather); })
      .Case([&](ReinterpretOp) {
        handOn(op, [](const View &view) { return SmallVector<View>{view}; });
      })
      .Case([&](TransposeOp transpose) {
        handOn(op, [&](const View &view) {
          return SmallVector<View>{view.transpose(
              invertPermutationVector(transpose.getPermutation()))};
        });
      })
      .Default([&](Operation *) {
        for (Value operand : op->getOperands())
          needs[operand].isRead = true;
      });
}
