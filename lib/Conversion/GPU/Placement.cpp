// The inverse of each op that moves data, as arithmetic on views.

#include "Placement.h"

#include "Attention.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;

/// An op hands on at most so many places. The rest are copies.
constexpr size_t maxHandedOn = 4;

bool cuda::isAnchor(Operation *op) {
  return isa<kernel::ConvOp, kernel::ConvTransposeOp, kernel::MatMulOp>(op);
}

bool cuda::hasPackedWeight(Operation *anchor) {
  auto weight = anchor->getOperand(1).getDefiningOp<ConstantOp>();
  return weight &&
         (!isa<kernel::MatMulOp>(anchor) || weight.getType().getRank() == 2);
}

Placement::Placement(Block &body, const Layouts &layouts, Program &program,
                     bool allowsHalves)
    : layouts(layouts), program(program), allowsHalves(allowsHalves) {
  for (Operation &op : body)
    if (isa<kernel::KernelOpInterface, kernel::GenericOp, ConcatOp, PadOp>(
            op) ||
        (op.getNumOperands() == 1 && computed.contains(op.getOperand(0))))
      computed.insert_range(op.getResults());
  for (Value result : body.getTerminator()->getOperands()) {
    results.push_back(program.allocate(result.getType(), std::nullopt));
    addDuty(result, results.back());
  }
  for (Operation &op : llvm::reverse(body.without_terminator()))
    visit(&op);
}

void Placement::addDuty(Value value, View view) {
  if (!view.element.isF16())
    view.element = getElementTypeOrSelf(value);
  needs[value].duties.push_back(std::move(view));
}

bool Placement::suits(const View &view, Value value) const {
  std::optional<unsigned> wish = layouts.getWish(value);
  return !view.element.isF16() &&
         (!wish || view.getAccessWidth(*wish, chunkBytes) >=
                       View::layOut(value.getType(), wish)
                           .getAccessWidth(*wish, chunkBytes));
}

SmallVector<View> Placement::cut(const View &whole, unsigned axis,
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

void Placement::handOn(Operation *op, Inverse invert) {
  Value input = op->getOperand(0), result = op->getResult(0);
  Needs own = needs[result];
  size_t handed = 0;
  llvm::erase_if(own.duties, [&](const View &duty) {
    SmallVector<View> places = invert(duty);
    if (places.empty() || handed + places.size() > maxHandedOn)
      return false;
    handed += places.size();
    for (const View &place : places)
      addDuty(input, place);
    if (!own.home && suits(duty, result))
      own.home = duty;
    return true;
  });
  needs[input].isRead |= !own.home && (own.isRead || !own.duties.empty());
  needs[result] = own;
}

/// The heads of attention are a transposed view of a product's result. They
/// keep its order where that has the right axis packed, so that the product can
/// store them.
View Placement::allocateHalves(Value value) {
  auto getType = [](Value tensor) {
    return cast<ShapedType>(tensor.getType())
        .clone(Float16Type::get(tensor.getContext()));
  };
  std::optional<unsigned> packed = layouts.getPackedAxis(value);
  auto transpose = value.getDefiningOp<TransposeOp>();
  if (!transpose || !packed)
    return program.allocate(getType(value), packed);
  ArrayRef<int64_t> order = transpose.getPermutation();
  return program.allocate(getType(transpose.getInput()), order[*packed])
      .transpose(order);
}

void Placement::visitAnchor(Operation *op) {
  if (!allowsHalves || op->hasAttr(QFuseDialect::keepsFloat32AttrName) ||
      !getElementTypeOrSelf(op->getOperand(0)).isF32()) {
    for (Value operand : op->getOperands())
      needs[operand].isRead = true;
    return;
  }
  std::optional<Attention> attention = Attention::find(op, allowsHalves);
  for (Value side : op->getOperands().drop_front(2))
    needs[side].isRead = true;
  for (Value operand :
       op->getOperands().take_front(hasPackedWeight(op) ? 1 : 2)) {
    bool staysInRegisters =
        attention && operand == attention->softmax.getResult(0);
    if (!staysInRegisters && !halves.contains(operand))
      addDuty(operand, *(halves[operand] = allocateHalves(operand)));
  }
}

void Placement::visitConcat(ConcatOp concat) {
  Needs own = needs[concat];
  SmallVector<View> handed = std::exchange(own.duties, {});
  if (handed.size() > maxHandedOn) {
    own.duties.assign(handed.begin() + maxHandedOn - 1, handed.end());
    handed.truncate(maxHandedOn - 1);
  }
  if (own.isRead || !own.duties.empty()) {
    auto *found = llvm::find_if(
        handed, [&](const View &view) { return suits(view, concat); });
    own.home = found != handed.end()
                   ? *found
                   : handed.emplace_back(program.allocate(
                         concat.getType(), layouts.getPackedAxis(concat)));
  }
  needs[concat] = own;
  for (const View &whole : handed)
    for (auto [input, part] :
         llvm::zip_equal(concat.getInputs(),
                         cut(whole, concat.getAxis(), concat.getInputs())))
      addDuty(input, part);
}

/// Where the parts are wanted side by side again, the whole is.
void Placement::visitSplit(SplitOp split) {
  unsigned axis = split.getAxis();
  ValueRange parts = split.getOutputs();
  for (View whole : SmallVector<View>(needs[parts.front()].duties)) {
    whole.shape[axis] = whole.room[axis] =
        split.getInput().getType().getDimSize(axis);
    SmallVector<View *> found;
    for (auto [part, slice] : llvm::zip_equal(parts, cut(whole, axis, parts))) {
      auto entry = needs.find(part);
      if (entry == needs.end())
        break;
      View *duty = llvm::find_if(entry->second.duties, [&](const View &view) {
        return view.buffer == slice.buffer && view.offset == slice.offset &&
               view.strides == slice.strides;
      });
      if (duty == entry->second.duties.end() ||
          (part != parts.back() && duty->room != slice.room))
        break;
      found.push_back(duty);
    }
    if (found.size() != parts.size())
      continue;
    whole.room[axis] += found.back()->room[axis] - found.back()->shape[axis];
    for (auto [part, duty] : llvm::zip_equal(parts, found))
      needs[part].duties.erase(duty);
    addDuty(split.getInput(), whole);
  }
  if (llvm::any_of(parts, [&](Value part) {
        return needs[part].isRead || !needs[part].duties.empty();
      }))
    needs[split.getInput()].isRead = true;
}

void Placement::visitReshape(ReshapeOp reshape) {
  Extents from = getExtents(reshape.getInput().getType());
  auto invert = [&](const View &view) -> SmallVector<View> {
    std::optional<View> place = view.reshape(from);
    if (!place || place->hasSpareRoom() != view.hasSpareRoom())
      return {};
    return {*place};
  };
  // The wish of its readers does not get through, but a place may.
  if (std::optional<unsigned> wish = layouts.getWish(reshape);
      wish && needs[reshape].isRead && computed.contains(reshape) &&
      !findReshapedAxis(getExtents(reshape.getType()), *wish, from) &&
      !invert(View::layOut(reshape.getType(), wish)).empty())
    addDuty(reshape, program.allocate(reshape.getType(), wish));
  handOn(reshape, invert);
}

/// Upsampling by whole factors stores its input once for each phase.
void Placement::visitGather(kernel::GatherOp gather) {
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
      llvm::none_of(needs[gather].duties,
                    [&](const View &view) { return suits(view, gather); }))
    addDuty(gather,
            program.allocate(gather.getType(), layouts.getPackedAxis(gather)));
  handOn(gather, [&](const View &view) -> SmallVector<View> {
    SmallVector<View> places{view};
    for (auto [axis, factor] : llvm::enumerate(factors)) {
      if (factor > 1 && view.room[axis] != view.shape[axis])
        return {};
      for (const View &place : std::exchange(places, {}))
        for (int64_t phase : llvm::seq(factor))
          places.push_back(place.slice(axis, phase, from[axis], factor));
    }
    return places;
  });
}

void Placement::visit(Operation *op) {
  if (isAnchor(op))
    return visitAnchor(op);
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
