// The twins on storage integers of upstream's ops.

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/IR/Matchers.h"
#include "qfuse/Upstream/StorageOpInterface.h"

using namespace mlir;
using namespace qfuse;
using numerics::Quantizer;

#include "qfuse/Upstream/StorageOpInterface.cpp.inc"

static ShapedType getTwinType(Operation *op) {
  return cast<ShapedType>(op->getResult(0).getType())
      .clone(IntegerType::get(op->getContext(), 8));
}

static std::optional<float> getConstant(Value value) {
  FloatAttr number;
  if (!value || !matchPattern(value, m_Constant(&number)))
    return std::nullopt;
  return number.getValueAsDouble();
}

static Value buildCode(OpBuilder &builder, Location location, int64_t code) {
  return arith::ConstantIntOp::create(builder, location,
                                      llvm::SignExtend64<8>(code), 8);
}

/// A tensor of integers in the shape of the one that `op` writes into.
static Value buildEmpty(OpBuilder &builder, DestinationStyleOpInterface op) {
  Value init = op.getDpsInits().front();
  return tensor::EmptyOp::create(
      builder, op.getLoc(), tensor::getMixedSizes(builder, op.getLoc(), init),
      builder.getI8Type());
}

namespace {
template <typename Model, typename Op>
using ModelBase = StorageOpInterface::ExternalModel<Model, Op>;

/// An op whose twin differs in its types alone.
template <typename Op>
struct RetypingModel : ModelBase<RetypingModel<Op>, Op> {
  OperandRange getData(Operation *op) const {
    return isa<tensor::ConcatOp, tosa::ConcatOp>(op)
               ? op->getOperands()
               : op->getOperands().take_front();
  }
  bool keepsAllData(Operation *op) const {
    return !isa<tensor::ExtractSliceOp, tosa::SliceOp, tosa::MaxPool2dOp>(op);
  }
  bool runsOnStorage(Operation *op, Quantizer quantizer) const {
    return quantizer.storage.isSigned || !isa<tosa::MaxPool2dOp>(op);
  }
  Value buildOnStorage(Operation *op, OpBuilder &builder, ValueRange integers,
                       Quantizer) const {
    Operation *twin = builder.clone(*op);
    twin->setOperands(0, integers.size(), integers);
    twin->getResult(0).setType(getTwinType(op));
    return twin->getResult(0);
  }
};

struct PadModel : ModelBase<PadModel, tensor::PadOp> {
  static std::optional<float> getFill(Operation *op) {
    return getConstant(cast<tensor::PadOp>(op).getConstantPaddingValue());
  }
  bool runsOnStorage(Operation *op, Quantizer) const {
    return !std::isnan(getFill(op).value_or(NAN));
  }

  bool staysOnGrid(Operation *op, Quantizer quantizer) const {
    std::optional<float> fill = getFill(op);
    return fill && quantizer.holds(*fill);
  }
  Value buildOnStorage(Operation *op, OpBuilder &builder, ValueRange integers,
                       Quantizer quantizer) const {
    auto pad = cast<tensor::PadOp>(op);
    Value fill = buildCode(builder, op->getLoc(),
                           quantizer.quantize(getFill(op).value_or(0)));
    return tensor::PadOp::create(builder, op->getLoc(), getTwinType(op),
                                 integers.front(), pad.getMixedLowPad(),
                                 pad.getMixedHighPad(), fill, pad.getNofold());
  }
};

/// `getAxes` gives the attribute that says where the elements go.
template <typename Op, auto getAxes>
struct CopyingModel : ModelBase<CopyingModel<Op, getAxes>, Op> {
  Value buildOnStorage(Operation *op, OpBuilder &builder, ValueRange integers,
                       Quantizer) const {
    auto copy = cast<Op>(op);
    return Op::create(builder, op->getLoc(), integers.front(),
                      buildEmpty(builder, copy), (copy.*getAxes)())
        ->getResult(0);
  }
};

template <typename Op>
struct MaxPoolModel : ModelBase<MaxPoolModel<Op>, Op> {
  bool keepsAllData(Operation *) const { return false; }
  /// The op also takes the maximum with what its result starts from.
  bool runsOnStorage(Operation *op, Quantizer quantizer) const {
    Value init = cast<Op>(op).getOutputs().front();
    auto fill = init.getDefiningOp<linalg::FillOp>();
    std::optional<float> start = getConstant(fill ? fill.value() : Value());
    return quantizer.storage.isSigned && start &&
           *start <= quantizer.getRange().low;
  }
  Value buildOnStorage(Operation *op, OpBuilder &builder, ValueRange integers,
                       Quantizer quantizer) const {
    auto pool = cast<Op>(op);
    Location location = op->getLoc();
    Value lowest = buildCode(builder, location, quantizer.storage.getMin());
    Value start = linalg::FillOp::create(builder, location, lowest,
                                         buildEmpty(builder, pool))
                      .result();
    return Op::create(builder, location, start.getType(),
                      ValueRange{integers.front(), pool.getInputs().back()},
                      start, pool.getStridesAttr(), pool.getDilationsAttr())
        .getResult(0);
  }
};
} // namespace

template <template <typename> class Model, typename... Ops>
static void attach(MLIRContext *context) {
  (Ops::template attachInterface<Model<Ops>>(*context), ...);
}

void qfuse::registerUpstreamModels(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, tensor::TensorDialect *) {
    attach<RetypingModel, tensor::CastOp, tensor::CollapseShapeOp,
           tensor::ConcatOp, tensor::ExpandShapeOp, tensor::ExtractSliceOp,
           tensor::ReshapeOp>(context);
    tensor::PadOp::attachInterface<PadModel>(*context);
  });
  registry.addExtension(+[](MLIRContext *context, linalg::LinalgDialect *) {
    attach<MaxPoolModel, linalg::PoolingNchwMaxOp, linalg::PoolingNhwcMaxOp>(
        context);
    linalg::BroadcastOp::attachInterface<
        CopyingModel<linalg::BroadcastOp, &linalg::BroadcastOp::getDimensions>>(
        *context);
    linalg::TransposeOp::attachInterface<CopyingModel<
        linalg::TransposeOp, &linalg::TransposeOp::getPermutation>>(*context);
  });
  registry.addExtension(+[](MLIRContext *context, tosa::TosaDialect *) {
    attach<RetypingModel, tosa::ConcatOp, tosa::MaxPool2dOp, tosa::ReshapeOp,
           tosa::ReverseOp, tosa::SliceOp, tosa::TileOp, tosa::TransposeOp>(
        context);
  });
}
