// All that keeps a model from being compiled, in one error.

#include "Steps.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Dialect/LowPrecision.h"
#include "qfuse/Dialect/Names.h"
#include "qfuse/Kernel/IR/Ops.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

#include <map>

using namespace mlir;
using namespace qfuse;
using namespace qfuse::kernel;

/// A thread runs the loops of these ops for one element, so the time grows with
/// the product of their sizes.
constexpr double maxPairs = 0x1p36;

/// What keeps kernels from handling `value`; empty if nothing.
static std::string findFault(Value value, Coverage coverage) {
  auto type = dyn_cast<TensorType>(value.getType());
  if (!type || (coverage == Coverage::Whole && !type.hasStaticShape()))
    return llvm::formatv("has no static shape: '{0}'", value.getType());
  if (!type.hasRank() ||
      type.getNumDynamicDims() > (type.getRank() > 0 && type.isDynamicDim(0)))
    return llvm::formatv("has a dynamic extent beside its first: '{0}'", type);
  if (llvm::is_contained(type.getShape(), 0))
    return llvm::formatv("is empty: '{0}'", type);
  if (llvm::product_of(type.getShape().drop_front(type.getNumDynamicDims()),
                       1.0) > INT32_MAX)
    return llvm::formatv("is too large for 32-bit addressing: '{0}'", type);
  Type element = type.getElementType();
  if (element.isF32() || element.isF16() || isLowPrecision(value) ||
      (isa<IntegerType>(element) &&
       llvm::is_contained({8U, 16U, 32U, 64U}, getStorage(type).bits)))
    return "";
  // Weights and biases are read at compile time, whatever their width.
  auto isReadOnly = [](Operation *user) {
    return isa<DequantizeOp, SupergroupOp>(user);
  };
  if (Grid::of(type) &&
      (getStorage(type).bits == 8 ||
       (isConstant(value) && getStorage(type).getMax() <= INT32_MAX &&
        llvm::all_of(value.getUsers(), isReadOnly))))
    return "";
  return llvm::formatv("holds '{0}', but kernels handle only float32, float16, "
                       "integers, booleans and 8-bit codes",
                       element);
}

static bool isDynamic(Type type) {
  auto tensor = dyn_cast<ShapedType>(type);
  return tensor && !tensor.hasStaticShape();
}

/// Whether `op` handles each index of a dynamic first axis by itself, so that
/// the axis is only carried through.
static bool carriesBatch(Operation *op) {
  auto getRank = [](Value value) {
    return cast<ShapedType>(value.getType()).getRank();
  };
  if (!llvm::all_of(op->getResultTypes(), isDynamic) ||
      llvm::none_of(op->getOperandTypes(), isDynamic))
    return false;
  return TypeSwitch<Operation *, bool>(op)
      .Case<CumSumOp, qfuse::GatherOp, ScatterOp, TopKOp>(
          [](auto) { return false; })
      .Case(
          [](qfuse::NormalizeOp norm) { return norm.getNorm().getFirst() > 0; })
      .Case<OpaqueOp, PickOp>([](auto) { return false; })
      .Case<ConcatOp, SplitOp>([](auto seam) { return seam.getAxis() > 0; })
      .Case([](PadOp pad) {
        return pad.getMode() == PadMode::Constant && pad.getResultAxis(0);
      })
      .Case([](ReshapeOp) { return true; })
      .Case([](TransposeOp view) { return view.getPermutation().front() == 0; })
      .Default([&](Operation *) {
        auto layer = dyn_cast<WeightedOpInterface>(op);
        return llvm::all_of(op->getOpOperands(), [&](OpOperand &use) {
          bool isParameter =
              layer && use.getOperandNumber() > 0 &&
              (!isa<qfuse::MatMulOp>(op) || getRank(use.get()) < 3);
          return !isDynamic(use.get().getType()) ||
                 (!isParameter &&
                  getRank(use.get()) == getRank(op->getResult(0)));
        });
      });
}

static bool touchesBatch(Operation *op) {
  return llvm::any_of(op->getOperandTypes(), isDynamic) ||
         llvm::any_of(op->getResultTypes(), isDynamic);
}

bool qfuse::keepsSamplesApart(Block &body) {
  auto isBatch = [](Value value) {
    return isDynamic(value.getType()) &&
           findFault(value, Coverage::Partial).empty();
  };
  return llvm::all_of(body.getArguments(), isBatch) &&
         llvm::all_of(body.getTerminator()->getOperands(), isBatch) &&
         llvm::all_of(body.without_terminator(), [&](Operation &op) {
           return !touchesBatch(&op) ||
                  (llvm::all_of(op.getResults(), isBatch) && carriesBatch(&op));
         });
}

static double countPairs(Operation *op) {
  auto getType = [&](unsigned operand) {
    return cast<ShapedType>(op->getOperand(operand).getType());
  };
  if (!isa<CumSumOp, ScatterOp, TopKOp>(op))
    return 0;
  return static_cast<double>(getType(0).getNumElements()) *
         (isa<ScatterOp>(op)
              ? getType(1).getNumElements()
              : getType(0).getDimSize(
                    op->getAttrOfType<IntegerAttr>("axis").getInt()));
}

namespace {
/// The first place that a cause occurs at, and how many more there are.
struct Obstacle {
  Location location;
  std::string subject;
  size_t more = 0;
};
} // namespace

LogicalResult kernel::reportObstacles(Block &body,
                                      const UnraisedNodes &unraised,
                                      Coverage coverage) {
  llvm::MapVector<std::string, Obstacle, std::map<std::string, unsigned>>
      obstacles;
  auto add = [&](Location location, const std::string &subject,
                 const std::string &cause) {
    auto [entry, isNew] = obstacles.insert({cause, {location, subject}});
    entry->second.more += !isNew;
  };
  for (BlockArgument input : body.getArguments())
    if (std::string fault = findFault(input, coverage);
        !fault.empty() && coverage == Coverage::Whole) {
      StringAttr id = getId(input);
      add(input.getLoc(), "the model",
          "input '" + (id ? id.str() : std::to_string(input.getArgNumber())) +
              "' " + fault);
    }
  auto check = [&](Operation *op) {
    // What follows from a bad operand would hide the causes.
    bool inherits = false;
    for (Value operand : op->getOperands()) {
      std::string fault = findFault(operand, coverage);
      Operation *source = operand.getDefiningOp();
      inherits |= !fault.empty();
      if (!fault.empty() && coverage == Coverage::Partial &&
          !(source && isConverted(source)))
        return add(op->getLoc(), describeNode(op), "its operand " + fault);
    }
    if (auto found = unraised.find(op);
        found != unraised.end() && !found->second.empty())
      return add(op->getLoc(), describeNode(op), found->second);
    if (inherits)
      return;
    for (Value result : op->getResults())
      if (std::string fault = findFault(result, coverage); !fault.empty())
        return add(op->getLoc(), describeNode(op), "its result " + fault);
    if (touchesBatch(op) && !carriesBatch(op))
      return add(op->getLoc(), describeNode(op),
                 "it works along an axis of dynamic extent");
    if (isa<DequantizeBlocksOp>(op) && !isLowPrecisionWeight(op))
      return add(op->getLoc(), describeNode(op),
                 "no kernel dequantizes blocks that are not constant");
    if (countPairs(op) > maxPairs)
      add(op->getLoc(), describeNode(op),
          "it would compare or add over 2^36 pairs of elements");
  };
  for (Operation &op : body)
    if (auto group = dyn_cast<SupergroupOp>(op))
      for (Operation &inner : group.getBody()->without_terminator())
        check(&inner);
    else if (isConverted(&op) ||
             (coverage == Coverage::Whole && &op != &body.back()))
      check(&op);
  if (obstacles.empty())
    return success();

  std::string text;
  for (const auto &[cause, obstacle] : obstacles)
    text += (text.empty() ? "cannot compile " : "\n  nor ") + obstacle.subject +
            (obstacle.more ? " and " + std::to_string(obstacle.more) + " more"
                           : "") +
            ": " + cause;
  return emitError(obstacles.front().second.location, text);
}
