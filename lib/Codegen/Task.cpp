// Reading the body of a task, and handing it to its family's emitter.

#include "Task.h"

#include "Attention/Attention.h"
#include "Attention/AttentionKernel.h"
#include "Cost.h"
#include "Families.h"
#include "Gemm/BLoader.h"
#include "Layers.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;
using kernel::KernelOpInterface;

View cuda::getView(Value input) {
  auto argument = cast<BlockArgument>(input);
  auto task = cast<kernel::TaskOp>(argument.getOwner()->getParentOp());
  unsigned index = argument.getArgNumber();
  return View::get(task.getInputs()[index],
                   cast<kernel::ViewAttr>(task.getInputViews()[index]));
}

Operands cuda::getOperands(Operation *op, unsigned axis) {
  Operands operands{.axis = axis};
  auto kernel = dyn_cast_if_present<KernelOpInterface>(op);
  if (!kernel)
    return operands;
  operands.epilogue = &kernel.getEpilogue().front();
  for (Value extra : kernel.getExtraInputs()) {
    auto constant = extra.getDefiningOp<ConstantOp>();
    if (!constant) {
      operands.extras.push_back(getView(extra));
      continue;
    }
    std::vector<int32_t> words(constant.getType().getNumElements());
    SmallVector<char> scratch;
    std::memcpy(words.data(), constant.getBytes(scratch).data(),
                4 * words.size());
    operands.columnExtras.emplace_back(operands.extras.size(),
                                       std::move(words));
    operands.extras.push_back(
        View::layOut(extra.getType(), std::nullopt)
            .broadcast(getExtents(op->getResult(0).getType())));
  }
  return operands;
}

Task::Task(kernel::TaskOp op, const Architecture &architecture)
    : op(op), architecture(architecture),
      kernel(op.getBody()->getTerminator()->getOperand(0).getDefiningOp()),
      operands(getOperands(kernel, op.getAxis())) {
  if (!kernel)
    operands.extras = {getView(op.getBody()->getArgument(0))};
  for (auto [buffer, view, tensor] : llvm::zip_equal(
           op.getOutputs(), op.getOutputViews().getAsRange<kernel::ViewAttr>(),
           op.getBody()->getTerminator()->getOperands()))
    operands.outputs.push_back(
        {View::get(buffer, view),
         kernel ? cast<OpResult>(tensor).getResultNumber() : 0});
}

Task::Size Task::getSize() const {
  // The size does not depend on where the workspace is.
  Emitter scratch(op.getLoc());
  SmallVector<View> workspace(operands.outputs.front().getRank(),
                              operands.outputs.front());
  int64_t blocks = emit(scratch, workspace);
  return {blocks, scratch.threads};
}

double Task::countBytes() const {
  double bytes = 0;
  // A lookup reads no more of its table than an element for each instruction.
  double most = isa_and_present<kernel::GatherOp, kernel::GenericOp>(kernel)
                    ? countInstructions(kernel) *
                          cuda::countBytes(operands.outputs.front())
                    : INFINITY;
  for (Value input : op.getBody()->getArguments())
    bytes += std::min(cuda::countBytes(getView(input)), most);
  for (const View &output : operands.outputs)
    bytes += cuda::countBytes(output);
  return bytes;
}

namespace {
/// The kernels without tiles, in which a thread has one run of the outputs.
class SweepTask final : public Task {
public:
  SweepTask(kernel::TaskOp op, const Architecture &architecture,
            WindowAxes windowAxes)
      : Task(op, architecture), windowAxes(windowAxes) {}

  LaunchKind getKind() const override {
    if (!kernel)
      return {"copy"};
    return {TypeSwitch<Operation *, StringRef>(kernel)
                .Case([](kernel::SumPoolOp) { return "avg_pool"; })
                .Case([](kernel::NormalizeOp) { return "norm"; })
                .Case([](kernel::MapOp) { return "elementwise"; })
                .Default(kernel->getName().stripDialect())
                .str()};
  }

  double estimate() const override {
    double elements = operands.getRows() * operands.getColumns();
    double instructions =
        countInstructions(kernel) + windowAxes[0].taps * windowAxes[1].taps;
    return estimateSweep(countBytes(), elements * instructions, architecture);
  }

  SmallVector<View> createWorkspace(Program &program) const override {
    SmallVector<View> tables;
    if (auto gather = dyn_cast_if_present<kernel::GatherOp>(kernel))
      for (auto indices : gather.getIndices().getAsRange<DenseI64ArrayAttr>())
        if (!indices.empty())
          tables.push_back(program.addConstant<int32_t>(
              llvm::to_vector_of<int32_t>(indices.asArrayRef())));
    return tables;
  }

  int64_t emit(Emitter &emitter, ArrayRef<View> workspace) const override {
    if (!kernel || isa<kernel::MapOp>(kernel))
      return emitMap(emitter, operands);
    if (auto generic = dyn_cast<kernel::GenericOp>(kernel))
      return emitGeneric(emitter, operands,
                         llvm::map_to_vector<2>(generic.getInputs(), getView),
                         generic);
    View input = getView(kernel->getOperand(0));
    if (auto norm = dyn_cast<kernel::NormalizeOp>(kernel))
      return emitNorm(emitter, operands, input, norm.getNorm());
    if (auto gather = dyn_cast<kernel::GatherOp>(kernel))
      return emitGather(emitter, operands, input, gather, workspace);
    if (auto pad = dyn_cast<PadOp>(kernel))
      return emitPad(emitter, operands, input, pad);
    return emitPool(emitter, operands, input, windowAxes,
                    isa<kernel::MaxPoolOp>(kernel) ? Reduction::Max
                                                   : Reduction::Sum);
  }

private:
  /// Of a pool.
  WindowAxes windowAxes;
};

class AttentionTask final : public Task {
public:
  AttentionTask(kernel::TaskOp op, const Architecture &architecture,
                kernel::MatMulOp scores, kernel::NormalizeOp softmax)
      : Task(op, architecture), scores(scores),
        inputs{getView(scores.getInput()),
               getView(scores.getWeight()),
               getView(kernel->getOperand(1)),
               getOperands(scores, operands.axis),
               Grid::of(scores.getResult(0)),
               Grid::of(softmax.getResult(0)),
               softmax.getNorm().getKind() == NormKind::SafeSoftmax,
               kernel::getFloat8Type(kernel, 0),
               Attention::getFloat8Scale(softmax).value_or(1)} {}

  LaunchKind getKind() const override {
    return {.family = "attention", .onTensorCores = true};
  }

  double estimate() const override {
    // Quantized probabilities take two passes over the keys.
    constexpr double softmaxInstructions = 6, queriesPerBlock = 64;
    double passes = inputs.roundsProbabilities() ? 2 : 1;
    double pairs = operands.getRows() * inputs.keys.shape.end()[-2];
    double depth =
        (passes * inputs.keys.shape.back() + inputs.values.shape.back()) *
        inputs.keys.getElementBytes();
    double instructions =
        passes * (countInstructions(scores) + softmaxInstructions) +
        depth * architecture.getIssueRate() / architecture.tensorRate;
    return estimateSweep(countBytes() + pairs * depth / queriesPerBlock,
                         pairs * instructions, architecture,
                         std::ceil(operands.getRows() / queriesPerBlock));
  }

  int64_t emit(Emitter &emitter, ArrayRef<View>) const override {
    return emitAttention(emitter, operands, inputs, architecture);
  }

private:
  Operation *scores;
  AttentionInputs inputs;
};

class GemmTask final : public Task {
public:
  GemmTask(kernel::TaskOp op, const Architecture &architecture, Gemm product)
      : Task(op, architecture), gemm(std::move(product)) {
    operands.isSumSmall = gemm.hasSmallSums;
  }

  LogicalResult chooseTile(const TileChooser &chooser) {
    std::optional<Tile> chosen =
        chooser.choose(gemm, operands, op.getTile().value_or(""));
    if (!chosen)
      return op.emitError("no tile has room for the kernels that it computes");
    tile = *chosen;
    return success();
  }

  LaunchKind getKind() const override {
    return {gemm.pool ? "conv" : kernel->getName().stripDialect().str(),
            tile.getName(), describeProblem(gemm, operands),
            gemm.usesTensorCores()};
  }

  Size getSize() const override {
    return {Tiling(gemm, operands, tile).blocks, tile.getThreads()};
  }

  double estimate() const override {
    return withDram(estimateCost(tile, gemm, operands, architecture),
                    countBytes(), gemm.countWeightBytes(), architecture);
  }

  SmallVector<View> createWorkspace(Program &program) const override {
    if (gemm.factor)
      return {};
    SmallVector<View> views{
        program.addBytes(BLoader::pack(gemm, operands, tile))};
    if (gemm.prologue)
      if (std::vector<char> own = gemm.prologue->pack(tile); !own.empty())
        views.push_back(program.addBytes(own));
    if (tile.splits > 1) {
      int64_t blocks = getSize().blocks;
      views.push_back(
          program.allocateBytes(blocks * tile.rows * tile.columns * 4));
      views.push_back(program.addConstant<int32_t>(
          std::vector<int32_t>(blocks / tile.splits), /*isState=*/true));
    }
    return views;
  }

  int64_t emit(Emitter &emitter, ArrayRef<View> workspace) const override {
    return emitGemm(emitter, operands, gemm, tile, architecture, workspace);
  }

private:
  Gemm gemm;
  Tile tile{};
};

class FusedTask final : public Task {
public:
  FusedTask(kernel::TaskOp op, const Architecture &architecture)
      : Task(op, architecture) {}

  LogicalResult read(const LayerReader &reader) {
    auto found = reader.readFused(kernel, operands);
    if (failed(found))
      return failure();
    fused = std::move(*found);
    if (!fused)
      return op.emitError("its kernel cannot compute the ones before it");
    return success();
  }

  LaunchKind getKind() const override {
    return {.family = "conv", .onTensorCores = true};
  }
  Size getSize() const override {
    return {fused->countBlocks(), fused->countThreads()};
  }
  double estimate() const override {
    return withDram(fused->estimate(), countBytes(), 0, architecture);
  }
  SmallVector<View> createWorkspace(Program &program) const override {
    return {program.addBytes(fused->pack())};
  }
  int64_t emit(Emitter &emitter, ArrayRef<View> workspace) const override {
    fused->emit(emitter, workspace.front());
    return fused->countBlocks();
  }

private:
  std::unique_ptr<FusedKernel> fused;
};
} // namespace

static View getOperandView(Value value, unsigned) { return getView(value); }

static FailureOr<Gemm> readGemm(kernel::TaskOp task, Operation *layer,
                                const LayerReader &reader) {
  Value input = layer->getOperand(0);
  if (auto conv = dyn_cast<kernel::ConvTransposeOp>(layer))
    return Gemm::get(conv, getView(input),
                     task.getPhase().value_or(ArrayRef<int64_t>()));
  if (auto matmul = dyn_cast<kernel::MatMulOp>(layer);
      matmul && !matmul.getWeight().getDefiningOp())
    return Gemm::get(matmul, getView(input), getView(matmul.getWeight()));
  unsigned inner =
      llvm::range_size(task.getBody()->getOps<KernelOpInterface>()) - 1;
  FailureOr<Gemm> gemm = reader.read(layer, inner);
  if (succeeded(gemm) && inner > 0 && !gemm->computesRows())
    return task.emitError("its kernel cannot compute the ones before it");
  return gemm;
}

std::unique_ptr<Task> Task::read(kernel::TaskOp op,
                                 const TileChooser &chooser) {
  Operation *last =
      op.getBody()->getTerminator()->getOperand(0).getDefiningOp();
  bool followsConv = last && last->getNumOperands() > 0 &&
                     last->getOperand(0).getDefiningOp<kernel::ConvOp>();
  if (!followsConv && !isa_and_present<kernel::ConvOp, kernel::ConvTransposeOp,
                                       kernel::MatMulOp>(last)) {
    FailureOr<WindowAxes> windowAxes = WindowAxes();
    if (isa_and_present<kernel::MaxPoolOp, kernel::SumPoolOp>(last))
      windowAxes = getWindowAxes(last, getView(last->getOperand(0)),
                                 last->getAttrOfType<WindowAttr>("window"));
    return failed(windowAxes) ? nullptr
                              : std::make_unique<SweepTask>(
                                    op, chooser.architecture, *windowAxes);
  }
  if (auto softmax = last->getOperand(0).getDefiningOp<kernel::NormalizeOp>())
    if (auto scores = softmax.getInput().getDefiningOp<kernel::MatMulOp>())
      return std::make_unique<AttentionTask>(op, chooser.architecture, scores,
                                             softmax);
  LayerReader reader{getOperandView, getOperands, chooser.architecture};
  if (followsConv && endsFusedKernel(last)) {
    auto task = std::make_unique<FusedTask>(op, chooser.architecture);
    return succeeded(task->read(reader)) ? std::move(task) : nullptr;
  }
  FailureOr<Gemm> gemm = readGemm(op, last, reader);
  if (failed(gemm))
    return nullptr;
  auto task =
      std::make_unique<GemmTask>(op, chooser.architecture, std::move(*gemm));
  return succeeded(task->chooseTile(chooser)) ? std::move(task) : nullptr;
}
