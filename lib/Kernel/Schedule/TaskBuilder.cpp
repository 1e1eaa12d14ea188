// Cloning ops into the body of a task.

#include "TaskBuilder.h"

#include "Layouts.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;

TaskBuilder TaskBuilder::slice(unsigned along, int64_t begin,
                               int64_t step) const {
  TaskBuilder part = *this;
  int64_t size = llvm::divideCeil(outputs.front().shape[along] - begin, step);
  auto cut = [&](View &view) { view = view.slice(along, begin, size, step); };
  OperandRange extras =
      cast<kernel::KernelOpInterface>(ops.back()).getExtraInputs();
  for (auto &[use, view] : part.inputs)
    if (use->getOperandNumber() + extras.size() >= ops.back()->getNumOperands())
      cut(view);
  llvm::for_each(part.outputs, cut);
  return part;
}

kernel::TaskOp TaskBuilder::build(Program &program, Location location) const {
  OpBuilder builder = program.getBuilder();
  SmallVector<Value> inputBuffers, outputBuffers;
  SmallVector<Attribute> inputViews, outputViews;
  for (const View &view : llvm::make_second_range(inputs)) {
    inputBuffers.push_back(view.buffer);
    inputViews.push_back(view.getAttr());
  }
  for (const View &view : outputs) {
    outputBuffers.push_back(view.buffer);
    outputViews.push_back(view.getAttr());
  }
  auto task = kernel::TaskOp::create(
      builder, location, inputBuffers, outputBuffers, ValueRange(),
      builder.getArrayAttr(inputViews), builder.getArrayAttr(outputViews), axis,
      DenseI64ArrayAttr(), StringAttr(), IntegerAttr());
  Block *body = builder.createBlock(&task.getRegion());
  DenseMap<OpOperand *, Value> arguments;
  for (const auto &[use, view] : inputs)
    arguments[use] = body->addArgument(
        use ? use->get().getType() : view.getTensorType(), location);

  IRMapping copies;
  auto copy = [&](Operation *op) {
    Operation *own = builder.clone(*op, copies);
    own->removeAttr(layoutsAttrName);
    return own;
  };
  ValueRange results = body->getArguments();
  for (Operation *op : ops) {
    for (OpOperand &use : op->getOpOperands())
      if (!arguments.contains(&use) && !copies.contains(use.get())) {
        Operation *constant = use.get().getDefiningOp();
        // Weights in blocks have constants of their own.
        for (Value part : constant->getOperands())
          copy(part.getDefiningOp());
        copy(constant);
      }
    Operation *own = copy(op);
    for (OpOperand &use : op->getOpOperands())
      if (Value argument = arguments.lookup(&use))
        own->setOperand(use.getOperandNumber(), argument);
    results = own->getResults();
  }
  kernel::WriteOp::create(
      builder, location,
      llvm::map_to_vector(outputs, [&](const Output &output) {
        return results[output.result];
      }));
  return task;
}
