// Rewrites the kernels and moves of each block op by op. A tensor stays
// channels last from one convolution to the next.

#include "Boundaries.h"
#include "Kernel/Transforms/Utilities.h"
#include "TensorBuilder.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Conversion/Kernels/Passes.h"
#include "qfuse/Conversion/Linalg/Passes.h"
#include "qfuse/Dialect/Constants.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

namespace qfuse {
#define GEN_PASS_DEF_CONVERTTOLINALGPASS
#include "qfuse/Conversion/Linalg/Passes.h.inc"
} // namespace qfuse

using namespace mlir;
using namespace qfuse;
using Shape = TensorBuilder::Shape;
using Values = TensorBuilder::Values;

static bool isLowered(Operation *op) {
  return isa_and_present<QFuseDialect, kernel::QKernelDialect>(
      op->getDialect());
}

static Value lowerConstant(TensorBuilder &builder, ConstantOp op) {
  ShapedType type = getStoredType(op.getType());
  SmallVector<char> scratch;
  DenseElementsAttr elements;
  if (type.getElementType().isInteger(1))
    elements = DenseElementsAttr::get(
        type, ArrayRef(llvm::map_to_vector(
                  op.getBytes(scratch), [](char byte) { return byte != 0; })));
  else if (Grid::of(op) && !type.getElementType().isInteger(8))
    elements = DenseElementsAttr::get(type, ArrayRef(*readCodes(op)));
  else
    elements = DenseElementsAttr::getFromRawBuffer(type, op.getBytes(scratch));
  return arith::ConstantOp::create(builder, elements);
}

static Values lowerGeneric(TensorBuilder &builder, kernel::GenericOp op,
                           ValueRange operands) {
  Type stored = getStoredType(op.getType()).getElementType();
  return builder.map(
      op.getType().getShape(), stored, ValueRange(), [&](ValueRange) {
        IRMapping scalars;
        scalars.map(op.getTensors(), operands);
        for (auto [axis, argument] : llvm::enumerate(op.getIndices()))
          scalars.map(argument, arith::IndexCastOp::create(
                                    builder, builder.getI32Type(),
                                    linalg::IndexOp::create(builder, axis))
                                    .getResult());
        return lowerBody(builder, *op.getBody(), scalars, stored);
      });
}

/// A pad that repeats elements.
static Value lowerRepeatingPad(TensorBuilder &builder, PadOp op, Value input) {
  Shape from = TensorBuilder::getShape(input), to = TensorBuilder::getShape(op);
  ArrayRef<int64_t> before = op.getPads().take_front(from.size());
  SmallVector<Shape> indices(from.size());
  for (auto [list, extent, size, shift] :
       llvm::zip_equal(indices, from, to, before))
    for (int64_t index = -shift; size != extent && index < size - shift;
         ++index) {
      int64_t period = std::max<int64_t>(2 * (extent - 1), 1),
              phase = llvm::mod(index, period);
      list.push_back(op.getMode() == PadMode::Wrap ? llvm::mod(index, extent)
                     : op.getMode() == PadMode::Reflect
                         ? std::min(phase, period - phase)
                         : std::clamp<int64_t>(index, 0, extent - 1));
    }
  return builder.gather(input, indices);
}

namespace {
class BlockLowering {
public:
  explicit BlockLowering(Block &block)
      : block(block), builder(block.getParentOp()->getLoc(),
                              block.getParentOp()->getContext()) {}

  void run();

private:
  /// `value` with its axes in their own order, or with the channels last. Each
  /// is made once, before the op that first needs it.
  Value get(Value value, bool channelsLast = false);
  bool isChannelsLast(Value value) const {
    return tensors[true].contains(value);
  }
  void set(ValueRange results, ValueRange lowered, bool channelsLast = false);

  void lower(Operation *op);
  void lowerKernel(kernel::KernelOpInterface op);
  void lowerPad(PadOp op);
  void lowerSplit(SplitOp op);
  void lowerConcat(ConcatOp op);
  /// Has the ops of other blocks and dialects read the lowered results of `op`.
  void handOver(Operation *op);

  Block &block;
  TensorBuilder builder;
  std::array<DenseMap<Value, Value>, 2> tensors;
};
} // namespace

/// The order in which a lowered tensor has the axes of `value`.
static Shape getOrder(Value value, bool channelsLast) {
  int64_t rank = cast<ShapedType>(value.getType()).getRank();
  return channelsLast ? getChannelsLastOrder(rank)
                      : llvm::to_vector(llvm::seq(rank));
}

Value BlockLowering::get(Value value, bool channelsLast) {
  if (Value known = tensors[channelsLast].lookup(value))
    return known;
  auto constant = value.getDefiningOp<ConstantOp>();
  Value tensor;
  if (channelsLast || isChannelsLast(value)) {
    Value other = get(value, !channelsLast);
    Shape order = getOrder(value, true);
    llvm::SaveAndRestore batched(builder.batched, other);
    tensor = builder.transpose(
        other, channelsLast ? order : invertPermutationVector(order));
  } else {
    tensor = constant ? lowerConstant(builder, constant)
                      : castTo(builder, value, getStoredType(value.getType()));
  }
  return tensors[channelsLast][value] = tensor;
}

void BlockLowering::set(ValueRange results, ValueRange lowered,
                        bool channelsLast) {
  for (auto [result, tensor] : llvm::zip_equal(results, lowered))
    tensors[channelsLast][result] = tensor;
}

void BlockLowering::lowerKernel(kernel::KernelOpInterface op) {
  Value reduced = op.getReduced(), reduction;
  bool isNamed = reduced && hasNamedForm(op);
  bool channelsLast = reduced
                          ? isNamed && !isa<kernel::MatMulOp>(op)
                          : llvm::any_of(op.getExtraInputs(), [&](Value extra) {
                              return isChannelsLast(extra) &&
                                     TensorBuilder::getShape(extra).size() ==
                                         op.getShape().size();
                            });
  ValueRange factors = op->getOperands().drop_back(op.getExtraInputs().size());
  if (isNamed)
    reduction = buildNamedReduction(builder, op, get(reduced, channelsLast),
                                    get(factors.back(), factors.size() == 1));
  else if (reduced)
    reduction = buildReduction(builder, op,
                               llvm::map_to_vector(factors, [&](Value factor) {
                                 return get(factor);
                               }));

  Shape order = getOrder(op->getResult(0), channelsLast);
  TensorBuilder::Indices loops = builder.getLoops(order.size());
  SmallVector<TensorBuilder::Access> inputs;
  SmallVector<Type> originals;
  if (reduced) {
    inputs.push_back({reduction, loops});
    originals.push_back(reduced.getType());
  }
  // The loops of the results' axes, in the axes' own order.
  loops = applyPermutation(loops, invertPermutationVector(order));
  for (Value extra : op.getExtraInputs()) {
    bool isLast = isChannelsLast(extra);
    inputs.push_back({get(extra, isLast),
                      applyPermutation(builder.broadcast(extra, loops).indices,
                                       getOrder(extra, isLast))});
    originals.push_back(extra.getType());
  }
  auto stored = llvm::map_to_vector(op->getResultTypes(), [](Type type) {
    return getStoredType(type).getElementType();
  });
  auto body = [&](ValueRange elements) {
    Block &epilogue = op.getEpilogue().front();
    IRMapping scalars;
    for (auto [argument, element, original] :
         llvm::zip_equal(epilogue.getArguments(), elements, originals))
      scalars.map(argument, builder.widen(element, original));
    return lowerBody(builder, epilogue, scalars, stored);
  };
  set(op->getResults(),
      builder.map(applyPermutation(op.getShape(), order), stored,
                  ArrayRef(inputs), body),
      channelsLast);
}

void BlockLowering::lowerPad(PadOp op) {
  if (op.getMode() != PadMode::Constant)
    return set(op.getResult(),
               lowerRepeatingPad(builder, op, get(op.getInput())));
  bool channelsLast = isChannelsLast(op.getInput());
  Shape order = getOrder(op, channelsLast);
  Value input = get(op.getInput(), channelsLast);
  float real = op.getValue().convertToFloat();
  Grid grid = Grid::of(op);
  set(op.getResult(),
      builder.pad(
          input, applyPermutation(op.getPads().take_front(order.size()), order),
          applyPermutation(op.getPads().drop_front(order.size()), order),
          builder.getScalar(getElementTypeOrSelf(input),
                            grid ? grid.getChannel().quantize(real) : real)),
      channelsLast);
}

void BlockLowering::lowerSplit(SplitOp op) {
  bool channelsLast = isChannelsLast(op.getInput());
  Value input = get(op.getInput(), channelsLast);
  int64_t axis = invertPermutationVector(
              getOrder(op.getInput(), channelsLast))[op.getAxis()],
          begin = 0;
  SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(builder, op.getLoc(),
                                                          input),
                            offsets(sizes.size(), builder.getIndexAttr(0)),
                            steps(sizes.size(), builder.getIndexAttr(1));
  for (auto [part, size] : llvm::zip_equal(op.getOutputs(), op.getSizes())) {
    offsets[axis] = builder.getIndexAttr(std::exchange(begin, begin + size));
    sizes[axis] = builder.getIndexAttr(size);
    set(part,
        tensor::ExtractSliceOp::create(builder, input, offsets, sizes, steps)
            .getResult(),
        channelsLast);
  }
}

void BlockLowering::lowerConcat(ConcatOp op) {
  bool channelsLast = llvm::any_of(
      op.getInputs(), [&](Value input) { return isChannelsLast(input); });
  auto inputs = llvm::map_to_vector(
      op.getInputs(), [&](Value input) { return get(input, channelsLast); });
  int64_t axis =
      invertPermutationVector(getOrder(op, channelsLast))[op.getAxis()];
  set(op.getResult(),
      tensor::ConcatOp::create(builder, axis, inputs).getResult(),
      channelsLast);
}

void BlockLowering::lower(Operation *op) {
  Value result = op->getResult(0);
  builder.batched = {};
  for (Value operand : op->getOperands())
    if (!builder.batched &&
        !cast<ShapedType>(operand.getType()).hasStaticShape())
      builder.batched = get(operand, isChannelsLast(operand));
  TypeSwitch<Operation *>(op)
      .Case([&](kernel::KernelOpInterface own) { lowerKernel(own); })
      .Case([&](kernel::GenericOp own) {
        set(result,
            lowerGeneric(builder, own,
                         llvm::map_to_vector(own.getInputs(), [&](Value input) {
                           return get(input);
                         })));
      })
      .Case([&](PadOp own) { lowerPad(own); })
      .Case([&](SplitOp own) { lowerSplit(own); })
      .Case([&](ConcatOp own) { lowerConcat(own); })
      .Case([&](TransposeOp own) {
        // A transpose to the channels last, or back, costs nothing.
        bool isLast = isChannelsLast(own.getInput());
        Value input = get(own.getInput(), isLast);
        Shape order =
            applyPermutation(invertPermutationVector(getOrder(own, isLast)),
                             own.getPermutation());
        if (order.size() > 2 &&
            llvm::is_sorted(applyPermutation(order, getOrder(own, true))))
          set(result, input, /*channelsLast=*/true);
        else
          set(result, builder.transpose(input, order));
      })
      .Case([&](kernel::GatherOp own) {
        bool isLast = isChannelsLast(own.getInput());
        auto lists =
            llvm::map_to_vector(getOrder(own, isLast), [&](int64_t axis) {
              return Shape(own.getIndicesAlong(axis));
            });
        set(result, builder.gather(get(own.getInput(), isLast), lists), isLast);
      })
      .Case([&](ReinterpretOp own) {
        bool isLast = isChannelsLast(own.getInput());
        set(result, get(own.getInput(), isLast), isLast);
      })
      .Case([&](ReshapeOp own) {
        set(result,
            builder.reshape(get(own.getInput()), own.getType().getShape()));
      });
}

void BlockLowering::handOver(Operation *op) {
  auto isForeign = [&](OpOperand &use) {
    return use.getOwner()->getBlock() != &block || !isLowered(use.getOwner());
  };
  for (Value result : op->getResults())
    if (llvm::any_of(result.getUses(), isForeign))
      result.replaceUsesWithIf(castTo(builder, get(result), result.getType()),
                               isForeign);
}

void BlockLowering::run() {
  auto ops = llvm::filter_to_vector(llvm::make_pointer_range(block), isLowered);
  for (Operation *op : ops) {
    builder.setLoc(op->getLoc());
    builder.setInsertionPoint(op);
    lower(op);
    handOver(op);
  }
  for (Operation *op : llvm::reverse(ops))
    op->erase();
}

static void lowerInside(Operation *parent) {
  for (Region &region : parent->getRegions())
    for (Block &block : region) {
      BlockLowering(block).run();
      for (Operation &op : block)
        lowerInside(&op);
    }
}

namespace {
struct ConvertToLinalg final
    : qfuse::impl::ConvertToLinalgPassBase<ConvertToLinalg> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(convertToKernels(module, Coverage::Partial)))
      return signalPassFailure();
    lowerInside(module);
    convertSignatures(module);
    module.walk([](Block *block) { kernel::eraseDeadOps(*block); });
    module.walk([](Operation *op) {
      op->removeDiscardableAttr(QFuseDialect::ledgerAttrName);
    });
  }
};
} // namespace
