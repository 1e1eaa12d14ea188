// Propagating packed axes between readers and writers.

#include "Codegen/Attention/Attention.h"
#include "Codegen/View.h"
#include "Layouts.h"
#include "SchedulePass.h"

namespace qfuse::cuda {
#define GEN_PASS_DEF_ASSIGNLAYOUTSPASS
#include "qfuse/Kernel/Schedule/Passes.h.inc"
} // namespace qfuse::cuda

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;

namespace {
class Layouts {
public:
  Layouts(Block &body, Precisions precisions);
  /// Leaves the layouts of `values` on their owner, unless all are row-major.
  void annotate(Operation *owner, ValueRange values) const;

private:
  void flowForwards(Operation *op);
  void flowBackwards(Operation *op);

  Precisions precisions;
  /// The axes that readers want packed, and those that suit writers.
  DenseMap<Value, std::optional<unsigned>> wanted, written;
};
} // namespace

static std::optional<unsigned> getOwnAxis(Operation *op) {
  auto kernel = dyn_cast<kernel::KernelOpInterface>(op);
  return kernel ? getChannelAxis(kernel) : std::nullopt;
}

Layouts::Layouts(Block &body, Precisions precisions) : precisions(precisions) {
  for (Operation &op : body.without_terminator())
    flowForwards(&op);
  for (Operation &op : llvm::reverse(body.without_terminator()))
    flowBackwards(&op);
}

void Layouts::annotate(Operation *owner, ValueRange values) const {
  SmallVector<Attribute> layouts;
  bool isAnyPacked = false;
  for (Value value : values) {
    std::optional<unsigned> asked = wanted.lookup(value),
                            packed = asked ? asked : written.lookup(value);
    layouts.push_back(kernel::LayoutAttr::get(owner->getContext(), packed,
                                              asked.has_value()));
    isAnyPacked |= packed.has_value();
  }
  if (isAnyPacked)
    owner->setAttr(layoutsAttrName,
                   ArrayAttr::get(owner->getContext(), layouts));
}

void Layouts::flowForwards(Operation *op) {
  std::optional<unsigned> packed = getOwnAxis(op);
  Extents shape = getExtents(op->getResult(0).getType());
  for (Value operand : op->getOperands()) {
    std::optional<unsigned> own = written.lookup(operand);
    Extents from = getExtents(operand.getType());
    if (packed || !own)
      continue;
    if (isa<ReshapeOp>(op))
      packed = findReshapedAxis(from, *own, shape);
    else if (auto transpose = dyn_cast<TransposeOp>(op))
      packed = llvm::find(transpose.getPermutation(), *own) -
               transpose.getPermutation().begin();
    else if (from.size() == shape.size())
      packed = own;
  }
  // One element would be padded to a word, for nothing.
  if (packed && shape[*packed] == 1)
    packed.reset();
  for (Value result : op->getResults())
    written[result] = packed;
}

void Layouts::flowBackwards(Operation *op) {
  // It reads single elements, from any layout.
  if (isa<kernel::GenericOp>(op))
    return;
  auto prefer = [&](Value value, std::optional<unsigned> packed) {
    if (std::optional<unsigned> &current = wanted[value]; !current)
      current = packed;
  };
  std::optional<unsigned> packed = getOwnAxis(op);
  for (Value result : op->getResults())
    if (!packed)
      packed = wanted.lookup(result);
  if (!packed)
    return;

  Extents shape = getExtents(op->getResult(0).getType());
  ValueRange operands = op->getOperands();
  if (auto matmul = dyn_cast<kernel::MatMulOp>(op)) {
    // Outside attention, its weight may have any layout.
    if (auto attention = Attention::find(op, precisions))
      prefer(matmul.getWeight(), attention->getChannelAxis(matmul));
    prefer(matmul.getInput(), matmul.getInput().getType().getRank() - 1);
    operands = matmul.getExtraInputs();
  }
  for (Value operand : operands) {
    Extents from = getExtents(operand.getType());
    if (isa<ReshapeOp>(op))
      prefer(operand, findReshapedAxis(shape, *packed, from));
    else if (auto transpose = dyn_cast<TransposeOp>(op))
      prefer(operand, transpose.getPermutation()[*packed]);
    else if (from.size() == shape.size())
      prefer(operand, packed);
  }
}

namespace {
struct AssignLayouts final
    : SchedulePass<cuda::impl::AssignLayoutsPassBase<AssignLayouts>> {
  using SchedulePass::SchedulePass;

  LogicalResult runOn(func::FuncOp function) override {
    if (failed(checkKernels(function)))
      return failure();
    Layouts layouts(function.front(), {float16, float8});
    layouts.annotate(function, function.getArguments());
    for (Operation &op : function.front())
      layouts.annotate(&op, op.getResults());
    return success();
  }
};
} // namespace
