// Goes through a model's ops, and gives each that needs one its task.

#include "Codegen/Attention/Attention.h"
#include "Codegen/Layers.h"
#include "SchedulePass.h"
#include "Tensors.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace qfuse::cuda {
#define GEN_PASS_DEF_ASSIGNBUFFERSPASS
#include "qfuse/Kernel/Schedule/Passes.h.inc"
} // namespace qfuse::cuda

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;
using kernel::KernelOpInterface;

namespace {
class BufferAssigner {
public:
  BufferAssigner(func::FuncOp model, Precisions precisions)
      : model(model), precisions(precisions),
        program(Program::createHost(model)),
        places(model.front(), program, precisions), tensors(places, program) {}

  LogicalResult run(bool traces);

private:
  TaskBuilder startTask(Operation *op);
  /// Where a layer finds its input or its weight.
  View getFactor(OpOperand &use) {
    std::optional<View> narrow = places.getNarrow(use);
    return narrow ? *narrow : tensors.getView(use.get());
  }
  void readChannels(TaskBuilder &task, Operation *op, unsigned axis);
  /// Has `task` read the first operand of `layer`, or compute it.
  void readLayerInput(TaskBuilder &task, Operation *layer, unsigned axis);
  kernel::TaskOp build(const TaskBuilder &task);
  LogicalResult visit(Operation *op);
  LogicalResult visitConvTranspose(kernel::ConvTransposeOp op);
  void visitMatMul(kernel::MatMulOp op);
  void visitAttention(Attention attention);
  void addTrace(SmallVectorImpl<View> &outputs);

  func::FuncOp model;
  Precisions precisions;
  Program program;
  Destinations places;
  Tensors tensors;
};
} // namespace

static bool computesInput(Operation *op) {
  return op->getNumOperands() > 0 && isInner(op->getOperand(0).getDefiningOp());
}

/// The task of `op`, with its outputs and extra inputs.
TaskBuilder BufferAssigner::startTask(Operation *op) {
  auto kernel = dyn_cast<KernelOpInterface>(op);
  if (!kernel)
    return tensors.place(op, std::nullopt, {});
  SmallVector<View> inputs;
  Extents shape = getExtents(op->getResult(0).getType());
  for (Value extra : kernel.getExtraInputs())
    if (!extra.getDefiningOp<ConstantOp>() &&
        getExtents(extra.getType()) == shape)
      inputs.push_back(tensors.getView(extra));
  TaskBuilder task = tensors.place(op, getChannelAxis(kernel), inputs);
  tensors.readExtraInputs(
      task, kernel, task.axis,
      (isLayer(op) && hasPackedWeight(op)) ||
          (isa<kernel::MaxPoolOp>(op) && computesInput(op)));
  return task;
}

void BufferAssigner::readChannels(TaskBuilder &task, Operation *op,
                                  unsigned axis) {
  Value input = op->getOperand(0);
  View view = getFactor(op->getOpOperand(0));
  // A prologue copies whole chunks.
  bool canRead = isInner(op)
                     ? view.getAccessWidth(axis, chunkBytes) == chunkBytes
                     : Gemm::canRead(view, axis);
  task.read(op->getOpOperand(0),
            canRead ? view : tensors.relayOut(input, view, axis, op->getLoc()));
}

void BufferAssigner::readLayerInput(TaskBuilder &task, Operation *layer,
                                    unsigned axis) {
  auto inner = layer->getOperand(0).getDefiningOp<KernelOpInterface>();
  if (!isInner(inner))
    return readChannels(task, layer, axis);
  task.ops.insert(task.ops.begin(), inner);
  tensors.readExtraInputs(task, inner, getInnerAxis(layer), isLayer(inner));
  if (isLayer(inner))
    readLayerInput(task, inner, axis);
  else if (Value reduced = inner.getReduced())
    task.read(inner->getOpOperand(0), tensors.getView(reduced));
}

kernel::TaskOp BufferAssigner::build(const TaskBuilder &task) {
  SmallVector<Location> locations =
      llvm::map_to_vector(task.ops, std::mem_fn(&Operation::getLoc));
  return task.build(program,
                    locations.size() == 1
                        ? locations.front()
                        : FusedLoc::get(model.getContext(), locations));
}

/// Each phase of the stride is an ordinary convolution, with outputs of its
/// own.
LogicalResult BufferAssigner::visitConvTranspose(kernel::ConvTransposeOp op) {
  constexpr double maxPhases = 256;
  TaskBuilder task = startTask(op);
  readChannels(task, op, 1);
  WindowAttr window = op.getWindow();
  SmallVector<int64_t> counts;
  for (unsigned axis : llvm::seq(window.getRank()))
    counts.push_back(
        std::min(window.getStride(axis), task.outputs.front().shape[2 + axis]));
  if (llvm::product_of(counts, 1.0) > maxPhases)
    return kernel::refuse(op) << "the product of its strides is over 256";
  for (int64_t index : llvm::seq(llvm::product_of(counts))) {
    SmallVector<int64_t> phase = delinearize(index, computeStrides(counts));
    TaskBuilder own = task;
    for (auto [axis, begin] : llvm::enumerate(phase))
      own = own.slice(2 + axis, begin, window.getStride(axis));
    build(own).setPhase(phase);
  }
  return success();
}

void BufferAssigner::visitMatMul(kernel::MatMulOp op) {
  TaskBuilder task = startTask(op);
  readLayerInput(task, op, op.getInput().getType().getRank() - 1);
  if (!hasPackedWeight(op))
    task.read(op.getWeightMutable(), getFactor(op.getWeightMutable()));
  build(task);
}

void BufferAssigner::visitAttention(Attention attention) {
  kernel::MatMulOp scores = attention.scores, mix = attention.mix;
  TaskBuilder task = startTask(mix);
  task.ops = {scores, attention.softmax, mix};
  Extents shape = getExtents(mix.getResult(0).getType());
  auto readTokens = [&](OpOperand &use, unsigned channelAxis) {
    View view = getFactor(use);
    if (view.getAccessWidth(channelAxis, chunkBytes / view.getElementBytes()) *
            view.getElementBytes() !=
        chunkBytes)
      view = tensors.relayOut(use.get(), view, channelAxis, mix.getLoc());
    auto order = llvm::to_vector(llvm::seq<int64_t>(view.getRank()));
    std::swap(order[channelAxis], order.back());
    view = view.transpose(order);
    llvm::copy(ArrayRef(view.shape).take_back(2), shape.end() - 2);
    task.read(use, view.broadcast(shape));
  };
  readTokens(scores.getInputMutable(),
             scores.getInput().getType().getRank() - 1);
  readTokens(scores.getWeightMutable(), attention.getChannelAxis(scores));
  readTokens(mix.getWeightMutable(), attention.getChannelAxis(mix));
  tensors.readExtraInputs(task, scores, task.axis);
  tensors.readExtraInputs(task, attention.softmax, task.axis);
  build(task);
}

LogicalResult BufferAssigner::visit(Operation *op) {
  if (auto attention = Attention::find(op, precisions)) {
    if (op == attention->mix)
      visitAttention(*attention);
    return success();
  }
  if (auto conv = dyn_cast<kernel::ConvTransposeOp>(op))
    return visitConvTranspose(conv);
  if (auto matmul = dyn_cast<kernel::MatMulOp>(op)) {
    visitMatMul(matmul);
    return success();
  }
  TaskBuilder task = startTask(op);
  auto kernel = dyn_cast<KernelOpInterface>(op);
  if (isa<kernel::ConvOp>(op) || computesInput(op))
    readLayerInput(task, op, 1);
  else
    for (OpOperand &use : op->getOpOperands().drop_back(
             kernel ? kernel.getExtraInputs().size() : 0))
      task.read(use, tensors.getView(use.get()));
  build(task);
  return success();
}

/// Copies the results of all kernels out, after the model's own tasks.
void BufferAssigner::addTrace(SmallVectorImpl<View> &outputs) {
  for (auto [index, kernel] :
       llvm::enumerate(model.getOps<KernelOpInterface>()))
    for (OpResult result : kernel->getResults()) {
      if (!tensors.has(result))
        continue;
      outputs.push_back(program.allocate(result.getType(), std::nullopt));
      tensors.copy(tensors.getView(result), outputs.back(), kernel.getLoc())
          .setTraces(true);
      program.addResult(result.getType(), "qkernel." + Twine(index) + "." +
                                              Twine(result.getResultNumber()));
    }
}

LogicalResult BufferAssigner::run(bool traces) {
  for (BlockArgument argument : model.getArguments()) {
    View view = View::layOut(argument.getType(), std::nullopt);
    view.buffer = program.getHost().getArgument(argument.getArgNumber());
    tensors.setView(argument, view);
    tensors.finish(argument);
  }
  for (Operation &op : model.front().without_terminator()) {
    if (!isInner(&op) && !tensors.move(&op) && failed(visit(&op)))
      return failure();
    for (Value result : op.getResults())
      tensors.finish(result);
  }
  SmallVector<View> outputs(places.getResults());
  if (traces)
    addTrace(outputs);
  program.finish(outputs);
  program.getHost()->removeAttr(layoutsAttrName);
  model.erase();
  return success();
}

/// Every offset within a tensor, and into its padding, must fit in an i32.
static LogicalResult checkSizes(Block &body) {
  constexpr int64_t maxBytes = 1 << 30;
  for (Operation &op : body) {
    auto kernel = dyn_cast<KernelOpInterface>(op);
    auto isTooLarge = [&](Value value) {
      std::optional<unsigned> packed = getPackedAxis(value);
      if (kernel && kernel.getReduced() && value.getDefiningOp() == &op)
        packed = getChannelAxis(kernel);
      // The sums before a pool are never addressed.
      if (isInner(value.getDefiningOp()) &&
          isa<kernel::MaxPoolOp>(*value.user_begin()))
        return false;
      return !isa_and_present<ConstantOp, DequantizeBlocksOp>(
                 value.getDefiningOp()) &&
             View::layOut(value.getType(), packed).getSpanBytes() > maxBytes;
    };
    if (llvm::any_of(op.getOperands(), isTooLarge) ||
        llvm::any_of(op.getResults(), isTooLarge))
      return kernel::refuse(&op) << "it has a tensor of over 1 GiB, the limit "
                                    "for 32-bit addressing";
  }
  return success();
}

namespace {
struct AssignBuffers final
    : SchedulePass<cuda::impl::AssignBuffersPassBase<AssignBuffers>> {
  using SchedulePass::SchedulePass;

  LogicalResult runOn(func::FuncOp function) override {
    if (failed(checkKernels(function)) || failed(checkSizes(function.front())))
      return failure();
    return BufferAssigner(function, {float16, float8}).run(trace);
  }
};
} // namespace
