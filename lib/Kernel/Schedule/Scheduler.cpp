// Goes through a model's ops, and gives each that needs one its kernel.

#include "Scheduler.h"

#include "Codegen/Attention/Attention.h"
#include "Codegen/Attention/AttentionKernel.h"
#include "Codegen/Families.h"
#include "Codegen/Gemm/Patch.h"
#include "Tensors.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;
using kernel::KernelOpInterface;

namespace {
class Scheduler {
public:
  Scheduler(func::FuncOp model, const Layouts &layouts,
            const TileChooser &tiles, const ConvertToGPUPassOptions &options)
      : body(model.front()), tiles(tiles), options(options), program(model),
        places(body, layouts, program, options.float16),
        launches(program, {options.pack && !options.survey
                               ? 4 * tiles.architecture.multiprocessors
                               : 0,
                           tiles.architecture.canStartEarly(), options.survey}),
        tensors(layouts, places, program, launches) {}

  LogicalResult run();

private:
  Operands getOperands(KernelOpInterface op);
  View getLayerInput(Operation *op, unsigned axis);
  LogicalResult launchGemm(Operation *op, const Operands &operands,
                           const FailureOr<Gemm> &gemm);
  LogicalResult visit(Operation *op);
  LogicalResult visitConv(kernel::ConvOp op);
  LogicalResult visitConvTranspose(kernel::ConvTransposeOp op);
  LogicalResult visitMatMul(kernel::MatMulOp op);
  LogicalResult visitAttention(Attention attention);
  template <typename Op>
  LogicalResult visitPool(Op op, Reduction reduction, StringRef family);
  LogicalResult launch(Operation *op, StringRef family,
                       function_ref<int64_t(Emitter &, const Operands &)> emit);
  void addTrace(SmallVectorImpl<View> &outputs);

  Block &body;
  const TileChooser &tiles;
  const ConvertToGPUPassOptions &options;
  Program program;
  Destinations places;
  Launches launches;
  Tensors tensors;
  /// The problems that a survey has launched.
  llvm::StringSet<> surveyed;
};
} // namespace

/// Whether `op` is a map that the kernel of its one reader computes.
static bool isComputedByReader(Operation *op) {
  auto map = dyn_cast_if_present<kernel::MapOp>(op);
  if (!map || map->getNumResults() != 1 || !map->hasOneUse() ||
      map.getExtraInputs().empty() || map->use_begin()->getOperandNumber() != 0)
    return false;
  auto conv = dyn_cast<kernel::ConvOp>(*map->user_begin());
  return conv && Patch::accepts(conv);
}

Operands Scheduler::getOperands(KernelOpInterface op) {
  SmallVector<View> inputs;
  Extents shape = getExtents(op->getResult(0).getType());
  for (Value extra : op.getExtraInputs())
    if (!extra.getDefiningOp<ConstantOp>() &&
        getExtents(extra.getType()) == shape)
      inputs.push_back(tensors.getView(extra));
  Operands operands =
      tensors.place(op->getResults(), getChannelAxis(op), inputs);
  tensors.addExtraInputs(operands, op, isLayer(op) && hasPackedWeight(op));
  return operands;
}

View Scheduler::getLayerInput(Operation *op, unsigned axis) {
  Value input = op->getOperand(0);
  std::optional<View> halves = places.getHalves(input);
  View view = halves ? *halves : tensors.getView(input);
  return Gemm::canRead(view, axis)
             ? view
             : tensors.relayOut(input, view, axis, op->getLoc());
}

LogicalResult Scheduler::launchGemm(Operation *op, const Operands &operands,
                                    const FailureOr<Gemm> &gemm) {
  if (failed(gemm))
    return failure();
  Tile tile = tiles.choose(*gemm, operands);
  Location location = op->getLoc();
  if (gemm->producer)
    location =
        FusedLoc::get(op->getContext(), {op->getOperand(0).getLoc(), location});
  std::string problem = describeProblem(*gemm, operands);
  if (options.survey) {
    if (!tiles.isPreferred(tile) || !surveyed.insert(problem).second)
      return success();
    location = NameLoc::get(StringAttr::get(op->getContext(), problem));
  }
  launches.add({op->getName().stripDialect().str(), tile.getName(), problem,
                gemm->usesTensorCores()},
               location, operands.outputs, [&](Emitter &emitter) {
                 return emitGemm(emitter, operands, *gemm, tile,
                                 tiles.architecture, program);
               });
  return success();
}

LogicalResult Scheduler::visitConv(kernel::ConvOp op) {
  Operation *source = op.getInput().getDefiningOp();
  if (!isComputedByReader(source)) {
    FailureOr<Gemm> gemm = Gemm::get(op, getLayerInput(op, 1));
    return launchGemm(op, getOperands(op), gemm);
  }
  Operands producer{.axis = 3};
  tensors.addExtraInputs(producer, cast<KernelOpInterface>(source));
  return launchGemm(op, getOperands(op), Gemm::get(op, std::move(producer)));
}

/// Each phase of the stride is an ordinary convolution, with outputs of its
/// own.
LogicalResult Scheduler::visitConvTranspose(kernel::ConvTransposeOp op) {
  constexpr double maxPhases = 256;
  View input = getLayerInput(op, 1);
  Operands operands = getOperands(op);
  WindowAttr window = op.getWindow();
  SmallVector<int64_t> counts;
  for (unsigned axis : llvm::seq(window.getRank()))
    counts.push_back(std::min(window.getStride(axis),
                              operands.outputs.front().shape[2 + axis]));
  if (llvm::product_of(counts, 1.0) > maxPhases)
    return kernel::refuse(op) << "the product of its strides is over 256";
  for (int64_t index : llvm::seq(llvm::product_of(counts))) {
    SmallVector<int64_t> phase = delinearize(index, computeStrides(counts));
    Operands own = operands;
    for (auto [axis, begin] : llvm::enumerate(phase))
      own = own.slice(2 + axis, begin, window.getStride(axis));
    if (failed(launchGemm(op, own, Gemm::get(op, input, phase))))
      return failure();
  }
  return success();
}

LogicalResult Scheduler::visitMatMul(kernel::MatMulOp op) {
  View input = getLayerInput(op, op.getInput().getType().getRank() - 1);
  std::optional<View> weight;
  if (!hasPackedWeight(op))
    weight = input.element.isF16() ? places.getHalves(op.getWeight())
                                   : tensors.getView(op.getWeight());
  return launchGemm(op, getOperands(op), Gemm::get(op, input, weight));
}

LogicalResult Scheduler::visitAttention(Attention attention) {
  kernel::MatMulOp scores = attention.scores, mix = attention.mix;
  Extents shape = getExtents(mix.getResult(0).getType());
  auto getTokens = [&](Value value, unsigned channelAxis) {
    std::optional<View> halves = places.getHalves(value);
    View view = halves ? *halves : tensors.getView(value);
    if (view.getAccessWidth(channelAxis, chunkBytes / view.getElementBytes()) *
            view.getElementBytes() !=
        chunkBytes)
      view = tensors.relayOut(value, view, channelAxis, mix.getLoc());
    auto order = llvm::to_vector(llvm::seq<int64_t>(view.getRank()));
    std::swap(order[channelAxis], order.back());
    view = view.transpose(order);
    llvm::copy(ArrayRef(view.shape).take_back(2), shape.end() - 2);
    return view.broadcast(shape);
  };
  AttentionInputs inputs{
      getTokens(scores.getInput(), scores.getInput().getType().getRank() - 1),
      getTokens(scores.getWeight(), attention.getChannelAxis(scores)),
      getTokens(mix.getWeight(), attention.getChannelAxis(mix)),
      {.axis = static_cast<unsigned>(shape.size() - 1)},
      Grid::of(scores.getResult(0)),
      Grid::of(mix.getInput()),
      attention.softmax.getNorm().getKind() == NormKind::SafeSoftmax};
  tensors.addExtraInputs(inputs.scores, scores);
  Operands operands = getOperands(mix);
  launches.add({.family = "attention", .onTensorCores = true},
               FusedLoc::get(
                   mix.getContext(),
                   {scores.getLoc(), attention.softmax.getLoc(), mix.getLoc()}),
               operands.outputs, [&](Emitter &emitter) {
                 return emitAttention(emitter, operands, inputs,
                                      tiles.architecture);
               });
  return success();
}

LogicalResult
Scheduler::launch(Operation *op, StringRef family,
                  function_ref<int64_t(Emitter &, const Operands &)> emit) {
  auto kernel = dyn_cast<KernelOpInterface>(op);
  Operands operands = kernel
                          ? getOperands(kernel)
                          : tensors.place(op->getResults(), std::nullopt, {});
  launches.add({family.str()}, op->getLoc(), operands.outputs,
               [&](Emitter &emitter) { return emit(emitter, operands); });
  return success();
}

template <typename Op>
LogicalResult Scheduler::visitPool(Op op, Reduction reduction,
                                   StringRef family) {
  View input = tensors.getView(op.getInput());
  FailureOr<WindowAxes> windowAxes = getWindowAxes(op, input, op.getWindow());
  if (failed(windowAxes))
    return failure();
  return launch(op, family, [&](Emitter &emitter, const Operands &operands) {
    return emitPool(emitter, operands, input, *windowAxes, reduction);
  });
}

LogicalResult Scheduler::visit(Operation *op) {
  auto launchOnInput = [&](StringRef family, auto emit, auto &&...arguments) {
    View input = tensors.getView(op->getOperand(0));
    return launch(op, family, [&](Emitter &emitter, const Operands &operands) {
      return emit(emitter, operands, input, arguments...);
    });
  };
  if (auto attention = Attention::find(op, options.float16))
    return op == attention->mix ? visitAttention(*attention) : success();
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case([&](kernel::ConvOp conv) { return visitConv(conv); })
      .Case([&](kernel::ConvTransposeOp conv) {
        return visitConvTranspose(conv);
      })
      .Case([&](kernel::MatMulOp matmul) { return visitMatMul(matmul); })
      .Case([&](kernel::MaxPoolOp pool) {
        return visitPool(pool, Reduction::Max, "max_pool");
      })
      .Case([&](kernel::SumPoolOp pool) {
        return visitPool(pool, Reduction::Sum, "avg_pool");
      })
      .Case([&](kernel::NormalizeOp norm) {
        return launchOnInput("norm", emitNorm, norm.getNorm());
      })
      .Case([&](kernel::GatherOp gather) {
        return launchOnInput("gather", emitGather, gather, program);
      })
      .Case([&](kernel::GenericOp generic) {
        auto inputs =
            llvm::map_to_vector<2>(generic.getInputs(), [&](Value input) {
              return tensors.getView(input);
            });
        return launch(op, "generic",
                      [&](Emitter &emitter, const Operands &operands) {
                        return emitGeneric(emitter, operands, inputs, generic);
                      });
      })
      .Case([&](PadOp pad) { return launchOnInput("pad", emitPad, pad); })
      .Default([&](Operation *) { return launch(op, "elementwise", emitMap); });
}

/// Copies the results of all kernels out, after the model's own launches.
void Scheduler::addTrace(SmallVectorImpl<View> &outputs) {
  for (auto [index, kernel] : llvm::enumerate(body.getOps<KernelOpInterface>()))
    for (OpResult result : kernel->getResults()) {
      if (!tensors.has(result))
        continue;
      outputs.push_back(program.allocate(result.getType(), std::nullopt));
      tensors.copy(tensors.getView(result), outputs.back(), kernel.getLoc());
      program.addResult(result.getType(), "qkernel." + Twine(index) + "." +
                                              Twine(result.getResultNumber()));
    }
  launches.flush();
}

LogicalResult Scheduler::run() {
  for (BlockArgument argument : body.getArguments()) {
    View view = View::layOut(argument.getType(), std::nullopt);
    view.buffer = program.getInput(argument.getArgNumber());
    tensors.setView(argument, view);
    tensors.finish(argument);
  }
  for (Operation &op : body.without_terminator()) {
    if (!isComputedByReader(&op) && !tensors.move(&op) && failed(visit(&op)))
      return failure();
    for (Value result : op.getResults())
      tensors.finish(result);
  }
  launches.flush();

  SmallVector<View> outputs(places.getResults());
  if (options.trace)
    addTrace(outputs);
  if (options.survey) {
    outputs.clear();
    program.dropResults();
  }
  program.finish(outputs);
  return success();
}

/// Every offset within a tensor, and into its padding, must fit in an i32.
static LogicalResult checkSizes(Block &body, const Layouts &layouts) {
  constexpr int64_t maxBytes = 1 << 30;
  for (Operation &op : body) {
    auto kernel = dyn_cast<KernelOpInterface>(op);
    auto isTooLarge = [&](Value value) {
      std::optional<unsigned> packed = layouts.getPackedAxis(value);
      if (kernel && kernel.getReduced() && value.getDefiningOp() == &op)
        packed = getChannelAxis(kernel);
      return !value.getDefiningOp<ConstantOp>() &&
             View::layOut(value.getType(), packed).getSpanBytes() > maxBytes;
    };
    if (llvm::any_of(op.getOperands(), isTooLarge) ||
        llvm::any_of(op.getResults(), isTooLarge))
      return kernel::refuse(&op) << "it has a tensor of over 1 GiB, the limit "
                                    "for 32-bit addressing";
  }
  return success();
}

static LogicalResult checkWeight(Operation &op) {
  if (isa<kernel::ConvOp, kernel::ConvTransposeOp>(op) &&
      !op.getOperand(1).getDefiningOp<ConstantOp>())
    return kernel::refuse(&op) << "its weight is not a constant";
  auto matmul = dyn_cast<kernel::MatMulOp>(op);
  if (!matmul)
    return success();
  int64_t rank = matmul.getWeight().getType().getRank();
  if (rank == 1 || (rank > 2 && matmul.getInput().getType().getRank() == 1))
    return kernel::refuse(&op) << "no kernel multiplies by a vector, or a "
                                  "vector by a batch of matrices";
  return success();
}

LogicalResult cuda::schedule(func::FuncOp model, const TileChooser &tiles,
                             const ConvertToGPUPassOptions &options) {
  for (Operation &op : model.front())
    if (failed(checkWeight(op)))
      return failure();
  Layouts layouts(model.front(), options.float16);
  if (failed(checkSizes(model.front(), layouts)))
    return failure();
  return Scheduler(model, layouts, tiles, options).run();
}
