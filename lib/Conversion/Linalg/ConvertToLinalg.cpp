// Rewrites a function in integer form op by op.

#include "TensorBuilder.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Conversion/Kernels/Passes.h"
#include "qfuse/Conversion/Linalg/Passes.h"
#include "qfuse/Dialect/Constants.h"
#include "llvm/ADT/TypeSwitch.h"

namespace qfuse {
#define GEN_PASS_DEF_CONVERTTOLINALGPASS
#include "qfuse/Conversion/Linalg/Passes.h.inc"
} // namespace qfuse

using namespace mlir;
using namespace qfuse;
using Shape = TensorBuilder::Shape;
using Values = TensorBuilder::Values;

/// Integers are signless, and booleans are bytes. Only weights have codes of
/// another width than 8.
static ShapedType convertType(Type type) {
  auto tensor = cast<ShapedType>(type);
  if (isa<FloatType>(tensor.getElementType()))
    return tensor;
  unsigned bits = kernel::getStorage(type).bits;
  return tensor.clone(IntegerType::get(
      type.getContext(), Grid::of(type) && bits != 8 ? 32 : bits));
}

static Value lowerConstant(TensorBuilder &builder, ConstantOp op) {
  ShapedType type = convertType(op.getType());
  SmallVector<char> scratch;
  DenseElementsAttr elements =
      Grid::of(op) && !type.getElementType().isInteger(8)
          ? DenseElementsAttr::get(type, ArrayRef(*readCodes(op)))
          : DenseElementsAttr::getFromRawBuffer(type, op.getBytes(scratch));
  return arith::ConstantOp::create(builder, elements);
}

static Value lowerRound(TensorBuilder &builder, kernel::RoundOp op,
                        const IRMapping &scalars) {
  Type real = builder.getF32Type();
  Value zeroPoint = scalars.lookup(op.getZeroPoint());
  Value code = arith::AddFOp::create(
      builder,
      math::RoundEvenOp::create(builder, scalars.lookup(op.getInput())),
      arith::SIToFPOp::create(builder, real, zeroPoint));
  code = arith::MaxNumFOp::create(builder, code,
                                  builder.getScalar(real, op.getMin()));
  code = arith::MinNumFOp::create(builder, code,
                                  builder.getScalar(real, op.getMax()));
  return arith::FPToSIOp::create(builder, zeroPoint.getType(), code);
}

/// Copies the ops of a kernel's region, given its arguments in `scalars`.
static void lowerScalars(TensorBuilder &builder, Block &body,
                         IRMapping &scalars) {
  auto lookUp = [&](ValueRange values) -> Values {
    return llvm::map_to_vector(
        values, [&](Value value) { return scalars.lookup(value); });
  };
  for (Operation &op : body.without_terminator()) {
    if (auto round = dyn_cast<kernel::RoundOp>(op)) {
      scalars.map(round.getResult(), lowerRound(builder, round, scalars));
    } else if (auto read = dyn_cast<kernel::ReadOp>(op)) {
      Values index = lookUp(read.getIndices());
      for (Value &at : index)
        at = arith::IndexCastOp::create(builder, builder.getIndexType(), at);
      Value element = tensor::ExtractOp::create(
          builder, scalars.lookup(read.getTensor()), index);
      scalars.map(read.getResult(),
                  builder.widen(element, read.getTensor().getType()));
    } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
      Values given = lookUp(loop.getOperands());
      auto own = scf::ForOp::create(builder, given[0], given[1], given[2],
                                    ArrayRef(given).drop_front(3));
      OpBuilder::InsertionGuard guard(builder);
      builder.setInsertionPointToStart(own.getBody());
      scalars.map(loop.getBody()->getArguments(),
                  own.getBody()->getArguments());
      lowerScalars(builder, *loop.getBody(), scalars);
      scf::YieldOp::create(builder, lookUp(loop.getYieldedValues()));
      scalars.map(loop.getResults(), own.getResults());
    } else {
      builder.clone(op, scalars);
    }
  }
}

/// What `body` yields, as elements of the `stored` types.
static Values lowerBody(TensorBuilder &builder, Block &body, IRMapping &scalars,
                        TypeRange stored) {
  lowerScalars(builder, body, scalars);
  Values results;
  for (auto [value, type] :
       llvm::zip_equal(body.getTerminator()->getOperands(), stored)) {
    Value &element = results.emplace_back(scalars.lookup(value));
    if (element.getType() != type && type.isF16())
      element = arith::TruncFOp::create(builder, type, element);
    else if (element.getType() != type)
      element = arith::TruncIOp::create(builder, type, element);
  }
  return results;
}

static Values lowerGeneric(TensorBuilder &builder, kernel::GenericOp op,
                           ValueRange operands) {
  Type stored = convertType(op.getType()).getElementType();
  return builder.map(op.getType().getShape(), stored, {}, [&](ValueRange) {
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

static Values lowerKernel(TensorBuilder &builder, kernel::KernelOpInterface op,
                          ValueRange operands) {
  Values inputs(operands.take_back(op.getExtraInputs().size()));
  SmallVector<Type> originals(op.getExtraInputs().getTypes());
  if (op.getReduced()) {
    inputs.insert(inputs.begin(), buildReduction(builder, op, operands));
    originals.insert(originals.begin(), inputs.front().getType());
  }
  auto stored = llvm::map_to_vector(op->getResultTypes(), [](Type type) {
    return convertType(type).getElementType();
  });
  return builder.map(op.getShape(), stored, inputs, [&](ValueRange elements) {
    Block &epilogue = op.getEpilogue().front();
    IRMapping scalars;
    for (auto [argument, element, original] :
         llvm::zip_equal(epilogue.getArguments(), elements, originals))
      scalars.map(argument, builder.widen(element, original));
    return lowerBody(builder, epilogue, scalars, stored);
  });
}

static Value lowerPad(TensorBuilder &builder, PadOp op, Value input) {
  Shape from = TensorBuilder::getShape(input), to = TensorBuilder::getShape(op);
  ArrayRef<int64_t> before = op.getPads().take_front(from.size());
  if (op.getMode() == PadMode::Constant) {
    float real = op.getValue().convertToFloat();
    Grid grid = Grid::of(op);
    return builder.spread(
        input, to, before, Shape(from.size(), 1),
        builder.getScalar(getElementTypeOrSelf(input),
                          grid ? grid.getChannel().quantize(real) : real));
  }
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

static Values lowerSplit(TensorBuilder &builder, SplitOp op, Value input) {
  auto fold = [&](ArrayRef<int64_t> values) {
    return getAsIndexOpFoldResult(builder.getContext(), values);
  };
  Shape offsets(TensorBuilder::getShape(input).size());
  Values parts;
  for (auto [part, size] : llvm::zip_equal(op.getOutputs(), op.getSizes())) {
    parts.push_back(tensor::ExtractSliceOp::create(
        builder, input, fold(offsets), fold(TensorBuilder::getShape(part)),
        fold(Shape(offsets.size(), 1))));
    offsets[op.getAxis()] += size;
  }
  return parts;
}

static Values lower(TensorBuilder &builder, Operation *op,
                    ValueRange operands) {
  ShapedType type = convertType(op->getResult(0).getType());
  return TypeSwitch<Operation *, Values>(op)
      .Case([&](kernel::KernelOpInterface own) {
        return lowerKernel(builder, own, operands);
      })
      .Case([&](kernel::GenericOp own) {
        return lowerGeneric(builder, own, operands);
      })
      .Case([&](ConstantOp own) { return Values{lowerConstant(builder, own)}; })
      .Case([&](PadOp own) {
        return Values{lowerPad(builder, own, operands[0])};
      })
      .Case([&](SplitOp own) { return lowerSplit(builder, own, operands[0]); })
      .Case([&](ConcatOp own) {
        return Values{
            tensor::ConcatOp::create(builder, own.getAxis(), operands)};
      })
      .Case([&](TransposeOp own) {
        Value empty = tensor::EmptyOp::create(builder, type.getShape(),
                                              type.getElementType());
        return Values(linalg::TransposeOp::create(builder, operands[0], empty,
                                                  own.getPermutation())
                          ->getResults());
      })
      .Case([&](kernel::GatherOp own) {
        return Values{builder.gather(
            operands[0],
            llvm::map_to_vector(llvm::seq(type.getRank()), [&](unsigned axis) {
              return Shape(own.getIndicesAlong(axis));
            }))};
      })
      .Case<ReshapeOp, ReinterpretOp>([&](auto) {
        return Values{builder.reshape(operands[0], type.getShape())};
      });
}

static void convert(func::FuncOp function) {
  Block &old = function.front();
  auto convertAll = [](TypeRange types) {
    return llvm::map_to_vector(
        types, [](Type type) -> Type { return convertType(type); });
  };
  TensorBuilder builder(function.getLoc(), function.getContext());
  function.setType(
      builder.getFunctionType(convertAll(function.getArgumentTypes()),
                              convertAll(function.getResultTypes())));
  Block *block = builder.createBlock(
      &old, function.getArgumentTypes(),
      llvm::map_to_vector(old.getArguments(),
                          std::mem_fn(&BlockArgument::getLoc)));
  IRMapping values;
  values.map(old.getArguments(), block->getArguments());
  for (Operation &op : old.without_terminator()) {
    builder.setLoc(op.getLoc());
    Values operands = llvm::map_to_vector(op.getOperands(), [&](Value operand) {
      return values.lookup(operand);
    });
    values.map(op.getResults(), lower(builder, &op, operands));
  }
  builder.clone(*old.getTerminator(), values);
  old.erase();
}

namespace {
struct ConvertToLinalg final
    : qfuse::impl::ConvertToLinalgPassBase<ConvertToLinalg> {
  void runOnOperation() override {
    if (failed(convertToKernels(getOperation())))
      return signalPassFailure();
    llvm::for_each(getOperation().getOps<func::FuncOp>(), convert);
    getOperation()->removeAttr(QFuseDialect::ledgerAttrName);
  }
};
} // namespace
