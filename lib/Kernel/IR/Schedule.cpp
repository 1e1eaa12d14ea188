// The verifiers of views, tasks and launches.

#include "qfuse/Kernel/IR/Ops.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::kernel;

LogicalResult ViewAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                               Type element, int64_t offset,
                               DenseI64ArrayAttr shape,
                               DenseI64ArrayAttr strides,
                               DenseI64ArrayAttr padded) {
  if (!element.isIntOrFloat() && !Grid::of(element))
    return emitError() << "a view holds numbers or codes";
  if (shape.empty() || strides.size() != shape.size() ||
      padded.size() != shape.size())
    return emitError() << "a view has an extent, a stride and a padded extent "
                          "for each of at least one axis";
  bool isValid = offset >= 0;
  for (auto [extent, stride, limit] : llvm::zip_equal(
           shape.asArrayRef(), strides.asArrayRef(), padded.asArrayRef()))
    isValid &= extent > 0 && stride >= 0 && limit >= extent;
  if (!isValid)
    return emitError() << "a view has positive extents within its padded ones, "
                          "and no negative stride or offset";
  return success();
}

static bool liesWithin(Attribute attribute, Type buffer) {
  auto view = cast<ViewAttr>(attribute);
  Grid grid = Grid::of(view.getElement());
  unsigned bits =
      grid ? grid.getStorage().bits : view.getElement().getIntOrFloatBitWidth();
  double last = view.getOffset();
  for (auto [extent, stride] : llvm::zip_equal(view.getPadded().asArrayRef(),
                                               view.getStrides().asArrayRef()))
    last += static_cast<double>(extent - 1) * stride;
  return (last + 1) * llvm::divideCeil(bits, 8) <=
         cast<MemRefType>(buffer).getDimSize(0);
}

LogicalResult TaskOp::verifyRegions() {
  if (!llvm::all_of_zip(getInputViews(), getInputs().getTypes(), liesWithin) ||
      !llvm::all_of_zip(getOutputViews(), getOutputs().getTypes(), liesWithin))
    return emitOpError("(C1) needs a view within each input and output");
  auto write =
      getBody()->empty() ? nullptr : dyn_cast<WriteOp>(getBody()->back());
  if (getBody()->getNumArguments() != getInputs().size() ||
      llvm::any_of(getBody()->getArguments(),
                   [](Value input) { return !input.hasOneUse(); }) ||
      !write || write.getNumOperands() != getOutputs().size())
    return emitOpError(
        "(C2) needs a body that takes each input once and writes each output");
  auto shapes = llvm::map_to_vector(getOutputViews().getAsRange<ViewAttr>(),
                                    std::mem_fn(&ViewAttr::getShape));
  if (shapes.empty() || !llvm::all_equal(shapes) ||
      getAxis() >= shapes.front().size())
    return emitOpError("(C3) needs outputs of one shape, which has its axis");
  return success();
}

LogicalResult LaunchOp::verifyRegions() {
  if (getBody()->empty() || !llvm::all_of(*getBody(), llvm::IsaPred<TaskOp>))
    return emitOpError("(C1) needs tasks, and nothing else");
  return success();
}
