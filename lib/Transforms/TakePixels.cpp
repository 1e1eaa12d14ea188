// Moves the normalization of an image into the model.

#include "mlir/Interfaces/FunctionInterfaces.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Transforms/Passes.h"

namespace qfuse {
#define GEN_PASS_DEF_TAKEPIXELSPASS
#include "qfuse/Transforms/Passes.h.inc"
} // namespace qfuse

using namespace mlir;
using namespace qfuse;

/// Nothing unless `input` is a batch of images in floats.
static std::optional<unsigned> findChannelAxis(Value input) {
  auto type = dyn_cast<RankedTensorType>(input.getType());
  if (type && type.getRank() == 4 && isa<FloatType>(type.getElementType()))
    for (unsigned axis : {1, 3})
      if (type.getDimSize(axis) == 1 || type.getDimSize(axis) == 3)
        return axis;
  return std::nullopt;
}

namespace {
struct TakePixels final : qfuse::impl::TakePixelsPassBase<TakePixels> {
  using Base::Base;

  LogicalResult rewrite(FunctionOpInterface model);

  void runOnOperation() override {
    for (auto model : getOperation().getOps<FunctionOpInterface>())
      if (!model.isExternal() && failed(rewrite(model)))
        return signalPassFailure();
  }
};
} // namespace

LogicalResult TakePixels::rewrite(FunctionOpInterface model) {
  auto images = llvm::filter_to_vector(model.getArguments(), findChannelAxis);
  if (images.size() != 1)
    return emitError(model.getLoc(),
                     "to take pixels, the model needs one input "
                     "of floats for images of 1 or 3 channels, "
                     "but it has ")
           << images.size();
  BlockArgument input = images.front();
  auto type = cast<RankedTensorType>(input.getType());
  unsigned axis = *findChannelAxis(input);
  size_t channels = type.getDimSize(axis);
  for (size_t count : {means.size(), deviations.size()})
    if (count != 1 && count != channels)
      return emitError(model.getLoc(), "the mean and the deviation each need "
                                       "one number, or one for each of ")
             << channels << " channels";
  SmallVector<float> factors, offsets;
  for (size_t channel : llvm::seq(channels)) {
    double mean = means[channel % means.size()],
           deviation = deviations[channel % deviations.size()];
    bool isPlausible = deviation > 0 && deviation <= 2 && std::abs(mean) <= 1;
    if (!isPlausible)
      return emitError(model.getLoc(),
                       "the mean and the deviation are of pixels from 0 to 1, "
                       "and the deviation must be positive");
    factors.push_back(1 / (255 * deviation));
    offsets.push_back(-mean / deviation);
  }

  auto builder =
      ImplicitLocOpBuilder::atBlockBegin(input.getLoc(), &model.front());
  auto uses = llvm::to_vector(llvm::make_pointer_range(input.getUses()));
  RankedTensorType bytes = type.clone(builder.getIntegerType(8, false)),
                   floats = type.clone(builder.getF32Type());
  input.setType(bytes);
  Value value = input;
  if (axis == 1) {
    input.setType(bytes.clone(applyPermutation(type.getShape(), {0, 2, 3, 1})));
    value = TransposeOp::create(builder, bytes, input,
                                ArrayRef<int64_t>{0, 3, 1, 2});
  }
  SmallVector<int64_t> along(4 - axis, 1);
  along.front() = channels;
  auto getVector = [&](ArrayRef<float> numbers) {
    return createConstant(builder, input.getLoc(), floats.clone(along),
                          numbers);
  };
  value = MathOp::create(builder, floats, MathKind::Cast, value);
  value = MulOp::create(builder, floats, value, getVector(factors));
  value = AddOp::create(builder, floats, value, getVector(offsets));
  if (type != floats)
    value = MathOp::create(builder, type, MathKind::Cast, value);
  for (OpOperand *use : uses)
    use->set(value);
  model.setType(model.cloneTypeWith(model.front().getArgumentTypes(),
                                    model.getResultTypes()));
  return success();
}
