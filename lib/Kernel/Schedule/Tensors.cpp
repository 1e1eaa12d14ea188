// The views of inputs, constants and results, and the copies between them.

#include "Tensors.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;

/// The axis along which an elementwise kernel over `views` should take runs.
/// Row-major views coalesce across threads as well, so the others come first.
static unsigned chooseAxis(ArrayRef<View> views) {
  const View *best =
      &*llvm::max_element(views, [](const View &a, const View &b) {
        auto rank = [](const View &view) {
          return std::pair(view.getUnitAxis().has_value(), !view.isRowMajor());
        };
        return rank(a) < rank(b);
      });
  return best->getUnitAxis().value_or(best->getRank() - 1);
}

/// The axis on which a writer of `view` has to fill channel padding.
static std::optional<unsigned> getPaddedAxis(const View &view) {
  for (unsigned axis : llvm::seq(view.getRank()))
    if (view.padded[axis] != view.shape[axis])
      return axis;
  return std::nullopt;
}

View Tensors::getView(Value value) {
  if (!views.contains(value))
    views[value] = program.addConstant(value.getDefiningOp<ConstantOp>(),
                                       getPackedAxis(value));
  return views.at(value);
}

void Tensors::setView(Value value, View view) {
  view.element = getElementTypeOrSelf(value);
  views[value] = std::move(view);
}

kernel::TaskOp Tensors::copy(const View &from, const View &to,
                             Location location) {
  return TaskBuilder{.inputs = {{nullptr, from}},
                     .outputs = {Output{to}},
                     .axis = getPaddedAxis(to).value_or(chooseAxis({to, from}))}
      .build(program, location);
}

View Tensors::relayOut(Value value, const View &view,
                       std::optional<unsigned> packed, Location location) {
  auto [entry, isNew] =
      copies.try_emplace({value, view.element, packed ? *packed : -1});
  if (isNew) {
    entry->second = program.allocate(
        cast<ShapedType>(value.getType()).clone(view.element), packed);
    copy(view, entry->second, location);
  }
  return entry->second;
}

TaskBuilder Tensors::place(Operation *op, std::optional<unsigned> axis,
                           ArrayRef<View> inputs) {
  ValueRange results = op->getResults();
  if (!axis) {
    SmallVector<View> all;
    for (Value result : results) {
      const Destinations::Needs &needs = places.getNeeds(result);
      llvm::append_range(all, needs.destinations);
      if (needs.isRead &&
          llvm::none_of(needs.destinations, [&](const View &destination) {
            return places.suits(destination, result);
          }))
        all.push_back(View::layOut(result.getType(), getPackedAxis(result)));
    }
    for (const View &view : all)
      axis = axis ? axis : getPaddedAxis(view);
    llvm::append_range(all, inputs);
    axis = axis ? *axis : chooseAxis(all);
  }

  constexpr size_t maxOutputs = 6;
  TaskBuilder task{.ops = {op}, .axis = *axis};
  for (auto [index, result] : llvm::enumerate(results)) {
    Destinations::Needs needs = places.getNeeds(result);
    auto add = [&](const View &view) {
      task.outputs.push_back({view, static_cast<unsigned>(index)});
    };
    SmallVector<View, 1> &left = unfilled[result];
    std::optional<View> storage, any;
    for (const View &destination : needs.destinations) {
      if (!destination.isPaddedOnlyOn(*axis) ||
          task.outputs.size() >= maxOutputs) {
        left.push_back(destination);
        continue;
      }
      add(destination);
      any = any || isNarrowFloat(destination.element) ? any : destination;
      storage =
          storage || !places.suits(destination, result) ? storage : destination;
    }
    if (needs.isRead ? !storage
                     : !any && (!left.empty() || task.outputs.empty())) {
      // A reader that wants another axis packed will make a copy.
      storage = program.allocate(result.getType(),
                                 getPackedAxis(result) ? axis : std::nullopt);
      add(*storage);
    }
    if (storage || any)
      views[result] = storage ? *storage : *any;
  }
  return task;
}

void Tensors::readExtraInputs(TaskBuilder &task, kernel::KernelOpInterface op,
                              unsigned axis, bool keepsColumns) {
  constexpr size_t maxColumnExtras = 6;
  Extents shape = getExtents(op->getResult(0).getType());
  size_t numColumnExtras = 0;
  for (OpOperand &use :
       op->getOpOperands().take_back(op.getExtraInputs().size())) {
    auto constant = use.get().getDefiningOp<ConstantOp>();
    View view = View::layOut(use.get().getType(), std::nullopt);
    int packed = axis + view.getRank() - shape.size();
    bool varies = packed >= 0 && view.shape[packed] > 1;
    if (keepsColumns && isColumnConstant(use.get(), op, axis) &&
        numColumnExtras++ < maxColumnExtras)
      continue;
    view = constant ? program.addConstant(
                          constant, varies ? std::optional<unsigned>(packed)
                                           : std::nullopt)
                    : getView(use.get());
    task.read(use, view.broadcast(shape));
  }
}

/// A part of `whole`, whose readers may run on to the end of a chunk.
static View sliceForReading(const View &whole, unsigned axis, int64_t begin,
                            int64_t size, int64_t step = 1) {
  View part = whole.slice(axis, begin, size, step);
  if (axis == whole.getUnitAxis() && step == 1)
    part.padded[axis] = std::min<int64_t>(
        whole.padded[axis] - begin,
        llvm::alignTo(size, chunkBytes / whole.getElementBytes()));
  return part;
}

void Tensors::split(SplitOp op) {
  View whole = getView(op.getInput());
  int64_t begin = 0;
  for (auto [result, size] : llvm::zip_equal(op.getOutputs(), op.getSizes())) {
    setView(result, sliceForReading(whole, op.getAxis(), begin, size));
    begin += size;
  }
}

void Tensors::reshape(ReshapeOp op) {
  Extents shape = getExtents(op.getType());
  View input = getView(op.getInput());
  std::optional<View> view = input.reshape(shape);
  if (!view)
    view = relayOut(op.getInput(), input, std::nullopt, op.getLoc())
               .reshape(shape);
  setView(op, *view);
}

/// A gather whose indices rise evenly is a view.
bool Tensors::slice(kernel::GatherOp op) {
  View view = getView(op.getInput());
  for (unsigned axis : llvm::seq(view.getRank())) {
    ArrayRef<int64_t> indices = op.getIndicesAlong(axis);
    if (indices.empty())
      continue;
    int64_t step = indices.size() > 1 ? indices[1] - indices[0] : 1;
    for (auto [i, index] : llvm::enumerate(indices))
      if (step <= 0 || index != indices[0] + static_cast<int64_t>(i) * step)
        return false;
    view = sliceForReading(view, axis, indices[0], indices.size(), step);
  }
  setView(op, view);
  return true;
}

bool Tensors::move(Operation *op) {
  if (isa<kernel::KernelOpInterface, kernel::GenericOp, PadOp>(op))
    return false;
  bool isNeeded = llvm::any_of(op->getResults(), [&](Value result) {
    const Destinations::Needs &needs = places.getNeeds(result);
    return needs.isRead || !needs.destinations.empty();
  });
  Value result = op->getResult(0);
  if (!isNeeded || isa<ConstantOp, DequantizeBlocksOp>(op))
    return true;
  if (std::optional<View> storage = places.getNeeds(result).storage)
    setView(result, *storage);
  else if (auto gather = dyn_cast<kernel::GatherOp>(op))
    return slice(gather);
  else if (auto parts = dyn_cast<SplitOp>(op))
    split(parts);
  else if (auto reshaped = dyn_cast<ReshapeOp>(op))
    reshape(reshaped);
  else if (auto transpose = dyn_cast<TransposeOp>(op))
    setView(result,
            getView(op->getOperand(0)).transpose(transpose.getPermutation()));
  else
    setView(result, getView(op->getOperand(0)));
  return true;
}

void Tensors::finish(Value value) {
  for (const View &destination :
       unfilled.lookup_or(value, places.getNeeds(value).destinations))
    copy(getView(value), destination, value.getLoc());
}
