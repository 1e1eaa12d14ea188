// Decides which kernels their reader computes.

#include "Codegen/Gemm/Patch.h"
#include "Codegen/Layers.h"
#include "Destinations.h"
#include "LaunchEstimate.h"
#include "PooledSums.h"
#include "SchedulePass.h"
#include "mlir/IR/TypeUtilities.h"

namespace qfuse::cuda {
#define GEN_PASS_DEF_FUSEBLOCKSPASS
#include "qfuse/Kernel/Schedule/Passes.h.inc"
} // namespace qfuse::cuda

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;

/// The kernel whose one result only `op` reads, as its first operand.
static Operation *getPrivateProducer(Operation *op) {
  Operation *producer =
      op->getNumOperands() > 0 ? op->getOperand(0).getDefiningOp() : nullptr;
  return isa_and_present<kernel::KernelOpInterface>(producer) &&
                 producer->getNumResults() == 1 && producer->hasOneUse()
             ? producer
             : nullptr;
}

/// Whether `op` multiplies codes by constant weights.
static bool readsCodes(Operation *op) {
  return isa_and_present<kernel::ConvOp, kernel::MatMulOp>(op) &&
         Grid::of(op->getOperand(0)) && hasPackedWeight(op);
}

/// Whether they also fill a chunk.
static bool readsChunks(Operation *op) {
  if (!readsCodes(op))
    return false;
  Extents shape = getExtents(op->getOperand(0).getType());
  return (isa<kernel::ConvOp>(op) ? shape[1] : shape.back()) >= chunkBytes;
}

/// Whether each row of the product `op` is one row of its codes.
static bool isPointwise(Operation *op) {
  auto conv = dyn_cast_if_present<kernel::ConvOp>(op);
  if (!conv || !readsCodes(op))
    return readsCodes(op);
  WindowAttr window = conv.getWindow();
  return conv.getGroups() == 1 &&
         llvm::all_of(llvm::seq(window.getRank()),
                      [&](unsigned axis) {
                        return window.getSpan(axis) == 1 &&
                               window.getStride(axis) == 1;
                      }) &&
         conv.getInput().getType().getShape().drop_front(2) ==
             cast<kernel::KernelOpInterface>(op).getShape().drop_front(2) &&
         llvm::all_of(window.getPads(), [](int64_t pad) { return pad == 0; });
}

/// Whether a kernel stores `value`, and so can give it the layout that is
/// wanted.
static bool isStored(Value value) {
  Operation *op = value.getDefiningOp();
  if (isa_and_present<ReinterpretOp, ReshapeOp, SplitOp, TransposeOp>(op))
    return isStored(op->getOperand(0));
  return op != nullptr;
}

/// Whether `op` is a map or a norm that can make the rows of `layer`.
static bool makesRows(Operation *op, Operation *layer) {
  auto isPlain = [](Value input) {
    Type element = getElementTypeOrSelf(input);
    return isStored(input) && !element.isInteger(64) && !element.isInteger(16);
  };
  auto norm = dyn_cast<kernel::NormalizeOp>(op);
  return op->getNumOperands() > 0 && op->getNumOperands() <= 4 &&
         llvm::all_of(op->getOperands(), isPlain) &&
         (norm ? !norm.getNorm().isSoftmax() &&
                     norm.getNorm().getFirst() == getInnerAxis(layer)
               : isa<kernel::MapOp>(op));
}

/// The map that the first layer `op` computes, whatever the cost model says.
static Operation *getPatchProducer(Operation *op) {
  auto conv = dyn_cast_if_present<kernel::ConvOp>(op);
  Operation *map =
      conv && Patch::accepts(conv) ? getPrivateProducer(conv) : nullptr;
  return map && map->getNumOperands() > 0 ? map : nullptr;
}

/// The 1x1 convolution that the depthwise convolution `op` could compute.
static Operation *getExpansion(Operation *op) {
  Operation *expansion =
      isDepthwise(op) && readsChunks(op) ? getPrivateProducer(op) : nullptr;
  return isa_and_present<kernel::ConvOp>(expansion) && isPointwise(expansion) &&
                 readsChunks(expansion)
             ? expansion
             : nullptr;
}

/// Whether `op` adds up the codes of each image, and nothing else.
static bool isGlobalPool(Operation *op) {
  auto pool = dyn_cast<kernel::SumPoolOp>(op);
  if (!pool || !Grid::of(pool.getInput()))
    return false;
  WindowAttr window = pool.getWindow();
  return llvm::all_of(llvm::seq(window.getRank()), [&](unsigned axis) {
    int64_t extent = pool.getInput().getType().getDimSize(2 + axis);
    return window.getKernel()[axis] == extent &&
           window.getSpan(axis) == extent &&
           window.getCount(axis, extent) == 1 &&
           window.getPadding(axis, extent).first == 0;
  });
}

/// The kernels that `op` could compute, from the nearest on.
static SmallVector<Operation *, 2> findCandidates(Operation *op) {
  Operation *producer = getPrivateProducer(op);
  if (auto pool = dyn_cast<kernel::MaxPoolOp>(op)) {
    auto conv = dyn_cast_if_present<kernel::ConvOp>(producer);
    if (getPatchProducer(conv) && Patch::accepts(conv, pool) &&
        hasRisingEpilogue(conv))
      return {conv};
  }
  if (getExpansion(op) ||
      (isGlobalPool(op) && isa_and_present<kernel::ConvOp>(producer) &&
       readsChunks(producer)))
    return {producer};
  if (!producer || !isPointwise(op))
    return {};
  if (readsChunks(op) && makesRows(producer, op))
    return {producer};
  if (producer->getName() != op->getName() || !readsChunks(producer))
    return {};
  if (Operation *expansion = getExpansion(producer))
    return {producer, expansion};
  if (isDepthwise(producer))
    return {producer};
  // A block of any other layer has all its channels.
  constexpr int64_t maxChannels = 256;
  if (getExtents(op->getOperand(0).getType())[getInnerAxis(op)] > maxChannels)
    return {};
  Operation *map = getPrivateProducer(producer);
  if (map && isPointwise(producer) && makesRows(map, producer))
    return {producer, map};
  return {producer};
}

namespace {
/// Kernels that each read the one before form a chain. This cuts each chain
/// into the launches with the lowest estimate.
class Fuser {
public:
  /// Each launch that is saved counts for `bonus` nanoseconds more.
  Fuser(const Architecture &architecture, double bonus)
      : architecture(architecture), bonus(bonus) {}

  /// Finds the best launch that ends with `op`. Its producers come first.
  LogicalResult plan(Operation *op);
  /// Forms that launch. Its readers come first.
  void fuse(Operation *op);

private:
  FailureOr<double> estimate(ArrayRef<Operation *> kernels) const;
  double getGain(Operation *op) const {
    return choices.lookup(getPrivateProducer(op)).gain;
  }

  struct Choice {
    SmallVector<Operation *, 2> inner;
    /// The nanoseconds that all fusions of the chain up to here save.
    double gain = 0;
  };

  const Architecture &architecture;
  double bonus;
  DenseMap<Operation *, Choice> choices;
  DenseMap<Operation *, double> timesAlone;
};
} // namespace

FailureOr<double> Fuser::estimate(ArrayRef<Operation *> kernels) const {
  SmallVector<Operation *> all(kernels);
  if (Operation *map = getPatchProducer(all.back()))
    all.push_back(map);
  return estimateLaunch(all, architecture);
}

LogicalResult Fuser::plan(Operation *op) {
  Choice best{.gain = getGain(op)};
  SmallVector<Operation *, 3> kernels{op};
  for (Operation *candidate : findCandidates(op)) {
    kernels.push_back(candidate);
    FailureOr<double> together = estimate(kernels);
    if (failed(together))
      return failure();
    double gain = getGain(candidate) + bonus * (kernels.size() - 1) - *together;
    for (Operation *each : kernels) {
      FailureOr<double> alone =
          timesAlone.contains(each) ? timesAlone[each] : estimate(each);
      if (failed(alone))
        return failure();
      gain += timesAlone[each] = *alone;
    }
    if (gain > best.gain)
      best = {{kernels.begin() + 1, kernels.end()}, gain};
  }
  choices[op] = best;
  return success();
}

void Fuser::fuse(Operation *op) {
  auto markInner = [](Operation *inner) {
    inner->setAttr(innerAttrName, UnitAttr::get(inner->getContext()));
  };
  if (Operation *map = getPatchProducer(op))
    markInner(map);
  if (isInner(op))
    return;
  ArrayRef<Operation *> inner = choices[op].inner;
  llvm::for_each(inner, markInner);
  if (auto pool = dyn_cast<kernel::MaxPoolOp>(op); pool && !inner.empty())
    poolSums(cast<kernel::ConvOp>(inner.front()), pool);
}

namespace {
struct FuseBlocks final
    : SchedulePass<cuda::impl::FuseBlocksPassBase<FuseBlocks>> {
  using SchedulePass::SchedulePass;

  LogicalResult runOn(func::FuncOp function) override {
    FailureOr<Architecture> architecture =
        Architecture::find(arch, function.getLoc());
    if (failed(architecture) || failed(checkKernels(function)))
      return failure();
    Fuser fuser(*architecture, always ? 1e9 : 0);
    for (Operation &op : function.front())
      if (failed(fuser.plan(&op)))
        return failure();
    for (Operation &op : llvm::reverse(function.front()))
      fuser.fuse(&op);
    return success();
  }
};
} // namespace
